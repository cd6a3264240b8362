"""Stops a file of results from replacing an input, such as a video, a file of labels or part of a store."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from momentloc import outputs
from momentloc.datasets import Dataset, custom, tables
from momentloc.encoders.embedder import ENCODER, IMAGE_TEXT_MODEL
from momentloc.errors import MomentlocError, require
from momentloc.runs.run import Run
from momentloc.store.reader import Store

SNIFFED_BYTES = 4096  # This much of an existing file is read to guess what it is.
STORE_AND_RUN_FILES = ("manifest.json", "catalogue.sqlite", "run.json", "videos.json")
# The folders that we make inside a run. Any other is the user's, and may hold earlier outputs.
RUN_FOLDERS = (ENCODER, IMAGE_TEXT_MODEL, "tensorboard")


def check_outputs(paths: Sequence[Path], store: Store, run: Run | None) -> None:
    """Refuse outputs that would replace each other, or anything that the store or the run is made from."""
    real_paths = {os.path.realpath(path) for path in paths}
    require(len(real_paths) == len(paths), "Give each output a file of its own.")
    word_vector_names = {text.recipe.name for text in store.texts}
    for path in paths:
        check_text_output(path, _known_inputs(store, run), store.dataset)
        holds_word_vectors = os.path.isfile(path) and path.resolve().name in word_vector_names
        require(not holds_word_vectors, outputs.refusal(path))


def check_text_output(path: Path, known: Iterable[Path], dataset: Dataset | None = None, mark: bytes = b"") -> None:
    """Refuse to replace a `known` input, or a file that looks like an input, since not all of them are on record.

    A file with `mark` near its beginning is an earlier output and may be replaced, unless it is named annotations.
    """
    outputs.check(path, known)
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    real_path = path.resolve()
    with real_path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    is_earlier_output = bool(mark) and mark in head
    if is_earlier_output and real_path.stem.lower() != "annotations":
        return
    require(not _looks_like_input(real_path, head, dataset), outputs.refusal(path))


def _looks_like_input(path: Path, head: bytes, dataset: Dataset | None) -> bool:
    if path.name in STORE_AND_RUN_FILES:
        return True
    if dataset and path.name in dataset.checksums:
        return True
    is_binary = b"\0" in head
    return is_binary or _begins_like_labels(head) or _holds_labels(path, dataset)


def _known_inputs(store: Store, run: Run | None) -> Iterator[Path]:
    yield from (Path(file.path) for file in store.label_files())
    yield from store.own_files()
    yield from store.files()
    if run:
        for folder in RUN_FOLDERS:
            yield from (run.path / folder).glob("*")


def _begins_like_labels(head: bytes) -> bool:
    """Whether a file has the header of a label file. One with a bad row cannot be read, but must not be lost."""
    lines = head.decode("utf-8-sig", errors="replace").splitlines()[: tables.MAX_TITLE_ROWS]
    headers = [line.split(separator) for line in lines for separator in tables.SEPARATORS]
    with suppress(ValueError):
        first_record = json.loads(lines[0] if lines else "")
        if isinstance(first_record, dict):
            headers = [list(first_record)]
    return any(not custom.COLUMNS.missing(header) for header in headers)


def _holds_labels(path: Path, dataset: Dataset | None) -> bool:
    """Whether the dataset's reader, or the reader of a user's own labels, finds a query in the file."""
    for candidate in filter(None, [dataset, custom.DATASET]):
        with suppress(MomentlocError):
            # The times do not matter here, so every timecode is read as 0.
            queries = candidate.read(path, lambda *_: 0) if candidate.named_by_path else candidate.read(path)
            if next(queries, None):
                return True
    return False
