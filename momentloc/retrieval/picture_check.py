"""The last step of a combined search: keep the parts of some places whose pictures show what is wanted, and no more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from momentloc.moments import Moment
from momentloc.results import LIKELY
from momentloc.retrieval.search import Search
from momentloc.scoring.gauge import Gauge
from momentloc.store.records import PICTURES, SPEECH
from momentloc.tracks.base import Selection

MOST_UNWANTED_SHARE = 0.5  # of a spoken line, which cannot be trimmed


@dataclass(frozen=True)
class Proposal:
    hit: Moment
    needs_sentence: bool  # whether the sentence has yet to be found in its pictures


@dataclass(frozen=True)
class Steps:
    """The pictures of one place."""

    edges_seconds: np.ndarray  # [steps + 1]
    scores: np.ndarray  # [steps]: the sentence's
    is_allowed: np.ndarray  # [steps]: false where something unwanted is seen


class PictureCheck:
    def __init__(self, search: Search, videos: Selection, sentence: str, without: Sequence[str]) -> None:
        self._search = search
        self._videos = videos
        self._sentence = sentence
        self._without = without

    def apply(self, places: Sequence[Proposal], min_confidence: float) -> list[Moment]:
        """A place where the sentence is not found stays, with that low confidence."""
        hits = []
        measured: list[tuple[Proposal, Steps]] = []
        for place in sorted(places, key=lambda place: place.hit.video):  # so that each video is read once
            has_pictures = self._search.store.entry(place.hit.video).rows.row_count > 0
            if not has_pictures and place.needs_sentence:
                hits.append(replace(place.hit, confidence=0.0))
            elif has_pictures and (place.needs_sentence or self._without):
                measured.append((place, self._measure(place)))
            else:
                hits.append(place.hit)

        best_score = max((steps.scores[steps.is_allowed].max(initial=-np.inf) for _, steps in measured), default=0)
        for place, steps in measured:
            chances = np.full(len(steps.scores), place.hit.confidence)
            # What is left of a hit in the pictures need not be the part that showed the sentence.
            is_cut_picture = place.hit.track == PICTURES and not steps.is_allowed.all()
            if place.needs_sentence or is_cut_picture:
                chances = np.minimum(chances, self._wanted.chances(steps.scores, best_score))
            hits += parts_that_hold(place.hit, steps, chances, min_confidence)
        return hits

    def _measure(self, place: Proposal) -> Steps:
        hit = place.hit
        is_scored = place.needs_sentence or hit.track == PICTURES
        any_gauge = self._wanted if is_scored else self._unwanted[0]
        chosen, edges_seconds = any_gauge.steps_of(hit)
        scores = self._wanted.scores(hit.video)[chosen] if is_scored else np.full(len(chosen), -np.inf)
        is_allowed = np.ones(len(chosen), bool)
        for gauge in self._unwanted:
            is_allowed &= gauge.chances(gauge.scores(hit.video)[chosen]) < LIKELY
        return Steps(edges_seconds, scores, is_allowed)

    @cached_property
    def _wanted(self) -> Gauge:
        return self._search.gauge(self._sentence, self._videos)

    @cached_property
    def _unwanted(self) -> list[Gauge]:
        return [self._search.gauge(sentence, self._videos) for sentence in self._without]


def parts_that_hold(hit: Moment, steps: Steps, chances: np.ndarray, min_confidence: float) -> list[Moment]:
    """Each run of allowed steps that are likely enough; or if none is, each run of allowed steps."""
    if hit.track == SPEECH:
        if np.mean(~steps.is_allowed) >= MOST_UNWANTED_SHARE:
            return []
        return [replace(hit, confidence=float(chances[steps.is_allowed].max()))]

    holds = steps.is_allowed & (chances >= min_confidence)
    kept = holds if holds.any() else steps.is_allowed
    run_edges = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
    return [
        replace(
            hit,
            start=float(steps.edges_seconds[first]),
            end=float(steps.edges_seconds[end]),
            confidence=float(chances[first:end].max()),
        )
        for first, end in run_edges
    ]
