"""Pair the videos that annotations name with the files or arrays that exist."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from momentloc.datasets import custom
from momentloc.datasets.base import Dataset, Query, without_video_suffix
from momentloc.errors import MomentlocError
from momentloc.progress import abridged, counted

log = logging.getLogger(__name__)


def benchmark_files(dataset: Dataset, queries: Sequence[Query], files: Iterable[str]) -> dict[str, str]:
    """The file or array of each annotated video that has one."""
    by_key = defaultdict(list)
    for file in files:
        by_key[dataset.video_key(PurePosixPath(file).name)].append(file)
    choices = {query.video: by_key[dataset.video_key(query.video)] for query in queries}
    if several := [options[0] for options in choices.values() if len(options) > 1]:
        log.warning("Using the first of several files for %s: %s", counted(len(several), "video"), abridged(several, 3))
    return {video: options[0] for video, options in choices.items() if options}


def path_ids(files: Iterable[str]) -> dict[str, str]:
    """Each file by its id: its path without the extension, unless two ids would then collide."""
    by_path = {custom.video_key(file): file for file in files}
    stem_uses = Counter(map(without_video_suffix, by_path))
    by_id = {}
    for path, file in by_path.items():
        stem = without_video_suffix(path)
        collides = stem_uses[stem] > 1 or (stem != path and stem in by_path)
        by_id[path if collides else stem] = file
    return by_id


class AmbiguousVideo(MomentlocError):
    def __init__(self, name: str, options: list[str]) -> None:
        super().__init__(f"The annotations' video '{name}' could be {abridged(options)}. Write its full name.")


class VideoMatcher:
    """Finds the video that a label means, with or without its extension and in any letter case."""

    def __init__(self, *spellings: Iterable[tuple[str, str]]) -> None:
        """Each argument pairs paths with the ids of their videos. An earlier one wins over a later one."""
        self._tables = [table for pairs in spellings for table in _lookup_tables(pairs)]

    def find(self, name: str) -> str | None:
        """The video's id, or None if there is no such video. Raises AmbiguousVideo if there are several."""
        for is_exact, table in self._tables:
            keys = [name] if is_exact else [name.casefold(), without_video_suffix(name).casefold()]
            for key in keys:
                options = table.get(key, [])
                if len(options) > 1:
                    raise AmbiguousVideo(name, options)
                if options:
                    return options[0]
        return None


def _lookup_tables(pairs: Iterable[tuple[str, str]]) -> list[tuple[bool, Mapping[str, list[str]]]]:
    """Ids by path, then by path without its extension, then by either in any case."""
    by_path = defaultdict(list)
    by_stem = defaultdict(list)
    loosely = defaultdict(list)
    for spelt, video in pairs:
        path = custom.video_key(spelt)
        stem = without_video_suffix(path)
        by_path[path].append(video)
        by_stem[stem].append(video)
        for spelling in {path.casefold(), stem.casefold()}:
            loosely[spelling].append(video)
    return [(True, by_path), (True, by_stem), (False, loosely)]
