"""Pair the videos that annotations name with the files or arrays that exist."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from momentloc.datasets import Dataset, Query
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import MomentlocError, require
from momentloc.progress import counted, some

log = logging.getLogger(__name__)


def match(
    dataset: Dataset, queries: Sequence[Query], names: Sequence[str], where: Path
) -> tuple[list[Query], dict[str, str]]:
    """The queries under their videos' ids in the store, and the name that each id was found under."""
    require(names, f"{where} holds no features. Give an HDF5 file or a folder of .npz or .npy files.")
    if dataset.name == "custom":
        queries, found = _match_paths(dataset, queries, names)
    else:
        by_key = defaultdict(list)
        for name in names:
            by_key[dataset.video_key(PurePosixPath(name).name)].append(name)
        choices = {video: by_key[dataset.video_key(video)] for video in dict.fromkeys(query.video for query in queries)}
        if several := [names[0] for names in choices.values() if len(names) > 1]:
            log.warning("Using the first of several files for %s: %s", counted(len(several), "video"), some(several, 3))
        found = {video: names[0] for video, names in choices.items() if names}
    if not found:
        raise MomentlocError(
            f"Nothing in {where} matches the annotations: they name '{queries[0].video}', and it has '{names[0]}'.\n"
            "Check --dataset and --annotations."
        )
    return list(queries), found


def _match_paths(
    dataset: Dataset, queries: Sequence[Query], names: Sequence[str]
) -> tuple[list[Query], dict[str, str]]:
    """An id is the path without its extension, unless two would then collide."""
    paths = {dataset.video_key(name): name for name in names}
    stems = Counter(without_video_suffix(path) for path in paths)
    ids = {
        path: path if stems[stem] > 1 or (stem != path and stem in paths) else stem
        for path in paths
        for stem in [without_video_suffix(path)]
    }
    found = {ids[path]: name for path, name in paths.items()}
    if not queries:
        return [], found
    loosely = defaultdict(list)
    for path, video in ids.items():
        for spelling in {path.casefold(), without_video_suffix(path).casefold()}:
            loosely[spelling].append(video)

    def resolve(name: str) -> str:
        if name in ids or name in found:
            return ids.get(name, name)
        options = loosely.get(name.casefold()) or loosely.get(without_video_suffix(name).casefold(), [])
        require(
            len(options) < 2,
            f"The annotations' video '{name}' could be {some(options)}. Write its full name.",
        )
        return options[0] if options else without_video_suffix(name)

    queries = [replace(query, video=resolve(query.video)) for query in queries]
    annotated = {query.video: found[query.video] for query in queries if query.video in found}
    if annotated and len(annotated) < len(found):
        log.info(
            "Videos left out for having no annotations: %d. `extract --like RUN` can index them",
            len(found) - len(annotated),
        )
    return queries, annotated
