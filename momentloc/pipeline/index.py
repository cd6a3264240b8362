"""`index`: a folder into a library."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from momentloc import datasets, settings
from momentloc.errors import require
from momentloc.extractors import image_text
from momentloc.extractors.embedder import Embedder
from momentloc.extractors.pictures import Choice, ClipConfig
from momentloc.pipeline import placing, speech
from momentloc.pipeline.extract import Compute, Extraction
from momentloc.pipeline.speech import SpeechConfig

DEFAULTS = {"salvage": True}


def run(
    folder: Path,
    out: Path | None,
    backbone: str | None,
    annotations: Path | None,
    overrides: Mapping[str, Any],
    compute: Compute,
    with_speech: bool,
) -> Path:
    """A store that exists keeps its recipe, unless the options name another."""
    require(
        not backbone or backbone.startswith("hf:"),
        f"`index` needs an image-text model, --backbone hf:NAME. For {backbone}, use `extract`.",
    )
    custom, overrides = datasets.get("custom"), DEFAULTS | dict(overrides)
    out = out or placing.store_of(folder, custom, backbone and Choice(backbone).name, follows=True)
    extraction = Extraction(replace(custom, clips=image_text.CLIPS), folder, annotations, out, follows=True)
    asked = {field.name: overrides.pop(field.name) for field in fields(SpeechConfig) if field.name in overrides}
    if config := _speech_config(out, asked, with_speech):
        extraction = replace(extraction, then=partial(speech.run, config=config, compute=compute))
    names_recipe = backbone or overrides.keys() & {field.name for field in fields(ClipConfig)}
    if out and not names_recipe and (embedder := _embedder_of(out)):
        return extraction.extract_like(embedder, overrides, compute)
    return extraction.extract_new(Choice(backbone or image_text.DEFAULT), overrides, compute)


def _speech_config(out: Path | None, asked: Mapping[str, Any], with_speech: bool) -> SpeechConfig | None:
    """Once a store has speech, every `index` keeps it up to date."""
    store = placing.existing(out) if out else None
    remembered = store.catalogue.fact("speech") if store else None
    require(with_speech or remembered or not asked, f"The setting {next(iter(asked), '')} needs --speech.")
    if not (with_speech or remembered):
        return None
    config = settings.build(SpeechConfig, {**(remembered or {}), **asked})
    model = os.path.abspath(config.speech_model) if os.path.isdir(config.speech_model) else config.speech_model
    return SpeechConfig(model, config.language.lower())


def _embedder_of(path: Path) -> Embedder | None:
    if not (store := placing.existing(path)):
        return None
    require(store.pictures.reads_sentences, f"{path} holds no image-text features. Give --out a new folder.")
    return store.embedder()
