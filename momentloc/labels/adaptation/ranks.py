"""How high each accepted label's moment ranks among its rivals, when its sentence is asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from momentloc.labels.adaptation.cases import Case, Labelling
from momentloc.labels.adaptation.gains import beat_chance, share_beaten
from momentloc.models import steps
from momentloc.models.adapted import RELATED, SAME
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import Probe

MOST_WINDOWS = 3000
LEAST_REJECTED = 3  # hits of a sentence, for them to count as rivals


@dataclass(frozen=True)
class Ranks:
    """For each of A accepted labels, the share of each kind of rival that it beats. It is NaN where there is none."""

    in_own_video: np.ndarray  # [A]: the other windows of its length
    in_library: np.ndarray  # [A]: windows of the videos that have no accepted label of a related sentence
    over_rejected: np.ndarray  # [A]: the rejected hits of its sentence
    over_unrelated: np.ndarray  # [A]: the moments of unrelated sentences in other videos
    rejected_count: int

    @property
    def overall(self) -> np.ndarray:
        """`[A]`: over the rejected hits if there are some, and otherwise over other footage.

        Where a user has judged hits, zero-shot chose them, so it beats other footage by construction.
        """
        over_footage = np.ma.masked_invalid([self.in_own_video, self.in_library]).mean(0).filled(np.nan)
        return np.where(np.isnan(self.over_rejected), over_footage, self.over_rejected)

    @property
    def accepted_beat_rejected(self) -> bool:
        return bool(self.rejected_count) and beat_chance(self.over_rejected, self.rejected_count)

    @property
    def sentences_fit(self) -> bool:
        """Whether the moments belong with their sentences. Mixed-up labels could beat all but the hardest rivals."""
        if self.accepted_beat_rejected:
            return True
        if _is_mostly_known(self.over_unrelated):
            return beat_chance(self.over_unrelated)
        return not _is_mostly_known(self.over_rejected) and beat_chance(self.overall)

    @property
    def times_fit(self) -> bool:
        return beat_chance(self.in_own_video)


class Ranker:
    def __init__(self, labelling: Labelling) -> None:
        self._labelling = labelling
        self._mean_frames = np.array([case.mean_frame for case in labelling.cases])  # [L, D]

    def ranks(self, probes: Sequence[Probe]) -> Ranks:
        """`probes` has each label's sentence, as a scorer that has not seen the label's video asks it."""
        labelling = self._labelling
        is_accepted = labelling.is_accepted
        vectors = np.array([probe.vector for probe in probes])  # [L, D]
        own_scores = np.vecdot(self._mean_frames, vectors)  # [L]
        levelled_scores = own_scores + [probe.offset for probe in probes]  # comparable between the labels
        windows, window_videos = self._windows

        rows = []
        for label in np.flatnonzero(is_accepted).tolist():
            likeness = labelling.likeness[label]
            is_related = is_accepted & (likeness > RELATED)
            is_unlabelled = ~np.isin(window_videos, labelling.video_numbers[is_related])
            is_elsewhere = labelling.video_numbers != labelling.video_numbers[label]
            is_unrelated = is_accepted & ~is_related & is_elsewhere
            rejected_scores = levelled_scores[~is_accepted & (likeness > SAME)]
            vector = vectors[label]
            shares = (
                _share_in_own_video(labelling.cases[label], probes[label]),
                share_beaten(own_scores[label], (windows @ vector)[is_unlabelled]),
                share_beaten(levelled_scores[label], rejected_scores)
                if len(rejected_scores) >= LEAST_REJECTED
                else np.nan,
                share_beaten(own_scores[label], (self._mean_frames @ vector)[is_unrelated]),
            )
            rows.append(shares)
        in_own_video, in_library, over_rejected, over_unrelated = np.array(rows).T
        return Ranks(in_own_video, in_library, over_rejected, over_unrelated, int((~is_accepted).sum()))

    @cached_property
    def _windows(self) -> tuple[np.ndarray, np.ndarray]:
        """The `[W, D]` mean frames of windows of the sample, and their `[W]` video numbers, or -1 if unlabelled."""
        labelling = self._labelling
        length = int(np.median([np.count_nonzero(case.inside) for case in labelling.cases]))
        contents = [case.content for case in labelling.cases]
        number_of = dict(zip(contents, labelling.video_numbers.tolist(), strict=True))
        means = []
        video_numbers = []
        for content, video in labelling.sample.items():
            own_means = _window_means(video, length)
            means += own_means
            video_numbers += [number_of.get(content, -1)] * len(own_means)
        stride = len(means) // MOST_WINDOWS + 1
        return np.array(means[::stride]), np.array(video_numbers[::stride])


def _window_means(video: Encoded, length_steps: int) -> list[np.ndarray]:
    row_of_step = video.tensors["row_of_step"]
    windows = np.array_split(row_of_step, max(len(row_of_step) // length_steps, 1))
    return [video.tensors["rows"][window].mean(0) for window in windows]


def _share_in_own_video(case: Case, probe: Probe) -> float:
    fit = probe.curve(case.video).fit
    length = np.count_nonzero(case.inside)
    if length == len(fit):
        return np.nan
    firsts = np.arange(len(fit) - length + 1)
    return share_beaten(fit[case.inside].mean(), steps.span_means(fit, firsts, firsts + length))


def _is_mostly_known(shares: np.ndarray) -> bool:
    return bool(np.isnan(shares).mean() < 0.5)
