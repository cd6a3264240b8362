"""Read a store of format 1, which kept everything in its manifest and had no catalogue."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from momentloc import files
from momentloc.datasets import Query
from momentloc.errors import MomentlocError
from momentloc.recipes import Imported, Recipe
from momentloc.store import schema, shards
from momentloc.store.catalogue import Catalogue
from momentloc.store.facts import DATASET_FEATURES, DATASET_VIDEOS
from momentloc.store.records import (
    PICTURES,
    UNKNOWN_CONTENT,
    Checksum,
    Failure,
    Folder,
    Name,
    Rows,
    Sentence,
    StoredLabel,
)

log = logging.getLogger(__name__)


def as_catalogue(manifest: Path) -> Catalogue:
    """What the manifest says, in a catalogue in memory."""
    catalogue = Catalogue.new_in_memory(manifest)
    try:
        _fill(catalogue, manifest.parent, files.read_json(manifest))
    except (KeyError, TypeError) as error:
        raise MomentlocError(f"{manifest} is damaged ({error}). Restore it, or extract anew.") from error
    return catalogue


def _fill(catalogue: Catalogue, store: Path, manifest: dict[str, Any]) -> None:
    recipe = Recipe.from_json(manifest["recipe"])
    text = manifest["text"]
    catalogue.set_facts(
        dataset=manifest["dataset"],
        source=DATASET_FEATURES if isinstance(recipe.pictures, Imported) else DATASET_VIDEOS,
        tracks={PICTURES: recipe.pictures.to_json()},
        whole_folder=not text,
        annotated=manifest["annotated"],
        missing=manifest["missing"],
    )
    catalogue.put([Folder(0, manifest["source"])])
    catalogue.put(_videos(manifest["videos"]))
    catalogue.put(Checksum(name, known["sha256"], known["stamp"]) for name, known in manifest["checksums"].items())
    catalogue.put(Failure(video, 0, reason) for video, reason in manifest["failed"].items())
    if text and recipe.words:
        catalogue.set_facts(
            text=text,
            texts={text: recipe.words.to_json()},
            unknown_word_share=manifest["unknown_word_share"],
        )
        catalogue.put(_labels(store, text))
        catalogue.run(schema.BIND_OLD_LABELS)


def _videos(entries: dict[str, Any]) -> Iterator[Name | Rows]:
    for video, entry in entries.items():
        content = UNKNOWN_CONTENT + video
        yield Name(id=video, content=content, first_name=video, folder=0, file=entry["file"], stamp=entry["stamp"])
        yield Rows(
            content=content,
            track=PICTURES,
            shard=entry["shard"],
            first_row=entry["first_row"],
            row_count=entry["clips"],
            clips=entry["clips"],
            duration=entry["duration"],
            mark=entry["stamp"],
        )


def _labels(store: Path, text: str) -> Iterator[StoredLabel | Sentence]:
    file = f"{text}/{shards.QUERIES}"
    try:
        records = shards.read_format_1_queries(store, file)
    except MomentlocError as error:  # the store must still open, to be verified and repaired
        log.warning("%s", error)
        return
    for position, record in enumerate(records):
        spans: dict[str, Any] = {key: tuple(map(tuple, record[key])) for key in ("moments", "votes")}
        yield StoredLabel.of(Query(**record | spans), origin=0, position=position)
        yield Sentence(text, record["sentence"], file, position)
