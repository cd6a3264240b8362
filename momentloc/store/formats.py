"""Open a store of any released format. An older one is read through a copy in memory, and migrated only to write."""

import logging
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from momentloc import files
from momentloc.errors import require
from momentloc.store import format_1, schema
from momentloc.store.catalogue import CATALOGUE, Catalogue
from momentloc.store.line_table import LineTable
from momentloc.store.records import SPEECH

log = logging.getLogger(__name__)
FORMAT = schema.NEWEST
MANIFEST = "manifest.json"  # holds the format, so that an older release can say that it is too old


@dataclass(frozen=True)
class Manifest:
    format: int
    id: str


def read_manifest(store: Path) -> Manifest:
    path = store / MANIFEST
    require(path.is_file(), f"{store} is not a store: it has no {MANIFEST}. Make one with `index` or `extract`.")
    record = files.read_versioned(path, FORMAT)
    require("id" in record, f"{path} is damaged: it has no id. Restore it, or extract to a new --out.")
    return Manifest(record["format"], record["id"])


def open_to_read(store: Path) -> Catalogue:
    """A catalogue of the newest format, whatever the store's is. No file is changed."""
    if read_manifest(store).format == 1:
        return format_1.as_catalogue(store / MANIFEST)
    on_disk = Catalogue.open(store / CATALOGUE)
    if on_disk.format() >= FORMAT:
        return on_disk
    with closing(on_disk):
        copy = on_disk.copy_in_memory()
    require(copy.format(), f"{store / CATALOGUE} is empty. Restore it, or extract to a new --out.")
    _migrate(copy)
    return copy


def is_current(store: Path) -> bool:
    if read_manifest(store).format < FORMAT:
        return False
    with closing(Catalogue.open(store / CATALOGUE)) as catalogue:
        return catalogue.format() >= FORMAT


def require_current(store: Path) -> None:
    """For a change that needs no writer's lock, but does need today's tables."""
    if not is_current(store):
        with files.sole_writer(store):
            make_current(store)


def make_current(store: Path) -> bool:
    """Create or migrate a store whose lock is held, and return whether it was migrated.

    The store opens whole after each step, so a kill loses nothing.
    """
    if not (store / MANIFEST).exists():
        Catalogue.new_in_memory(store).save_as(store / CATALOGUE)
        write_manifest(store, uuid.uuid4().hex)
        return False
    if is_current(store):
        return False
    log.info("Migrating %s to store format %d", store, FORMAT)
    manifest = read_manifest(store)
    if manifest.format == 1:  # its manifest is its catalogue, and must be replaced last
        open_to_read(store).save_as(store / CATALOGUE)
    # From here on older releases refuse the store, so they never meet tables that they do not know.
    write_manifest(store, manifest.id)
    with closing(Catalogue.open(store / CATALOGUE)) as catalogue:
        _migrate(catalogue)
    return True


def _migrate(catalogue: Catalogue) -> None:
    """Words are split in Python, so the schema's statements cannot renew them."""
    with catalogue.transaction():
        is_format_2 = catalogue.format() == 2
        catalogue.migrate()
        if is_format_2:
            LineTable(catalogue, SPEECH).renew_words_of_format_2()


def write_manifest(store: Path, identity: str) -> None:
    files.write_json(store / MANIFEST, {"format": FORMAT, "id": identity})
