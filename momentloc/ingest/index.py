"""`index`: a source into a library, with pictures and whichever further tracks are wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from momentloc import settings
from momentloc.encoders import image_text, phrase_bank
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.feature_extractor import WorkConfig
from momentloc.encoders.picture_plan import Choice, ClipConfig
from momentloc.errors import require
from momentloc.ingest import default_store
from momentloc.ingest.compute import Compute
from momentloc.ingest.extract import Extraction
from momentloc.ingest.sources.base import Source
from momentloc.recipes import Extracted
from momentloc.store.facts import Facts
from momentloc.store.reader import Store
from momentloc.tracks.base import Track
from momentloc.tracks.registry import TRACKS

DEFAULT_SETTINGS = {"salvage": True}


@dataclass(frozen=True)
class IndexOptions:
    out: Path | None = None
    backbone: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    tracks: Mapping[str, bool] = field(default_factory=dict)  # to start or to pause; any other stays as it was
    compute: Compute = field(default_factory=Compute)
    keep_labels: Sequence[str] = ()


def run(source: Source, options: IndexOptions) -> Path:
    """A store that exists keeps its recipe, unless the options name another."""
    check(options)
    backbone = options.backbone
    out = options.out or default_store.store_of(source, backbone and Choice(backbone).name)
    extraction = Extraction(
        source=source,
        out=out,
        compute=options.compute,
        keep_labels=options.keep_labels,
        further_tracks=_further_tracks(options, default_store.inventory_of(out).facts),
        paused_tracks=[name for name, is_wanted in options.tracks.items() if not is_wanted],
    )

    overrides = _picture_settings(options)
    names_recipe = backbone or overrides.keys() & _keys(ClipConfig)
    embedder = None if names_recipe else _embedder_of(out)
    if embedder:
        store = extraction.like(embedder, overrides)
    else:
        store = extraction.with_new_recipe(Choice(backbone or image_text.DEFAULT), image_text.CLIPS, overrides)
    phrase_bank.load(Store(store).embedder())  # cached now, so that the first search is as quick as any
    return store


def check(options: IndexOptions) -> None:
    """Refuse the mistakes that show without looking at any folder."""
    backbone = options.backbone
    require(
        not backbone or backbone.startswith("hf:"),
        f"`index` needs an image-text model, --backbone hf:NAME. For {backbone}, use `extract`.",
    )
    settings.check_keys(_picture_settings(options), WorkConfig, ClipConfig)


def _picture_settings(options: IndexOptions) -> dict[str, Any]:
    track_keys = {key for track in TRACKS.values() for key in _keys(track.Settings)}
    return {key: value for key, value in (DEFAULT_SETTINGS | dict(options.settings)).items() if key not in track_keys}


def _further_tracks(options: IndexOptions, facts: Facts) -> list[Track]:
    """Once a store has a track, every `index` keeps it up to date until it is paused."""
    tracks = []
    for name, kind in TRACKS.items():
        if kind.defines_videos:
            continue
        asked = {key: value for key, value in options.settings.items() if key in _keys(kind.Settings)}
        is_followed = name in facts.tracks and name not in facts.paused_tracks
        if options.tracks.get(name, is_followed):
            is_asked_now = name in options.tracks or bool(asked)
            tracks.append(kind.configure(facts.tracks.get(name, {}), asked, is_asked_now))
        else:
            require(not asked, f"The setting {next(iter(asked), '')} needs --{name}.")
    return tracks


def _keys(settings_class: type) -> set[str]:
    return {setting.name for setting in fields(settings_class)}


def _embedder_of(path: Path | None) -> Embedder | None:
    store = default_store.existing(path)
    if not store:
        return None
    is_extendable = isinstance(store.pictures, Extracted) and store.pictures.reads_sentences
    require(is_extendable, f"{path} holds no image-text features of raw videos. Give --out a new folder.")
    return store.embedder()
