"""`extract`: annotations, then text, then video, each skipping what the store already has."""

import logging
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from momentloc import checkpoints, files, settings
from momentloc.datasets import Dataset, Query, annotations
from momentloc.errors import first_line, require
from momentloc.hardware import Hardware
from momentloc.pipeline import finding, importing, matching, text, video_recipe
from momentloc.pipeline.video_recipe import ClipConfig, WorkConfig
from momentloc.progress import counted, some
from momentloc.store import foreign
from momentloc.store.manifest import BACKBONE
from momentloc.store.recipe import Recipe
from momentloc.store.writer import Writer, writing
from momentloc.training.run import Run

log = logging.getLogger(__name__)
MAX_FAILURES_LISTED = 20


@dataclass(frozen=True)
class Extraction:
    dataset: Dataset
    source: Path  # the videos or the features
    annotations: Path | None
    out: Path | None
    words: str | Run

    def import_features(self, rate: float) -> Path:
        with foreign.open_features(self.source) as available:
            queries, found = self._match(list(available))
            durations = {query.video: query.duration_seconds for query in queries if query.duration_seconds}
            arrays = {video: available[name] for video, name in found.items()}
            with self._store(importing.plan(self.source, arrays, durations, rate), queries, found) as writer:
                importing.run(self.dataset, arrays, durations, writer)
        return writer.path

    def extract_videos(
        self,
        backbone: str | Run,
        weights: str | None,
        decoder: str,
        overrides: Mapping[str, Any],
        workers: int | None,
        scheduler: str | None,
        device: str,
        precision: str,
    ) -> Path:
        settings.check_keys(overrides, WorkConfig, *([] if isinstance(backbone, Run) else [ClipConfig]))
        work = settings.build(WorkConfig, overrides)
        if not scheduler:
            log.info("The backbone runs on %s", Hardware.choose(device, precision))
        queries, found = self._match(finding.find_videos(self.source))
        if isinstance(backbone, Run):
            recipe = replace(backbone.recipe, tokenizer="", words="", words_sha256="", word_dim=0)
            state = checkpoints.read_foreign(backbone.path / BACKBONE)
        else:
            recipe, state = video_recipe.plan(self.dataset, backbone, weights, decoder, overrides)
        with self._store(recipe, queries, found) as writer:
            if BACKBONE not in writer.manifest.checksums:  # workers and runs take the weights from here
                checkpoints.write(writer.path / BACKBONE, state)
                writer.add_file(BACKBONE)
            del state
            if stale := self._stale(found, writer):
                from momentloc.pipeline import cluster, worker  # a rerun with nothing to do needs no Dask

                paths = writer.path.absolute(), self.source.absolute()
                job = worker.Job(uuid.uuid4().hex, *paths, recipe, work, self.dataset.first_seconds, device, precision)
                cluster.run(job, [worker.Todo(*todo) for todo in stale], writer, workers, scheduler)
            else:
                log.info("No video is new or changed")
        return writer.path

    def _match(self, names: Sequence[str]) -> tuple[list[Query], dict[str, str]]:
        queries = annotations.load(self.dataset, self.annotations, beside=self.source)
        if not queries:
            log.info("No annotations: indexing the videos only")
        kept = annotations.clip(queries)
        require(kept or not queries, "Every annotated moment is empty. Check that each start is before its end.")
        return matching.match(self.dataset, kept, names, self.source)

    def _stale(self, found: Mapping[str, str], writer: Writer) -> list[tuple[str, str, str]]:
        stale = []
        for video, name in found.items():
            try:
                stamp = files.stamp(self.source / name)
            except OSError as error:  # such as a broken link
                writer.manifest.failed[video] = first_line(error)
                continue
            if writer.is_current(video, stamp):
                writer.manifest.videos[video] = replace(writer.manifest.videos[video], file=name)  # it may have moved
                writer.manifest.failed.pop(video, None)
            else:
                stale.append((video, name, stamp))
        return stale

    @contextmanager
    def _store(self, recipe: Recipe, queries: Sequence[Query], found: Mapping[str, str]) -> Iterator[Writer]:
        """Open the store and do the text stage; after the block, report on the videos."""
        label = self.dataset.name if self.dataset.url else self.source.resolve().name
        name = re.sub(r"[^\w.]+", "-", f"{label}-{recipe.backbone}{'' if queries else '-index'}").lstrip(".")
        with writing(self.out or files.WORK / "stores" / name, self.dataset.name, recipe) as writer:
            manifest = writer.manifest
            if queries:
                known = found.keys() | manifest.videos.keys()
                text.run([query for query in queries if query.video in known], self.words, writer)
                manifest.annotated = dict(Counter(query.split for query in queries))
                manifest.missing = sorted({query.video for query in queries} - known)
            manifest.source = str(self.source.absolute())
            manifest.failed = {video: reason for video, reason in manifest.failed.items() if video in found}
            yield writer
            _report(writer, queries)


def _report(writer: Writer, queries: Sequence[Query]) -> None:
    manifest = writer.manifest
    measured = {video: entry.duration for video, entry in manifest.videos.items()}
    annotations.clip([query for query in queries if not query.duration_seconds], measured)
    annotated = {query.video: query.duration_seconds for query in queries if query.duration_seconds}
    slack_seconds = 5 if manifest.dataset == "didemo" else 1  # DiDeMo rounds lengths up to whole chunks
    odd = [
        f"{video} ({measured[video]:.1f} s, annotated {seconds:.1f} s)"
        for video, seconds in annotated.items()
        if abs(measured.get(video, seconds) - seconds) > max(slack_seconds, 0.05 * seconds)
    ]
    if odd:
        log.warning("The annotated length is off for %s: %s", counted(len(odd), "video"), some(odd, 3))
    if manifest.missing:
        log.warning("Annotated videos missing: %s (%s)", f"{len(manifest.missing):,}", some(manifest.missing, 3))
    for video, reason in sorted(manifest.failed.items())[:MAX_FAILURES_LISTED]:
        log.warning("Failed: %s: %s", video, reason)
    if manifest.failed:
        log.warning(
            "%s failed. Replace each and run this again; `inspect` has the list", counted(len(manifest.failed), "video")
        )
