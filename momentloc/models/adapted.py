"""Zero-shot, corrected by a user's labels. Each label counts by how much its sentence resembles the one asked."""

from dataclasses import dataclass, replace

import numpy as np

from momentloc.models.boundaries import Cues, Rules
from momentloc.models.zero_shot import Probe, ZeroShot
from momentloc.moments import unit

NAME = "adapted"

# These are cosines between the meanings of two sentences.
FAMILIAR = 0.3  # a sentence that is less like every label than this keeps zero-shot's boundaries
RELATED = 0.5  # a label begins to say what a sentence looks like
SAME = 0.999

REJECTED_WEIGHT = 0.5  # a rejected hit has much in common with what was meant, so it pushes less than another pulls
LENGTH_DOUBT_LABELS = 3  # with this many labels, a sentence's length goes half way from the usual one to theirs


def meaning(query_vector: np.ndarray, sentence_axis: np.ndarray) -> np.ndarray:
    """`[D]`: what sets zero-shot's vector apart from others, whether it comes from one word or a sentence."""
    axis = unit(sentence_axis)
    return unit(query_vector - (query_vector @ axis) * axis)


def relatedness(likeness: np.ndarray) -> np.ndarray:
    """How much a label counts for a sentence, from 0 to 1, by the cosine of their meanings."""
    return ((likeness - RELATED) / (1 - RELATED)).clip(0, 1) ** 2


@dataclass(frozen=True)
class Finding:
    """Which footage the sentences of L labels mean."""

    meanings: np.ndarray  # [L, D]
    looks: np.ndarray  # [L, D]: each label's mean frame less the library's, whitened
    is_accepted: np.ndarray  # [L]
    mean_frame: np.ndarray  # [D], of the library
    covariance: np.ndarray  # [D, D], of its frames
    doubt_labels: np.ndarray  # []: with this many labels, they count as much as the sentence

    def corrected(self, probe: Probe, label_weights: np.ndarray) -> Probe:
        """Mix the sentence's vector with the labels' look, so that its scores keep their mean and their spread."""
        accepted = np.where(self.is_accepted, label_weights, 0)  # [L]
        rejected = np.where(self.is_accepted, 0, label_weights)  # [L]
        label_count = accepted.sum() + REJECTED_WEIGHT * rejected.sum()
        if not label_count:
            return probe
        pulls = accepted / (accepted.sum() + self.doubt_labels)
        pushes = REJECTED_WEIGHT * rejected / (rejected.sum() + self.doubt_labels)
        teachers = np.flatnonzero(label_weights)
        look = (pulls - pushes)[teachers].astype(np.float32) @ self.looks[teachers]  # [D]

        trust = float(label_count / (label_count + self.doubt_labels))
        spread = self._spread(probe.vector)
        mixed = (1 - trust) * probe.vector / spread + trust * look / self._spread(look)
        vector = mixed * (spread / self._spread(mixed))
        return replace(probe, vector=vector, offset=float((probe.vector - vector) @ self.mean_frame))

    def _spread(self, vector: np.ndarray) -> float:
        """The standard deviation of a vector's scores over the library."""
        return max(float(vector @ self.covariance @ vector), 1e-18) ** 0.5


@dataclass(frozen=True)
class Thresholds:
    """The score from which a hit is a match, for each of S sentences."""

    meanings: np.ndarray  # [S, D]
    even_scores: np.ndarray  # [S]

    def even_score(self, asked: np.ndarray) -> float | None:
        likeness = self.meanings @ asked
        return float(self.even_scores[likeness.argmax()]) if likeness.max() > SAME else None


@dataclass(frozen=True)
class Shapes:
    """How the moments of A accepted labels lie around their peaks."""

    meanings: np.ndarray  # [A, D]
    log_length_ratios: np.ndarray  # [A]: of each label's length to zero-shot's usual one
    weights: np.ndarray  # [cues]
    padding_seconds: np.ndarray  # [2]: the lead and the tail

    def rules(self, likeness: np.ndarray) -> Rules:
        """The rules for a sentence, from its `[A]` likeness to the labels."""
        if likeness.max() < FAMILIAR:
            return Rules()
        lead_seconds, tail_seconds = self.padding_seconds.tolist()
        return Rules(Cues(*self.weights.tolist()), self.length_ratio(likeness), lead_seconds, tail_seconds)

    def length_ratio(self, likeness: np.ndarray) -> float:
        ratios = self.log_length_ratios
        overall = ratios.sum() / (len(ratios) + LENGTH_DOUBT_LABELS)
        label_weights = relatedness(likeness)
        own = label_weights @ (ratios - overall) / (label_weights.sum() + LENGTH_DOUBT_LABELS)
        return float(np.exp(overall + own))


@dataclass(frozen=True)
class Lessons:
    """The parts that helped. Each of the others is None."""

    finding: Finding | None = None
    thresholds: Thresholds | None = None
    shapes: Shapes | None = None


class Adapted(ZeroShot):
    background: np.ndarray

    def __init__(self, background: np.ndarray, sentence_axis: np.ndarray, lessons: Lessons) -> None:
        super().__init__(background)
        self.sentence_axis = sentence_axis
        self.lessons = lessons

    def as_query(self, vectors: np.ndarray) -> Probe:
        probe = super().as_query(vectors)
        asked = meaning(probe.vector, self.sentence_axis)
        if finding := self.lessons.finding:
            probe = finding.corrected(probe, relatedness(finding.meanings @ asked))
        if thresholds := self.lessons.thresholds:
            probe = replace(probe, even_score=thresholds.even_score(asked))
        if shapes := self.lessons.shapes:
            probe = replace(probe, rules=shapes.rules(shapes.meanings @ asked))
        return probe
