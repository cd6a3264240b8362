"""A run: one folder with all that is needed to use a trained model, and no path in it."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from momentloc import files, models, settings
from momentloc.errors import MomentlocError, first_line, require
from momentloc.evaluation.answerer import Answerer
from momentloc.hardware import Hardware
from momentloc.store.manifest import MANIFEST, Manifest
from momentloc.store.reader import Store
from momentloc.store.recipe import TEXT_FIELDS, VIDEO_FIELDS, Recipe

log = logging.getLogger(__name__)
FORMAT = 1
RECORD = "run.json"
BEST = "best.safetensors"
LAST = "last.safetensors"


@dataclass
class Run:
    path: Path
    model: str
    config: dict[str, Any]
    training: dict[str, Any]
    dataset: str
    recipe: Recipe
    store_id: str
    data_fingerprint: str  # of the training and validation queries
    typical_seconds: float
    longest_seconds: float
    prior: list[list[float]]
    precision: str
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0

    @classmethod
    def load(cls, path: Path | None) -> "Run":
        """The run at `path`, or the latest one."""
        if path is None:
            found = files.folders_with(RECORD)
            require(found, f"There is no run under ./{files.WORK}. Run `train` first, or give --run.")
            path = found[0]
            log.info("Using the latest run, %s", path)
        require((path / RECORD).is_file(), f"{path} is not a run: it has no {RECORD}. Make one with `train`.")
        record = files.read_versioned(path / RECORD, FORMAT)
        del record["format"]
        try:
            record["recipe"] = Recipe(**record["recipe"])
            return cls(path, **record)
        except (KeyError, TypeError) as error:
            raise MomentlocError(f"{path / RECORD} is damaged ({error}). Restore it, or train again.") from error

    def describe(self) -> dict[str, Any]:
        record = {name: value for name, value in vars(self).items() if name != "path"}
        return {"format": FORMAT} | record | {"recipe": vars(self.recipe)}

    def save(self) -> None:
        files.write_json(self.path / RECORD, self.describe())

    def require_backbone(self) -> None:
        require(
            not self.recipe.imported,
            f"{self.path} was trained on imported features ({self.recipe.backbone}), and nothing records how to make "
            "them from raw video.\nUse `search` on a store of such features, or train on a store made with --videos.",
        )

    def build_model(self) -> models.Model:
        kind = models.get(self.model)
        return kind(settings.build(kind.Config, self.config), self.recipe.feature_dim, self.recipe.word_dim)

    def read_checkpoint(self, name: str) -> dict[str, torch.Tensor]:
        path = self.path / name
        require(path.exists(), f"{self.path} has no {name} yet. Finish an epoch with `train --resume`.")
        try:
            return load_file(path)
        except (SafetensorError, OSError) as error:
            raise MomentlocError(f"{path} is damaged: {first_line(error)}. Restore it, or train again.") from error

    def answerer(self, hardware: Hardware) -> Answerer:
        with torch.random.fork_rng([]):
            model = self.build_model()
        model.load_state_dict(self.read_checkpoint(BEST))
        return Answerer(model.to(hardware.device).eval(), hardware, self.typical_seconds, self.longest_seconds)

    def open_store(self, path: Path | None, with_queries: bool = True) -> Store:
        """The store at `path`, else this run's own if it is nearby, else the latest; of the same recipe."""
        path = path or self._find_own_store()
        store = Store(path) if path else Store.latest()
        ignored = {"words"}  # names may differ where checksums agree
        if self.recipe.imported and store.recipe.imported:
            ignored |= {"backbone", "rows_per_second"}
            if self.recipe.backbone != store.recipe.backbone:
                log.warning(
                    "The run was trained on %s and the store holds %s; nothing can check that they are alike",
                    *(recipe.backbone for recipe in (self.recipe, store.recipe)),
                )
        fields = VIDEO_FIELDS + (TEXT_FIELDS if with_queries and store.manifest.text else ())
        self.recipe.require_same(
            store.recipe,
            [name for name in fields if name not in ignored],
            f"The run {self.path} and the store {store.path} have different recipes",
            f"Give --store the run's own store, or make one with `extract --like {self.path}`.",
        )
        return store

    def _find_own_store(self) -> Path | None:
        parent = self.path.absolute().parent
        nearby = [*parent.glob(f"*/{MANIFEST}"), *parent.parent.glob(f"stores/*/{MANIFEST}")]
        for folder in [*files.folders_with(MANIFEST), *(path.parent for path in nearby)]:
            try:
                if Manifest.load(folder).id == self.store_id:
                    log.info("Using the run's store, %s", folder)
                    return folder
            except MomentlocError:
                continue  # some other program's manifest
        return None
