"""`index --like`: a new library of another's folders, by another model. Only the pictures are embedded again."""

import logging
from dataclasses import fields, replace
from pathlib import Path

from momentloc import addresses, recipes
from momentloc.encoders import image_text, picture_recipes
from momentloc.encoders.picture_plan import Choice, ClipConfig, Plan
from momentloc.errors import require
from momentloc.ingest import index
from momentloc.ingest.index import IndexOptions
from momentloc.ingest.sources import folder_places
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.store import cloning
from momentloc.store.formats import MANIFEST
from momentloc.store.reader import Store

log = logging.getLogger(__name__)
CLIP_KEYS = {setting.name for setting in fields(ClipConfig)}


def run(like: Path, template: FollowedFolder, has_own_folder: bool, options: IndexOptions) -> Path:
    """`template` has the options for every folder. If `has_own_folder`, its path is indexed too."""
    out = options.out
    require(out, "--like makes a new store. Name it with --out.")
    assert out
    require(addresses.real(out) != addresses.real(like), "--out must be another folder than --like, which is kept.")
    index.check(options)
    old = Store(like)
    require(old.is_library, f"{like} was not made by `index`. For its videos, use `extract`.")
    _begin(old, out, _plan(old, options))

    places = [folder.place for folder in folder_places.outermost(Store(out).folders)]
    reachable = [place for place in places if place.is_dir() and any(place.iterdir())]
    for place in set(places) - set(reachable):
        log.warning("%s is absent or empty, so its videos cannot be searched. Run this again once it is back", place)
    sources = [replace(template, path=place, annotations=None) for place in reachable]
    if has_own_folder:
        sources = [template, *(each for each in sources if addresses.real(each.path) != addresses.real(template.path))]
    require(sources, f"None of the folders of {like} can be reached. Plug in their disks, or use `relocate`.")

    other_settings = {key: value for key, value in options.settings.items() if key not in CLIP_KEYS}
    for source in sources:
        index.run(source, replace(options, backbone=None, settings=other_settings))
    return out


def _plan(old: Store, options: IndexOptions) -> Plan:
    """It samples frames as the old store does, unless the settings say otherwise."""
    embedder = old.embedder()
    pictures = embedder.pictures
    own_backbone = (
        f"hf:{embedder.model_folder}" if embedder.model_folder else f"{pictures.backbone}@{pictures.revision}"
    )
    sampling = {"fps": pictures.fps, "skip_alike": pictures.skip_alike}
    asked = {key: value for key, value in options.settings.items() if key in CLIP_KEYS}
    return picture_recipes.plan(Choice(options.backbone or own_backbone), image_text.CLIPS, sampling | asked)


def _begin(old: Store, out: Path, plan: Plan) -> None:
    """A second run of the same command goes on where the first stopped."""
    if not (out / MANIFEST).exists():
        cloning.clone(old.path, out, plan.recipe, plan.model_folder)
        return
    begun = Store(out)
    cure = "Give --out a new or empty folder."
    require(begun.facts.made_like == old.id, f"{out} is already another store. {cure}")
    recipes.require_no(recipes.differences(begun.pictures, plan.recipe), f"{out} has another recipe", cure)
