"""Find damaged files, and delete unused ones without pulling them from under a reader."""

import logging
import re
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError
from momentloc.progress import abridged
from momentloc.store import formats, leases
from momentloc.store.catalogue import CATALOGUE, Catalogue
from momentloc.store.records import Checksum, Indexed, Rows, Sentence
from momentloc.store.shards import SHARDS

log = logging.getLogger(__name__)
DAMAGE_REPORT = "damaged.json"
SHARD_NAME = re.compile(r"[0-9a-f]{32}\.h5")


def sweep(store: Path, catalogue: Catalogue) -> list[str]:
    """Delete files of ours that the catalogue does not name. Returns those that must wait for a reader to move on."""
    for path in [*store.glob(f"{files.PARTIAL_PREFIX}*"), *store.glob(f"{SHARDS}/{files.PARTIAL_PREFIX}*")]:
        path.unlink(missing_ok=True)
    unused = unused_files(store, catalogue)
    released = leases.released(store, unused) if unused else []
    delete_files(store, released)
    return sorted(set(unused) - set(released))


def unused_files(store: Path, catalogue: Catalogue) -> list[str]:
    """Shards, and the folders of text encoders."""
    named = {checksum.name for checksum in catalogue.select(Checksum)} | catalogue.facts().texts.keys()
    shards = [f"{SHARDS}/{path.name}" for path in store.glob(f"{SHARDS}/*.h5") if SHARD_NAME.fullmatch(path.name)]
    texts = [path.name for path in store.glob("text-" + "[0-9a-f]" * 16)]
    return [name for name in shards + texts if name not in named]


def delete_files(store: Path, names: Iterable[str]) -> None:
    for name in names:
        if (store / name).is_dir():
            shutil.rmtree(store / name, ignore_errors=True)
        else:
            (store / name).unlink(missing_ok=True)


def verify(store: Path) -> dict[str, str]:
    """Checksum every file. What is wrong is left in a report that the next writer acts on."""
    with closing(formats.open_to_read(store)) as catalogue:
        damage = {known.name: fault for known in catalogue.select(Checksum) if (fault := _fault(store, known))}
        verdict = catalogue.run("PRAGMA integrity_check")[0][0]
        if verdict != "ok":
            damage[CATALOGUE] = f"{verdict[:80]}; restore it"
    if damage:
        with suppress(MomentlocError):  # a read-only store can still be checked
            files.write_json(store / DAMAGE_REPORT, damage)
    return damage


def is_whole(store: Path, catalogue: Catalogue, name: str) -> bool:
    return any(not _fault(store, known) for known in catalogue.select(Checksum, "WHERE name = ?", name))


def _fault(store: Path, known: Checksum) -> str:
    path = store / known.name
    if not path.is_file():
        return "missing"
    return "" if files.sha256(path) == known.sha256 else "wrong checksum"


def forget_damaged(store: Path, catalogue: Catalogue) -> None:
    """Checksum only the files that look touched or were reported, so that a rerun stays quick."""
    report = store / DAMAGE_REPORT
    reported = files.read_json(report) if report.exists() else {}
    suspects = [
        known
        for known in catalogue.select(Checksum)
        if known.name in reported
        or not (store / known.name).is_file()
        or files.stamp(store / known.name) != known.stamp
    ]
    damaged = {known.name for known in suspects if _fault(store, known)}
    if damaged:
        log.warning("Repairing missing or damaged files: %s", abridged(sorted(damaged), 2))
    if suspects:
        with catalogue.transaction():
            sound = [known for known in suspects if known.name not in damaged]
            catalogue.put(replace(known, stamp=files.stamp(store / known.name)) for known in sound)
            for name in damaged:
                catalogue.delete(Rows, "WHERE shard = ?", name)
                catalogue.delete(Indexed, "WHERE shard = ?", name)
                catalogue.delete(Checksum, "WHERE name = ?", name)
                forget_text(catalogue, name.partition("/")[0])
    report.unlink(missing_ok=True)


def forget_text(catalogue: Catalogue, folder: str) -> None:
    texts = catalogue.facts().texts
    if texts.pop(folder, None):
        catalogue.set_facts(texts=texts)
        catalogue.delete(Sentence, "WHERE text = ?", folder)
        catalogue.delete(Checksum, "WHERE name LIKE ?", f"{folder}/%")
