"""Finds a dataset's annotation files, reads them, and cuts their moments to the videos."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from momentloc import downloads, files
from momentloc.datasets import splits
from momentloc.datasets.base import Dataset, Query, ReadTimecode
from momentloc.errors import BlankFile, MomentlocError, require
from momentloc.progress import counted

log = logging.getLogger(__name__)


def load(dataset: Dataset, path: Path | None, beside: Path | None = None, split: str = "") -> list[Query]:
    """Return the dataset's queries, each with a split. The arguments are those of `find`."""
    found = find(dataset, path, beside, split)
    return splits.complete(read_files(dataset, found))


def find(dataset: Dataset, path: Path | None, beside: Path | None = None, split: str = "") -> dict[str, Path]:
    """Return each split's file. They come from `path`, or else from in or next to `beside`, or else from a download.

    `split` names the split of a single file whose own name does not.
    """
    if path is None:
        nearby = _beside(dataset, beside) if beside else {}
        return nearby or _downloaded(dataset)
    require(path.exists(), f"No such file or folder: {path}. Check --annotations.")
    found = _in_folder(dataset, path) if path.is_dir() else {_split_of(dataset, path, split): path}
    require(found, f"{path} holds no {dataset.name} annotations. Expected {_expected(dataset)}.")
    return found


def read_files(dataset: Dataset, found: Mapping[str, Path], read_timecode: ReadTimecode | None = None) -> list[Query]:
    """Read the files that `find` returned. A query that names no split gets its file's."""
    queries = []
    for split, file in found.items():
        records = dataset.read(file, read_timecode) if dataset.named_by_path else dataset.read(file)
        in_file = [replace(query, split=query.split or split) for query in records]
        if not in_file:
            raise BlankFile(f"{file} holds no annotations. Check the file.")
        uses = Counter((query.split, query.qid) for query in in_file)
        for (_, qid), count in uses.items():
            if count > 1:
                raise MomentlocError(f"{file} uses the query id {qid} twice. Give each query its own.")
        log.info("Read %s from %s", counted(len(in_file), "query"), file)
        queries += in_file
    return queries


def clip(queries: Iterable[Query], durations: Mapping[str, float] | None = None) -> list[Query]:
    """Cut moments to their video, drop the queries that are left with none, and warn of both."""
    durations = durations or {}
    kept: list[Query] = []
    clipped: dict[str, list[Query]] = defaultdict(list)
    dropped: dict[str, list[Query]] = defaultdict(list)
    for query in queries:
        limit_seconds = query.duration_seconds or durations.get(query.video, math.inf)
        if any(start < 0 or end > limit_seconds for start, end in query.moments):
            clipped[query.split].append(query)
        inside = query.within(limit_seconds)
        if inside.moments:
            kept.append(inside)
        else:
            dropped[query.split].append(query)
    for split in clipped | dropped:
        example = (dropped[split] or clipped[split])[0]
        log.warning(
            "%s: %s clipped to their video, %d dropped as empty (such as '%s' in %s)",
            split or "labels",
            counted(len(clipped[split]), "row"),
            len(dropped[split]),
            example.sentence[:40],
            example.video,
        )
    return kept


def _in_folder(dataset: Dataset, folder: Path) -> dict[str, Path]:
    present = {path.name.lower(): path for path in folder.glob("*")}
    found = {}
    for split, names in dataset.split_files.items():
        matches = [present[name] for name in names if name in present]
        if matches:
            found[split] = matches[0]
    return found


def _beside(dataset: Dataset, source: Path) -> dict[str, Path]:
    found = _in_folder(dataset, source)
    # A general name such as annotations.csv counts only inside the folder itself.
    if found or (source.is_dir() and dataset.named_by_path):
        return found
    return _in_folder(dataset, source.absolute().parent)


def _split_of(dataset: Dataset, path: Path, fallback: str) -> str:
    for split, names in dataset.split_files.items():
        holds_every_split = not split
        if holds_every_split or path.name.lower() in names:
            return split
    require(fallback, f"Cannot tell which split {path} is. Give a folder that holds {_expected(dataset)}.")
    return fallback


def _expected(dataset: Dataset) -> str:
    return ", ".join(names[0] for names in dataset.split_files.values())


def _downloaded(dataset: Dataset) -> dict[str, Path]:
    if not dataset.url:
        return {}
    folder = files.cache_folder() / "annotations" / dataset.name
    cure = f"Give --annotations a folder that holds {', '.join(dataset.checksums)}."
    for name, checksum in dataset.checksums.items():
        if not (folder / name).exists():
            cached = downloads.download(dataset.url + name, checksum, cure)
            files.share(cached, folder / name)
    return _in_folder(dataset, folder)
