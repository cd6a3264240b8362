"""Find a dataset's annotation files, read them, and keep the moments inside their videos."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from momentloc import files
from momentloc.datasets import splits
from momentloc.datasets.base import Dataset, Query, ReadTimecode
from momentloc.errors import BlankFile, MomentlocError, require
from momentloc.progress import counted

log = logging.getLogger(__name__)


def load(dataset: Dataset, path: Path | None, beside: Path | None = None, split: str = "") -> list[Query]:
    """Queries with their splits. See `find`."""
    return splits.complete(read_files(dataset, find(dataset, path, beside, split)))


def find(dataset: Dataset, path: Path | None, beside: Path | None = None, split: str = "") -> dict[str, Path]:
    """Each split's file: from `path`, else in or next to `beside`, else from a download.

    `split` names the split of a single file whose own name does not.
    """
    if path is None:
        return (_beside(dataset, beside) if beside else {}) or _in_folder(dataset, _download(dataset))
    require(path.exists(), f"No such file or folder: {path}. Check --annotations.")
    found = _in_folder(dataset, path) if path.is_dir() else {_split_of(dataset, path, split): path}
    require(found, f"{path} holds no {dataset.name} annotations. Expected {_expected(dataset)}.")
    return found


def read_files(dataset: Dataset, found: Mapping[str, Path], read_timecode: ReadTimecode | None = None) -> list[Query]:
    queries = []
    for name, file in found.items():
        records = dataset.read(file, read_timecode) if dataset.named_by_path else dataset.read(file)
        read = [replace(query, split=query.split or name) for query in records]
        if not read:
            raise BlankFile(f"{file} holds no annotations. Check the file.")
        counts = Counter((query.split, query.qid) for query in read)
        if twice := [qid for (_, qid), count in counts.items() if count > 1]:
            raise MomentlocError(f"{file} uses the query id {twice[0]} twice. Give each query its own.")
        log.info("Read %s from %s", counted(len(read), "query"), file)
        queries += read
    return queries


def clip(queries: Iterable[Query], durations: Mapping[str, float] | None = None) -> list[Query]:
    """Cut moments to their video and drop those left empty, saying how many."""
    kept: list[Query] = []
    clipped: dict[str, list[Query]] = defaultdict(list)
    dropped: dict[str, list[Query]] = defaultdict(list)
    for query in queries:
        limit = query.duration_seconds or (durations or {}).get(query.video, float("inf"))
        if any(start < 0 or end > limit for start, end in query.moments):
            clipped[query.split].append(query)
        inside = query.within(limit)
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


def _in_folder(dataset: Dataset, folder: Path | None) -> dict[str, Path]:
    present = {path.name.lower(): path for path in folder.glob("*")} if folder else {}
    return {
        split: present[name]
        for split, names in dataset.split_files.items()
        for name in reversed(names)
        if name in present
    }


def _beside(dataset: Dataset, source: Path) -> dict[str, Path]:
    # A general name such as annotations.csv counts only inside the folder itself.
    folders = [source] if source.is_dir() and dataset.named_by_path else [source, source.absolute().parent]
    return next(filter(None, (_in_folder(dataset, folder) for folder in folders)), {})


def _split_of(dataset: Dataset, path: Path, fallback: str) -> str:
    for split, names in dataset.split_files.items():
        if not split or path.name.lower() in names:
            return split
    require(fallback, f"Cannot tell which split {path} is. Give a folder that holds {_expected(dataset)}.")
    return fallback


def _expected(dataset: Dataset) -> str:
    return ", ".join(names[0] for names in dataset.split_files.values())


def _download(dataset: Dataset) -> Path | None:
    if not dataset.url:
        return None
    from momentloc import downloads

    folder = files.cache_folder() / "annotations" / dataset.name
    cure = f"Give --annotations a folder that holds {', '.join(dataset.checksums)}."
    for name, checksum in dataset.checksums.items():
        if not (folder / name).exists():
            files.share(downloads.download(dataset.url + name, checksum, cure), folder / name)
    return folder
