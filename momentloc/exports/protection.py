"""Keep a file of results from replacing what the results were made from."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from momentloc import datasets, outputs
from momentloc.datasets import Dataset, custom, tables
from momentloc.encoders.embedder import ENCODER, IMAGE_TEXT_MODEL
from momentloc.errors import MomentlocError, require
from momentloc.runs.run import Run
from momentloc.store.reader import Store

SNIFFED_BYTES = 4096
STORE_AND_RUN_FILES = ("manifest.json", "catalogue.sqlite", "run.json", "videos.json")
RUN_FOLDERS = (ENCODER, IMAGE_TEXT_MODEL, "tensorboard")  # any other is the user's, and may hold earlier outputs


def check_outputs(paths: Sequence[Path], store: Store, run: Run | None) -> None:
    require(len({os.path.realpath(path) for path in paths}) == len(paths), "Give each output a file of its own.")
    words = {text.recipe.name for text in store.texts}
    for path in paths:
        check_text_output(path, _known_inputs(store, run), store.dataset)
        require(not (os.path.isfile(path) and path.resolve().name in words), outputs.refusal(path))


def check_text_output(path: Path, known: Iterable[Path], dataset: Dataset | None = None, mark: bytes = b"") -> None:
    """Not every input is on record, so a file that looks like one is spared too, unless it has our `mark`."""
    outputs.check(path, known)
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    with (real := path.resolve()).open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    if not (mark and mark in head) or real.stem.lower() == "annotations":
        is_named = real.name in STORE_AND_RUN_FILES or (dataset and real.name in dataset.checksums)
        is_binary = b"\0" in head
        is_input = is_named or is_binary or _begins_like_labels(head) or _holds_labels(real, dataset)
        require(not is_input, outputs.refusal(path))


def _known_inputs(store: Store, run: Run | None) -> Iterator[Path]:
    yield from (Path(file.path) for file in store.label_files())
    yield from store.own_files()
    yield from store.files()
    if run:
        for folder in RUN_FOLDERS:
            yield from (run.path / folder).glob("*")


def _begins_like_labels(head: bytes) -> bool:
    """One bad row, or another encoding, makes a label file unreadable. It is still somebody's work."""
    lines = head.decode("utf-8-sig", errors="replace").splitlines()[: tables.MAX_TITLE_ROWS]
    headers = [line.split(separator) for line in lines for separator in ",;\t|"]
    with suppress(ValueError):
        first_record = json.loads(lines[0] if lines else "")
        if isinstance(first_record, dict):
            headers = [list(first_record)]
    return any(not custom.COLUMNS.missing(header) for header in headers)


def _holds_labels(path: Path, dataset: Dataset | None) -> bool:
    for reader in filter(None, [dataset, datasets.get("custom")]):
        with suppress(MomentlocError):
            if next(reader.read(path, lambda *_: 0) if reader.named_by_path else reader.read(path), None):
                return True
    return False
