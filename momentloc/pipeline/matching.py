"""Pair the videos that annotations name with the files or arrays that exist."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from momentloc.datasets import Dataset, Query
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import require
from momentloc.progress import abridged, counted

log = logging.getLogger(__name__)


def match(dataset: Dataset, queries: Sequence[Query], names: Sequence[str]) -> tuple[list[Query], dict[str, str]]:
    """The queries under their videos' ids, and the name that each id was found under."""
    if dataset.named_by_path:
        paths = PathIds(dataset, names)
        return [replace(query, video=paths.resolve(query.video)) for query in queries], paths.found
    by_key = defaultdict(list)
    for name in names:
        by_key[dataset.video_key(PurePosixPath(name).name)].append(name)
    choices = {video: by_key[dataset.video_key(video)] for video in dict.fromkeys(query.video for query in queries)}
    if several := [names[0] for names in choices.values() if len(names) > 1]:
        log.warning("Using the first of several files for %s: %s", counted(len(several), "video"), abridged(several, 3))
    return list(queries), {video: names[0] for video, names in choices.items() if names}


class PathIds:
    """An id is the path without its extension, unless two would then collide."""

    def __init__(self, dataset: Dataset, names: Sequence[str]) -> None:
        paths = {dataset.video_key(name): name for name in names}
        stems = {path: without_video_suffix(path) for path in paths}
        uses = Counter(stems.values())
        self._ids = {
            path: path if uses[stem] > 1 or (stem != path and stem in paths) else stem for path, stem in stems.items()
        }
        self.found = {self._ids[path]: name for path, name in paths.items()}
        self._loosely = defaultdict(list)
        for path, video in self._ids.items():
            for spelling in {path.casefold(), stems[path].casefold()}:
                self._loosely[spelling].append(video)

    def resolve(self, name: str) -> str:
        """The id of the video that a label names, whether or not that is here."""
        if name in self._ids or name in self.found:
            return self._ids.get(name, name)
        options = self._loosely.get(name.casefold()) or self._loosely.get(without_video_suffix(name).casefold(), [])
        require(len(options) < 2, f"The annotations' video '{name}' could be {abridged(options)}. Write its full name.")
        return options[0] if options else without_video_suffix(name)
