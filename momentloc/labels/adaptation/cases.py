"""Chooses the labels that `adapt` learns from, and encodes their videos and sentences."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from momentloc.datasets import Query
from momentloc.encoders.phrase_bank import PhraseBank
from momentloc.errors import require
from momentloc.kinds import VIDEO
from momentloc.models import adapted
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import Probe, ZeroShot, encode_rows
from momentloc.progress import counted
from momentloc.scoring import confidence
from momentloc.scoring.examples import Vocabulary
from momentloc.store.reader import Store
from momentloc.store.records import Entry

log = logging.getLogger(__name__)
MAX_LABELS = 5000  # The cost of judging grows with the square of their number.


@dataclass(frozen=True, eq=False)
class Case:
    """One label."""

    content: str  # of its video, so that copies of a video are held out together
    video: Encoded
    words: np.ndarray  # [words + 1, D]
    truth: np.ndarray  # [moments, 2], in seconds
    is_accepted: bool = True

    @cached_property
    def inside(self) -> np.ndarray:
        """A `[steps]` mask of the steps that the label covers. Each of its moments covers at least one."""
        step_count = len(self.video.tensors["seen"])
        firsts, ends = (self.truth / float(self.video.tensors["step_seconds"]) + 0.5).astype(int).T
        firsts = firsts.clip(max=step_count - 1)
        ends = np.maximum(ends, firsts + 1)
        steps = np.arange(step_count)[:, None]
        return ((firsts <= steps) & (steps < ends)).any(1)

    @cached_property
    def mean_frame(self) -> np.ndarray:
        """`[D]`, inside the label."""
        return self.video.tensors["rows"][self.video.tensors["row_of_step"][self.inside]].mean(0)


@dataclass(frozen=True, eq=False)
class Labelling:
    """L labels, accepted and rejected, and a sample of the library that they belong to."""

    cases: Sequence[Case]
    sample: dict[str, Encoded]  # by content
    bank: PhraseBank

    @cached_property
    def probes(self) -> list[Probe]:
        """Each label's sentence, as zero-shot asks it."""
        zero_shot = ZeroShot(self.bank.background)
        return [zero_shot.as_query(case.words) for case in self.cases]

    @cached_property
    def meanings(self) -> np.ndarray:
        """`[L, D]`."""
        return np.array([adapted.meaning(probe.vector, self.bank.sentence_axis) for probe in self.probes])

    @cached_property
    def likeness(self) -> np.ndarray:
        """`[L, L]`: the cosines between their meanings."""
        return self.meanings @ self.meanings.T

    @cached_property
    def is_accepted(self) -> np.ndarray:
        """`[L]`."""
        return np.array([case.is_accepted for case in self.cases])

    @cached_property
    def video_numbers(self) -> np.ndarray:
        """`[L]`: equal for labels on the same footage."""
        _, numbers = np.unique([case.content for case in self.cases], return_inverse=True)
        return numbers

    @cached_property
    def frames(self) -> np.ndarray:
        """`[rows, D]` unit vectors from the sample."""
        return np.concatenate([confidence.thinned(video.tensors["rows"]) for video in self.sample.values()])

    def teacher_weights(self, label: int) -> np.ndarray:
        """`[L]`: how much each label teaches about one label's sentence, while that label's video is held out."""
        is_elsewhere = self.video_numbers != self.video_numbers[label]
        return adapted.relatedness(self.likeness[label]) * is_elsewhere


def usable(queries: Sequence[Query], store: Store) -> list[Query]:
    """Return the labels that lie in a video of the store. Those marked `test` are left out, unless all of them are."""
    videos = {video for video, entry in store.videos.items() if entry.kind == VIDEO}
    in_store = [query for query in queries if query.video in videos]
    clipped = [query.within(store.videos[query.video].rows.duration) for query in in_store]
    found = [query for query in clipped if query.moments]
    if len(found) < len(queries):
        log.warning("Left out, with no video or outside it: %s", counted(len(queries) - len(found), "label"))
    kept = [query for query in found if query.split != "test"]
    if found and not kept:
        log.warning("Every label is marked test. Learning from them leaves none to evaluate on")
        kept = found
    elif len(kept) < len(found):
        log.info("Leaving out %s marked test", counted(len(found) - len(kept), "label"))
    require(len(kept) <= MAX_LABELS, f"`adapt` takes up to {MAX_LABELS:,} labels. Use `train --model span`.")
    return kept


def prepare(accepted: Sequence[Query], rejected: Sequence[Query], words: Vocabulary, bank: PhraseBank) -> Labelling:
    """Turn each label into a case. Labels on the same video share its encoding."""
    store = words.store

    @cache
    def encoded(video: str) -> Encoded:
        rows = store.videos[video].rows
        return encode_rows(store.timed_rows(rows), rows.duration)

    def case_of(query: Query) -> Case:
        content = store.videos[query.video].name.content
        return Case(content, encoded(query.video), words.words(query.sentence), np.array(query.moments))

    words.prepare(query.sentence for query in (*accepted, *rejected))
    cases = [case_of(query) for query in accepted]
    cases += [replace(case_of(query), is_accepted=False) for query in rejected]
    sampled: list[Entry] = confidence.sample(entry for entry in store.videos.values() if entry.kind == VIDEO)
    return Labelling(cases, {entry.name.content: encoded(entry.name.id) for entry in sampled}, bank)
