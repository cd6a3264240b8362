"""Whether adapting helps: each label is answered by a scorer that learnt from the other videos."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.labels.adaptation import lessons
from momentloc.labels.adaptation.lessons import ZERO_SHOT_CELL, Case
from momentloc.models.adapted import Adapted
from momentloc.moments import unit

log = logging.getLogger(__name__)

LEAST_LABELS, LEAST_VIDEOS = 5, 3
NETWORK_LABELS = 200
FOLDS, NETWORK_FOLDS = 10, 5
INTERVAL = 0.8  # a gain is clear if this interval is above zero: nine to one that it is real
CHANCE_OF_FIT, SHUFFLES = 0.01, 2000


@dataclass(frozen=True)
class Verdict:
    """The scores are mIoU, in percent."""

    before: float
    after: float
    interval: tuple[float, float]  # of the gain
    sentences_fit: bool  # their own moments, better than each other's
    with_network: bool

    @property
    def is_clear(self) -> bool:
        return self.sentences_fit and self.interval[0] > 0


def fit(accepted: Sequence[Case], rejected: Sequence[Case], with_network: bool) -> Adapted:
    scorer = Adapted(accepted[0].background, lessons.learn(accepted, rejected))
    if with_network:
        from momentloc.labels.adaptation import boundary_fit

        scorer.refiner = boundary_fit.fit(accepted, [scorer.as_query(case.words).rules for case in accepted])
    return scorer


def judge(accepted: Sequence[Case], rejected: Sequence[Case]) -> Verdict:
    log.info("Trying lengths and boundaries on each label")
    before = np.array([case.ious()[ZERO_SHOT_CELL] for case in accepted])
    groups = np.unique([case.group for case in accepted], return_inverse=True)[1]
    can_train = len(accepted) >= NETWORK_LABELS
    folds = groups % (NETWORK_FOLDS if can_train else FOLDS)
    after, queries = np.zeros((1 + can_train, len(accepted))), np.zeros((len(accepted), len(accepted[0].meaning)))
    for fold in range(folds.max() + 1):
        log.info("Checking on held-out videos, part %d of %d", fold + 1, folds.max() + 1)
        held_out = {accepted[n].group for n in np.flatnonzero(folds == fold).tolist()}
        right, wrong = ([case for case in cases if case.group not in held_out] for cases in (accepted, rejected))
        scorer = fit(right, wrong, with_network=can_train)
        scorers = [Adapted(scorer.background, scorer.lessons), scorer][: len(after)]
        for n in np.flatnonzero(folds == fold).tolist():
            case, query = accepted[n], scorer.as_query(accepted[n].words)
            after[:, n] = [case.iou_of(each.predict([case.video], [query], 1)[0][0, :2]) for each in scorers]
            queries[n] = query.vector
    best = int(after.mean(1).argmax())
    return Verdict(
        round(100 * float(before.mean()), 2),
        round(100 * float(after[best].mean()), 2),
        _interval(100 * (after[best] - before), groups),
        _sentences_fit(queries, unit(np.array([case.look for case in accepted]))),
        with_network=bool(best),
    )


def _interval(gains: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Student's, with videos as the units: a bootstrap is too narrow on a handful."""
    from scipy.special import stdtrit

    residuals = np.bincount(groups, gains - gains.mean())
    count = len(residuals)
    error = np.sqrt(count / (count - 1) * (residuals**2).sum()) / len(gains)
    reach = stdtrit(count - 1, (1 + INTERVAL) / 2) * error
    return round(float(gains.mean() - reach), 2), round(float(gains.mean() + reach), 2)


def _sentences_fit(queries: np.ndarray, looks: np.ndarray) -> bool:
    """A permutation test. On mixed-up labels every answer is a guess, and long guesses would pass for a gain."""
    fits, rng = queries @ looks.T, np.random.default_rng(0)
    own = np.arange(len(fits))
    shuffled = np.array([fits[own, rng.permutation(own)].sum() for _ in range(SHUFFLES)])
    return bool((shuffled >= fits.trace() - 1e-9).mean() < CHANCE_OF_FIT)
