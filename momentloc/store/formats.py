"""Open a store of any released format. Format 1 is read through a catalogue in memory, and migrated only to write."""

import logging
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from momentloc import files
from momentloc.datasets import Query
from momentloc.errors import MomentlocError, require
from momentloc.recipes import Recipe
from momentloc.store import shards
from momentloc.store.catalogue import CATALOGUE, Catalogue
from momentloc.store.records import PICTURES, UNKNOWN_CONTENT, Checksum, Failure, Folder, Label, Name, Rows, Sentence

log = logging.getLogger(__name__)
FORMAT = 2
MANIFEST = "manifest.json"  # holds the format, so that an older release can say that it is too old


def read_manifest(store: Path) -> dict[str, Any]:
    path = store / MANIFEST
    require(path.is_file(), f"{store} is not a store: it has no {MANIFEST}. Make one with `index` or `extract`.")
    manifest = files.read_versioned(path, FORMAT)
    require("id" in manifest, f"{path} is damaged: it has no id. Restore it, or extract to a new --out.")
    return manifest


def open_catalogue(store: Path, manifest: dict[str, Any]) -> Catalogue:
    if manifest["format"] == FORMAT:
        return Catalogue.open(store / CATALOGUE)
    try:
        return _from_format_1(store, manifest)
    except (KeyError, TypeError) as error:
        raise MomentlocError(f"{store / MANIFEST} is damaged ({error}). Restore it, or extract anew.") from error


def make_current(store: Path) -> bool:
    """Create or migrate a store whose lock is held; true if it was migrated.

    Only the last step, a rename, changes what a reader sees, and no file of format 1 but the manifest is touched.
    """
    if not (store / MANIFEST).exists():
        catalogue, identity, migrating = Catalogue.in_memory(store), uuid.uuid4().hex, False
    elif (manifest := read_manifest(store))["format"] < FORMAT:
        log.info("Migrating %s to store format %d", store, FORMAT)
        catalogue, identity, migrating = open_catalogue(store, manifest), manifest["id"], True
    else:
        return False
    files.write_bytes(store / CATALOGUE, catalogue.to_bytes())
    files.write_json(store / MANIFEST, {"format": FORMAT, "id": identity})
    return migrating


def _from_format_1(store: Path, manifest: dict[str, Any]) -> Catalogue:
    catalogue, recipe, text = (
        Catalogue.in_memory(store / MANIFEST),
        Recipe.from_json(manifest["recipe"]),
        manifest["text"],
    )
    catalogue.set_facts(
        dataset=manifest["dataset"], tracks={PICTURES: recipe.pictures.to_json()}, whole_folder=not text
    )
    # Format 1 kept only the counts of the labels whose video it lacked.
    catalogue.set_facts(annotated=manifest["annotated"], missing=manifest["missing"])
    catalogue.put([Folder(0, manifest["source"])])
    catalogue.put(_videos(manifest["videos"]))
    catalogue.put(Checksum(name, known["sha256"], known["stamp"]) for name, known in manifest["checksums"].items())
    catalogue.put(Failure(video, 0, reason) for video, reason in manifest["failed"].items())
    if text and recipe.words:
        catalogue.set_facts(text=text, texts={text: recipe.words.to_json()})
        catalogue.set_facts(unknown_word_share=manifest["unknown_word_share"])
        catalogue.put(_labels(store, text))
    return catalogue


def _videos(entries: dict[str, Any]) -> Iterator[Name | Rows]:
    for video, entry in entries.items():
        content, clips = UNKNOWN_CONTENT + video, entry["clips"]
        yield Name(video, content, video, 0, entry["file"], entry["stamp"])
        yield Rows(
            content, PICTURES, entry["shard"], entry["first_row"], clips, clips, entry["duration"], entry["stamp"]
        )


def _labels(store: Path, text: str) -> Iterator[Label | Sentence]:
    file = f"{text}/{shards.QUERIES}"
    try:
        records = shards.read_format_1_queries(store, file)
    except MomentlocError as error:  # the store must still open, to be verified and repaired
        log.warning("%s", error)
        return
    for position, record in enumerate(records):
        spans: dict[str, Any] = {key: tuple(map(tuple, record[key])) for key in ("moments", "votes")}
        yield Label.of(Query(**record | spans), 0, position)
        yield Sentence(text, record["sentence"], file, position)
