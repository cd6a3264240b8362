"""Change a store so that it opens whenever the process is killed."""

import logging
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError, require
from momentloc.progress import some
from momentloc.store.manifest import BACKBONE, MANIFEST, Manifest
from momentloc.store.recipe import VIDEO_FIELDS, Recipe
from momentloc.store.shards import SHARDS, Shard

log = logging.getLogger(__name__)
DAMAGE_REPORT = "damaged.json"
SAVE_EVERY_SECONDS = 2


def verify(path: Path) -> dict[str, str]:
    """Checksum every file. What is wrong is left in a report that the next writer acts on."""
    checksums = Manifest.load(path).checksums
    damage = {name: fault for name, known in checksums.items() if (fault := _fault(path / name, known["sha256"]))}
    if damage:
        with suppress(MomentlocError):  # a read-only store can still be checked
            files.write_json(path / DAMAGE_REPORT, damage)
    return damage


def _fault(path: Path, sha256: str) -> str:
    return "missing" if not path.is_file() else "" if files.sha256(path) == sha256 else "wrong checksum"


@contextmanager
def writing(path: Path, dataset: str, recipe: Recipe) -> Iterator["Writer"]:
    """Open or create a store. What was added is kept even if the block fails."""
    strangers = [entry for entry in path.glob("*") if not entry.name.startswith(".") and entry.name != "lost+found"]
    require(
        (path / MANIFEST).exists() or not strangers,
        f"{path} holds other files. Give --out a new or empty folder.",
    )
    with files.sole_writer(path):
        writer = Writer(path, dataset, recipe)
        try:
            yield writer
        except BaseException:
            with suppress(MomentlocError):  # on a full disk, the first error is the one to show
                writer.save()
            raise
        writer.save()
        writer.sweep()


class Writer:
    def __init__(self, path: Path, dataset: str, recipe: Recipe) -> None:
        self.path = path
        self.manifest = Manifest.load(path) if (path / MANIFEST).exists() else Manifest(dataset, recipe)
        cure = "Give another --out, or repeat the options that made it."
        if self.manifest.videos:
            require(
                self.manifest.dataset == dataset,
                f"{path} holds {self.manifest.dataset}, not {dataset}. {cure}",
            )
            self.manifest.recipe.require_same(recipe, VIDEO_FIELDS, f"{path} has another recipe", cure)
        else:  # no features to protect
            self.manifest = Manifest(dataset, recipe)
        self._forget_damaged()
        self.sweep()
        self.save()
        (path / DAMAGE_REPORT).unlink(missing_ok=True)

    def is_current(self, video: str, stamp: str) -> bool:
        return video in self.manifest.videos and self.manifest.videos[video].stamp == stamp

    def add_file(self, name: str, sha256: str = "") -> None:
        path = self.path / name
        self.manifest.checksums[name] = {"sha256": sha256 or files.sha256(path), "stamp": files.stamp(path)}

    def add_shard(self, shard: Shard) -> None:
        self.add_file(shard.name, shard.sha256)
        self.manifest.videos |= shard.entries
        for video in shard.entries:
            self.manifest.failed.pop(video, None)
        self.save_if_due()

    def add_failure(self, video: str, reason: str) -> None:
        # Its file has changed, so any earlier features describe something else.
        self.manifest.videos.pop(video, None)
        self.manifest.failed[video] = reason

    def set_text(self, folder: str, **recipe: object) -> None:
        for path in (self.path / folder).rglob("*"):
            if path.is_file():
                self.add_file(path.relative_to(self.path).as_posix())
        self.manifest.text = folder
        self.manifest.recipe = replace(self.manifest.recipe, **recipe)  # type: ignore[arg-type]
        self.save()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved > SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        manifest = self.manifest
        used = {entry.shard for entry in manifest.videos.values()} | {BACKBONE}
        manifest.checksums = {
            name: known
            for name, known in manifest.checksums.items()
            if name in used or name.startswith(f"{manifest.text}/")
        }
        manifest.save(self.path)
        self._saved = time.monotonic()

    def sweep(self) -> None:
        """Delete files of ours that the manifest does not name: leftovers of a kill, and replaced ones."""
        for path in [*self.path.glob(f"{files.PARTIAL_PREFIX}*"), *self.path.glob(f"{SHARDS}/*.h5")]:
            ours = re.fullmatch(r"[0-9a-f]{32}\.h5", path.name) or path.name.startswith(files.PARTIAL_PREFIX)
            if ours and path.relative_to(self.path).as_posix() not in self.manifest.checksums:
                path.unlink(missing_ok=True)
        for path in self.path.glob("text-" + "[0-9a-f]" * 16):
            if path.name != self.manifest.text:
                shutil.rmtree(path, ignore_errors=True)

    def _forget_damaged(self) -> None:
        """Checksum only the files that look touched or were reported, so that a rerun stays quick."""
        report, manifest = self.path / DAMAGE_REPORT, self.manifest
        reported = files.read_json(report) if report.exists() else {}
        damaged = set()
        for name, known in manifest.checksums.items():
            path = self.path / name
            if name in reported or not path.is_file() or files.stamp(path) != known["stamp"]:
                if _fault(path, known["sha256"]):
                    damaged.add(name)
                else:
                    known["stamp"] = files.stamp(path)
        if damaged:
            log.warning("Repairing missing or damaged files: %s", some(sorted(damaged), 2))
            manifest.videos = {video: entry for video, entry in manifest.videos.items() if entry.shard not in damaged}
            manifest.checksums = {name: known for name, known in manifest.checksums.items() if name not in damaged}
            if any(name.startswith(f"{manifest.text}/") for name in damaged):
                manifest.text = ""
