"""A store's queries as the examples that models take."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from momentloc import settings
from momentloc.datasets import splits
from momentloc.errors import require
from momentloc.models import Example, Video
from momentloc.store.reader import Store


def stored_video(store: Store, video: str) -> Video:
    return Video(video, store.manifest.videos[video].duration, partial(_read, store, video))


def _read(store: Store, video: str) -> torch.Tensor:
    return torch.from_numpy(store.features(video))


class Examples(Sequence[Example]):
    """Nothing is read until it is indexed, so a store may be larger than memory."""

    def __init__(self, store: Store, keys: Sequence[int]) -> None:
        self.store, self.keys = store, keys
        self.queries = [store.queries[key] for key in keys]
        self.videos = {query.video: stored_video(store, query.video) for query in self.queries}
        self.durations = [self.videos[query.video].duration_seconds for query in self.queries]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        query = self.queries[index]
        words = torch.from_numpy(self.store.words(self.keys[index]))
        return Example(self.videos[query.video], words, np.array(query.moments))

    @classmethod
    def of_split(cls, store: Store, split: str) -> "Examples":
        require(store.manifest.text, f"{store.path} has no queries. Run `extract` again with --annotations.")
        names = set(store.manifest.annotated)
        if split == "val" and "val" not in names and "train" in names:
            keys = cls.for_training(store)[1].keys
        elif split in names:
            keys = [key for key, query in store.queries.items() if query.split == split]
        else:
            raise settings.unknown("split", split, names)
        require(keys, f"{store.path} has no video of the {split} split. Add some, or choose another split.")
        return cls(store, keys)

    @classmethod
    def for_training(cls, store: Store) -> tuple["Examples", "Examples"]:
        """Training and validation examples. With no validation split, a tenth of the videos are held out."""
        train = cls.of_split(store, "train")
        if val := [key for key, query in store.queries.items() if query.split == "val"]:
            return train, cls(store, val)
        held_out = splits.held_out(train.videos, "val")
        keys: dict[bool, list[int]] = {False: [], True: []}
        for key, query in zip(train.keys, train.queries, strict=True):
            keys[query.video in held_out].append(key)
        return cls(store, keys[False]), cls(store, keys[True])


def default_split(names: Sequence[str] | dict[str, Any]) -> str:
    """The test split, or the nearest thing to it that has answers."""
    return next((name for name in ("test", "test_ood", "test_iid", "val") if name in names), "test")
