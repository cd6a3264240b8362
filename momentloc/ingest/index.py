"""`index`: a folder into a library."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from momentloc.encoders import image_text
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.picture_plan import Choice, ClipConfig
from momentloc.errors import require
from momentloc.ingest import default_store
from momentloc.ingest.compute import Compute
from momentloc.ingest.extract import Extraction
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.tracks import speech
from momentloc.tracks.speech import SpeechConfig

DEFAULTS = {"salvage": True}


def run(
    source: FollowedFolder,
    out: Path | None,
    backbone: str | None,
    overrides: Mapping[str, Any],
    compute: Compute,
    wants_speech: bool | None,
    keep_labels: Sequence[str],
) -> Path:
    """A store that exists keeps its recipe, unless the options name another."""
    require(
        not backbone or backbone.startswith("hf:"),
        f"`index` needs an image-text model, --backbone hf:NAME. For {backbone}, use `extract`.",
    )
    out = out or default_store.store_of(source.path, source.dataset, backbone and Choice(backbone).name, True)

    overrides = DEFAULTS | dict(overrides)
    speech_settings = {
        field.name: overrides.pop(field.name) for field in fields(SpeechConfig) if field.name in overrides
    }
    extraction = Extraction(source, out, compute, keep_labels=keep_labels)
    if stage := speech.stage(default_store.inventory_of(out).facts, wants_speech, speech_settings, compute):
        extraction = replace(extraction, then=stage)

    names_recipe = backbone or overrides.keys() & {field.name for field in fields(ClipConfig)}
    if not names_recipe and (embedder := _embedder_of(out)):
        return extraction.like(embedder, overrides)
    return extraction.with_new_recipe(Choice(backbone or image_text.DEFAULT), image_text.CLIPS, overrides)


def _embedder_of(path: Path | None) -> Embedder | None:
    if not (store := default_store.existing(path)):
        return None
    require(store.pictures.reads_sentences, f"{path} holds no image-text features. Give --out a new folder.")
    return store.embedder()
