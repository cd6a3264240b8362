"""A store's labels as the examples that scorers take."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from momentloc import files, settings
from momentloc.datasets import parsing, splits
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.text import tower
from momentloc.errors import require
from momentloc.models.scorer import Example, Video
from momentloc.progress import counted
from momentloc.runs import lookup
from momentloc.runs.run import Run
from momentloc.store.reader import Store, Text
from momentloc.store.records import Entry

log = logging.getLogger(__name__)
NO_WORDS = "?"


def stored_video(store: Store, entry: Entry) -> Video:
    return Video.of(entry.name.id, entry.rows.duration, partial(store.timed_rows, entry.rows))


class Vocabulary:
    """Sentences as one text encoder reads them: from the store where it has them."""

    def __init__(self, store: Store, embedder: Embedder, text: Text | None) -> None:
        self.store = store
        self.embedder = embedder
        self._stored = store.sentences(text) if text else {}
        self.fresh: dict[str, np.ndarray] = {}  # [words, word_dim] of each sentence that the store lacks
        self._kept: dict[str, np.ndarray] = {}

    @staticmethod
    def of(embedder: Embedder, store: Store) -> "Vocabulary":
        same = (text for text in store.texts if text.recipe == embedder.recipe.words)
        return Vocabulary(store, embedder, next(same, None))

    def prepare(self, sentences: Iterable[str]) -> None:
        """Embed those that the store lacks: newer than this text, or split by another tokenizer."""
        if new := sorted(set(sentences) - self._stored.keys() - self.fresh.keys()):
            log.info("Embedding %s", counted(len(new), "sentence"))
            # An older store may hold what no tokenizer takes. A sentence of nothing else still needs one token.
            readable = [parsing.plain_text(sentence) or NO_WORDS for sentence in new]
            vectors, rows = self.embedder.encoder.embed(readable)
            self.fresh |= {sentence: vectors[own] for sentence, own in zip(new, rows, strict=True)}

    def keep_in_memory(self, sentences: Iterable[str], most_bytes: int) -> None:
        """Read as many of the sentences as fit, so that `words` need not go to the store for them again."""
        for sentence in dict.fromkeys(sentences):
            vectors = self.words(sentence)
            most_bytes -= vectors.nbytes
            if most_bytes < 0:
                return
            self._kept[sentence] = vectors

    def words(self, sentence: str) -> np.ndarray:
        if sentence in self._kept:
            return self._kept[sentence].copy()  # a model may change what it is given
        return self.store.words(self._stored[sentence]) if sentence in self._stored else self.fresh[sentence]


class Labelled(Vocabulary):
    """A store's labels, with their sentences as one text encoder reads them."""

    def __init__(self, store: Store, text: Text | None, tokenizer: str | None = None) -> None:
        """With no `text`, the store's image-text model reads them."""
        require(store.labels, f"{store.path} has no queries. Run `extract` or `index` again with --annotations.")
        store.warn_of_edited_labels()
        if text and tokenizer and tokenizer != text.recipe.tokenizer:
            # The stored sentences were split in another way, so only the word vectors can be used.
            retokenized = replace(text, recipe=replace(text.recipe, tokenizer=tokenizer))
            super().__init__(store, store.embedder(retokenized), None)
        else:
            super().__init__(store, store.embedder(text), text)

    @classmethod
    def for_scorer(cls, store: Store, run: Run | None) -> "Labelled":
        """As a run reads them or, with none, as zero-shot does."""
        if run:
            return cls(store, lookup.text_for(run, store), run.words.tokenizer)
        return cls(store, next((text for text in store.texts if text.recipe.tokenizer == tower.TOKENIZER), None))

    def split(self, name: str | None = None) -> "Examples":
        """The test split unless named."""
        names = set(self.store.annotated)
        name = name or self.store.dataset.default_split(names)
        if name == "val" and "val" not in names and "train" in names:
            _, held_out = self.for_training()
            keys = held_out.keys
        elif name in names:
            keys = self._keys(name)
        else:
            raise settings.unknown("split", name, names)
        require(keys, f"{self.store.path} has no video of the {name} split. Add some, or choose another split.")
        return Examples(self, keys)

    def for_training(self) -> tuple["Examples", "Examples"]:
        """Training and validation examples. With no validation split, a tenth of the videos are held out."""
        train = self.split("train")
        if val := self._keys("val"):
            return train, Examples(self, val)
        held_out = splits.held_out({self.store.first_name(video) for video in train.videos}, "val")
        train_keys = []
        val_keys = []
        for key, query in zip(train.keys, train.queries, strict=True):
            if self.store.first_name(query.video) in held_out:
                val_keys.append(key)
            else:
                train_keys.append(key)
        return Examples(self, train_keys), Examples(self, val_keys)

    def _keys(self, split: str) -> list[int]:
        return [key for key, query in self.store.queries.items() if query.split == split]


class Examples(Sequence[Example]):
    """Nothing is read until it is indexed, so a store may be larger than memory."""

    def __init__(self, labelled: Labelled, keys: Sequence[int]) -> None:
        """`keys` are those of `Store.queries`."""
        self.labelled = labelled
        self.store = labelled.store
        self.keys = keys
        self.queries = [self.store.queries[key] for key in keys]
        self.videos = {query.video: stored_video(self.store, self.store.videos[query.video]) for query in self.queries}
        self.durations = [self.videos[query.video].duration_seconds for query in self.queries]
        labelled.prepare(query.sentence for query in self.queries)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        import torch  # only training indexes examples, and a zero-shot search imports no torch

        query = self.queries[index]
        return Example(self.videos[query.video], torch.from_numpy(self.words(index)), np.array(query.moments))

    def words(self, index: int) -> np.ndarray:
        return self.labelled.words(self.queries[index].sentence)

    def part(self, keys: Sequence[int]) -> "Examples":
        """Return some of the examples. They share these `Video`s, and so all that was prepared of them."""
        part = Examples(self.labelled, keys)
        part.videos = {video: self.videos.get(video, own) for video, own in part.videos.items()}
        return part


def queries_fingerprint(*parts: Examples) -> str:
    """Released runs hold this, so its input must never change. Renaming a video does not change it."""
    return files.fingerprint(
        [
            [
                {
                    "qid": query.qid,
                    "video": part.store.first_name(query.video),
                    "sentence": query.sentence,
                    "moments": query.moments,
                    "duration_seconds": query.duration_seconds,
                    "votes": query.votes,
                    "split": query.split,
                }
                for query in part.queries
            ]
            for part in parts
        ]
    )


def features_fingerprint(*parts: Examples) -> str:
    return files.fingerprint([[part.store.videos[video].rows.mark for video in part.videos] for part in parts])
