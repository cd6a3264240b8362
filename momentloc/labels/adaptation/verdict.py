"""Judges by cross-validation whether adapting helps. Each label is answered by a scorer that never saw its video."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.labels.adaptation import lessons
from momentloc.labels.adaptation.lessons import ZERO_SHOT_CELL, Case
from momentloc.models.adapted import Adapted, AdaptedQuery
from momentloc.moments import unit

log = logging.getLogger(__name__)

# With fewer labels or videos than these, no gain can be judged.
LEAST_LABELS = 5
LEAST_VIDEOS = 3
NETWORK_LABELS = 200  # From this many labels, the boundary network is tried too.
FOLDS = 10
NETWORK_FOLDS = 5  # There are fewer folds when each one trains the network.
INTERVAL = 0.8  # A gain is clear if this confidence interval is above zero, which is a one-sided test at 10%.
FIT_SIGNIFICANCE = 0.01  # The p-value below which the sentences are taken to fit their own moments.
FIT_SHUFFLES = 2000  # The draws of that permutation test.


@dataclass(frozen=True)
class Verdict:
    """What cross-validation found. The scores are mIoU, in percent."""

    before: float
    after: float
    interval: tuple[float, float]  # Of the gain.
    sentences_fit: bool  # Whether the sentences fit their own moments better than each other's.
    with_network: bool  # Whether the boundary network gave the better score.

    @property
    def is_clear(self) -> bool:
        least_gain, _ = self.interval
        return self.sentences_fit and least_gain > 0


@dataclass(frozen=True)
class _HeldOut:
    """The results for each label, from the scorers that did not see its video."""

    plain_ious: np.ndarray  # [labels], without the boundary network
    network_ious: np.ndarray | None  # [labels], or None if there are too few labels to train it
    query_vectors: np.ndarray  # [labels, D]


def fit(accepted: Sequence[Case], rejected: Sequence[Case], with_network: bool) -> Adapted:
    """Return a scorer that has learnt from all these labels."""
    scorer = Adapted(accepted[0].background, lessons.learn(accepted, rejected))
    if with_network:
        from momentloc.labels.adaptation import boundary_fit  # This imports torch.

        rules = [scorer.as_query(case.words).rules for case in accepted]
        scorer.refiner = boundary_fit.fit(accepted, rules)
    return scorer


def judge(accepted: Sequence[Case], rejected: Sequence[Case]) -> Verdict:
    """Compare zero-shot with the better adapted scorer, with or without the network, on held-out videos."""
    log.info("Trying lengths and boundaries on each label")
    before = np.array([case.ious()[ZERO_SHOT_CELL] for case in accepted])
    _, video_of_label = np.unique([case.group for case in accepted], return_inverse=True)
    held_out = _cross_validate(accepted, rejected, video_of_label)
    after = held_out.plain_ious
    with_network = False
    if held_out.network_ious is not None and held_out.network_ious.mean() > after.mean():
        after = held_out.network_ious
        with_network = True
    looks = unit(np.array([case.look for case in accepted]))
    return Verdict(
        before=round(100 * float(before.mean()), 2),
        after=round(100 * float(after.mean()), 2),
        interval=_interval(100 * (after - before), video_of_label),
        sentences_fit=_sentences_fit(held_out.query_vectors, looks),
        with_network=with_network,
    )


def _cross_validate(accepted: Sequence[Case], rejected: Sequence[Case], video_of_label: np.ndarray) -> _HeldOut:
    with_network = len(accepted) >= NETWORK_LABELS
    fold_of_label = video_of_label % (NETWORK_FOLDS if with_network else FOLDS)
    fold_count = fold_of_label.max() + 1
    plain_ious = np.zeros(len(accepted))
    network_ious = np.zeros(len(accepted)) if with_network else None
    query_vectors = np.zeros((len(accepted), len(accepted[0].meaning)))
    for fold in range(fold_count):
        log.info("Checking on held-out videos, part %d of %d", fold + 1, fold_count)
        members = np.flatnonzero(fold_of_label == fold).tolist()
        held_out_videos = {accepted[index].group for index in members}
        other_accepted = [case for case in accepted if case.group not in held_out_videos]
        other_rejected = [case for case in rejected if case.group not in held_out_videos]
        scorer = fit(other_accepted, other_rejected, with_network)
        plain_scorer = Adapted(scorer.background, scorer.lessons)
        for index in members:
            case = accepted[index]
            query = scorer.as_query(case.words)
            query_vectors[index] = query.vector
            plain_ious[index] = _best_answer_iou(plain_scorer, case, query)
            if network_ious is not None:
                network_ious[index] = _best_answer_iou(scorer, case, query)
    return _HeldOut(plain_ious, network_ious, query_vectors)


def _best_answer_iou(scorer: Adapted, case: Case, query: AdaptedQuery) -> float:
    [rows] = scorer.predict([case.video], [query], 1)
    return case.iou_of(rows[0, :2])


def _interval(gains: np.ndarray, video_of_label: np.ndarray) -> tuple[float, float]:
    """Return Student's t interval of the mean gain, clustered by video. A bootstrap is too narrow on few videos."""
    from scipy.special import stdtrit

    mean_gain = gains.mean()
    residuals = np.bincount(video_of_label, weights=gains - mean_gain)  # [videos]
    video_count = len(residuals)
    standard_error = np.sqrt(video_count / (video_count - 1) * (residuals**2).sum()) / len(gains)
    margin = stdtrit(video_count - 1, (1 + INTERVAL) / 2) * standard_error
    return round(float(mean_gain - margin), 2), round(float(mean_gain + margin), 2)


def _sentences_fit(query_vectors: np.ndarray, looks: np.ndarray) -> bool:
    """Test by permutation whether the sentences match their own moments better than each other's.

    If the labels are mixed up, every answer is a guess, and learning to guess longer spans would pass for a gain.
    """
    matches = query_vectors @ looks.T  # [labels, labels]
    labels = np.arange(len(matches))
    rng = np.random.default_rng(0)
    shuffled_totals = np.array([matches[labels, rng.permutation(labels)].sum() for _ in range(FIT_SHUFFLES)])
    p_value = np.count_nonzero(shuffled_totals >= matches.trace() - 1e-9) / FIT_SHUFFLES
    return bool(p_value < FIT_SIGNIFICANCE)
