"""`index`: a folder into a library."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from momentloc import datasets
from momentloc.errors import require
from momentloc.extractors import image_text
from momentloc.extractors.embedder import Embedder
from momentloc.extractors.pictures import Choice, ClipConfig
from momentloc.pipeline import placing
from momentloc.pipeline.extract import Compute, Extraction

DEFAULTS = {"salvage": True}


def run(
    folder: Path,
    out: Path | None,
    backbone: str | None,
    annotations: Path | None,
    overrides: Mapping[str, Any],
    compute: Compute,
) -> Path:
    """A store that exists keeps its recipe, unless the options name another."""
    require(
        not backbone or backbone.startswith("hf:"),
        f"`index` needs an image-text model, --backbone hf:NAME. For {backbone}, use `extract`.",
    )
    custom, overrides = datasets.get("custom"), DEFAULTS | dict(overrides)
    out = out or placing.store_of(folder, custom, backbone and Choice(backbone).name, follows=True)
    extraction = Extraction(replace(custom, clips=image_text.CLIPS), folder, annotations, out, follows=True)
    names_recipe = backbone or overrides.keys() & {field.name for field in fields(ClipConfig)}
    if out and not names_recipe and (embedder := _embedder_of(out)):
        return extraction.extract_like(embedder, overrides, compute)
    return extraction.extract_new(Choice(backbone or image_text.DEFAULT), overrides, compute)


def _embedder_of(path: Path) -> Embedder | None:
    if not (store := placing.existing(path)):
        return None
    require(store.pictures.reads_sentences, f"{path} holds no image-text features. Give --out a new folder.")
    return store.embedder()
