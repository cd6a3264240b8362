"""Whether a part of what was learnt helps on held-out videos, and whether the labels are better than chance."""

from dataclasses import dataclass

import numpy as np

INTERVAL = 0.8  # A gain is clear if this confidence interval is above zero, which is a one-sided test at 10%.
SURE_DEVIATIONS = 2.33  # Chance passes this in 1% of cases.
RANK_VARIANCE = 1 / 12  # of a share that is uniform from 0 to 1

# With fewer labels or videos than these, no gain can be judged.
LEAST_LABELS = 5
LEAST_VIDEOS = 3


@dataclass(frozen=True)
class Gain:
    """A score in percent, without and with one part. Each label is answered by a scorer that never saw its video."""

    before: float
    after: float
    interval: tuple[float, float]  # of the gain
    labels: int  # how many it was judged on
    helps: bool
    labels_fit: bool  # if they are mixed up, every answer is a guess, and better guessing would pass for a gain

    @classmethod
    def of(cls, before: np.ndarray, after: np.ndarray, video_numbers: np.ndarray, labels_fit: bool) -> "Gain":
        """From each label's two scores, which run from 0 to 1."""
        least_gain, most_gain = _interval(100 * (after - before), video_numbers)
        return cls(
            before=round(100 * float(before.mean()), 2),
            after=round(100 * float(after.mean()), 2),
            interval=(least_gain, most_gain),
            labels=len(before),
            helps=least_gain > 0,
            labels_fit=labels_fit,
        )

    @property
    def is_clear(self) -> bool:
        return self.helps and self.labels_fit


def are_enough(video_numbers: np.ndarray) -> bool:
    """Whether a gain can be judged on the labels that lie in these videos."""
    return len(video_numbers) >= LEAST_LABELS and len(np.unique(video_numbers)) >= LEAST_VIDEOS


def share_beaten(score: float, rivals: np.ndarray) -> float:
    """The share of the rivals' scores that are lower, where a tie counts as half. With no rival it is NaN."""
    if not len(rivals):
        return np.nan
    differences = np.round(score - rivals, 6)
    return float(1 + np.sign(differences).mean()) / 2


def beat_chance(shares: np.ndarray, common_rivals: float = np.inf) -> bool:
    """Whether labels beat more than half of their rivals. If they all meet the same few, those count as a sample."""
    shares = shares[~np.isnan(shares)]
    if not len(shares):
        return False
    standard_error = np.sqrt(RANK_VARIANCE * (1 / len(shares) + 1 / common_rivals))
    return bool(shares.mean() - 0.5 > SURE_DEVIATIONS * standard_error)


def _interval(gains: np.ndarray, video_numbers: np.ndarray) -> tuple[float, float]:
    """Return Student's t interval of the mean gain, clustered by video. A bootstrap is too narrow on few videos."""
    from scipy.special import stdtrit

    mean_gain = gains.mean()
    _, video_of_label = np.unique(video_numbers, return_inverse=True)
    residuals = np.bincount(video_of_label, weights=gains - mean_gain)  # [videos]
    video_count = len(residuals)
    standard_error = np.sqrt(video_count / (video_count - 1) * (residuals**2).sum()) / len(gains)
    margin = stdtrit(video_count - 1, (1 + INTERVAL) / 2) * standard_error
    return round(float(mean_gain - margin), 2), round(float(mean_gain + margin), 2)
