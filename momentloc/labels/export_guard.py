"""Stops an export of labels from losing any. It replaces an earlier one only if the store has held every row."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from momentloc import files, outputs
from momentloc.datasets import custom, parsing
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import MomentlocError, require
from momentloc.exports import protection
from momentloc.store.reader import Store


def make_way(path: Path, store: Store) -> None:
    """Refuse a file whose replacement would lose something. Call this just before the store's labels go to `path`."""
    held = _exported_before(store) | set(_present_keys(store))
    if custom.is_export(path):
        _require_all_held(path, held, store)
    else:
        protection.check_outputs([path], store, None)
    # Remember these labels, because some may be corrected, deleted or renamed before the next export.
    with suppress(MomentlocError):  # A cache that cannot be written costs only a refusal.
        files.write_json(_note(store), sorted(held))


def _require_all_held(path: Path, held: set[str], store: Store) -> None:
    sha256 = files.sha256(path)
    was_indexed = any(file.sha256 == sha256 for file in store.label_files())
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    rows = csv.reader(io.StringIO(text))
    next(rows)  # Skip the header.
    try:
        is_safe = all(_is_held(cells, held, was_indexed) for cells in rows if any(cells))
    except csv.Error:
        is_safe = False
    require(
        is_safe,
        f"{path} is an input: line {rows.line_num} is not among the store's labels, and would be lost. "
        "Import the file first, or name another file to write.",
    )


def _is_held(cells: list[str], held: set[str], was_indexed: bool) -> bool:
    try:
        video, start_text, end_text, sentence, split = map(outputs.from_text, cells)
        start, end = parsing.span([start_text, end_text])
    except ValueError:
        return False
    if was_indexed and 0 <= start < end:  # `index` took in every row, except those that end before they start.
        return True
    return any(_key(name, start, end, sentence, split) in held for name in (video, without_video_suffix(video)))


def _present_keys(store: Store) -> Iterator[str]:
    for query in store.labels:
        for start, end in query.moments:
            yield _key(query.video, start, end, query.sentence, query.split)
            yield _key(query.video, start, end, query.sentence, "")  # The row may have been typed in with no split.


def _key(video: str, start: float, end: float, sentence: str, split: str) -> str:
    """Return a key that a label shares with its exported row, in which what UTF-8 cannot hold has become "?"."""
    texts = [text.encode(errors="replace").decode() for text in (video, sentence, split.lower())]
    return files.fingerprint([float(start), float(end), *map(parsing.plain_text, texts)])


def _exported_before(store: Store) -> set[str]:
    try:
        return set(files.read_json(_note(store)))
    except MomentlocError:
        return set()


def _note(store: Store) -> Path:
    """Return the file that lists the keys of every label that a store has exported.

    It is in the cache because exporting only reads the store. Its name depends on the store's path as well as its id,
    because a copy of a store has the same id but other labels.
    """
    return files.cache_folder() / "exported-labels" / files.fingerprint([store.id, str(store.path.resolve())])
