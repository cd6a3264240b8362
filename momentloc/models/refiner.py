"""`span`'s boundary network, on top of the image-text match: it corrects zero-shot's chances around a peak."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from momentloc.models import base
from momentloc.models.scorer import Encoded
from momentloc.models.span_network import CHANGE_CHANNELS, Boundaries, changes
from momentloc.models.zero_shot import Curve, Rules

STEPS = 32
HIDDEN, LAYERS, DROPOUT = 32, 3, 0.15
TRUST = 0.5  # the network is surer of its labels than it should be of others


class PeakWindow(NamedTuple):
    """The surroundings of a peak, as the network sees them."""

    channels: Tensor  # [STEPS, CHANGE_CHANNELS + 1]: how the picture changes, and how well the sentence fits
    extent: Tensor  # [2]: whether it is a whole video, and its length against the usual one
    cells: np.ndarray  # [C]: the network's span that is nearest to each of zero-shot's


class Refiner(nn.Module):
    window_seconds: Tensor

    def __init__(self, word_dim: int, window_seconds: float = 0) -> None:
        super().__init__()
        spans = torch.triu_indices(STEPS + 1, STEPS + 1, 1)
        self.cell_of = np.zeros((STEPS + 1, STEPS + 1), int)
        self.cell_of[*spans.numpy()] = np.arange(spans.shape[1])
        self.boundaries = Boundaries(word_dim, spans.T, HIDDEN, LAYERS, DROPOUT, CHANGE_CHANNELS + 1)
        for parameter in (*self.boundaries.heads.parameters(), *self.boundaries.length_prior.parameters()):
            nn.init.zeros_(parameter)  # so that it starts as zero-shot
        self.register_buffer("window_seconds", torch.tensor(window_seconds))

    def curve(self, video: Encoded, query: np.ndarray, rules: Rules, words: np.ndarray) -> Curve:
        return _RefinedCurve(video, query, rules, refiner=self, words=words)

    def window(self, curve: Curve, peak: int, spans: np.ndarray) -> PeakWindow:
        total, wanted = len(curve.fit), max(round(float(self.window_seconds) / curve.step_seconds), 1)
        length = min(wanted, total)
        first = min(max(peak - length // 2, 0), total - length)
        steps, tensors = slice(first, first + length), curve.video.tensors
        rows = tensors["rows"][tensors["row_of_step"][steps]]
        both = np.column_stack([rows * np.sqrt(rows.shape[1]), curve.standard_fit[steps]]).astype(np.float32)
        means = base.span_means(torch.from_numpy(both), STEPS, np.arange(STEPS)[:, None] + np.array([0, 1]))
        starts, ends = ((spans - first) * STEPS / length).round().astype(int).T
        starts = starts.clip(0, STEPS - 1)
        return PeakWindow(
            torch.cat([changes(means[None, :, :-1])[0], means[:, -1:]], 1),
            torch.tensor([length == total, np.log(length / wanted)], dtype=torch.float32),
            self.cell_of[starts, ends.clip(starts + 1, STEPS)],
        )

    def forward(self, windows: list[PeakWindow], words: list[np.ndarray]) -> Tensor:
        """`[B, cells]` logits."""
        query = base.pad_words([nn.functional.normalize(torch.as_tensor(each), dim=1) for each in words])
        summary = self.boundaries.summarise(query["words"], query["word_counts"])
        channels, extent = torch.stack([w.channels for w in windows]), torch.stack([w.extent for w in windows])
        return self.boundaries(channels, extent, summary)


@dataclass(frozen=True, eq=False, kw_only=True)
class _RefinedCurve(Curve):
    refiner: Refiner
    words: np.ndarray

    @torch.inference_mode()
    def spans_around(self, peak: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spans, chances = super().spans_around(peak, free)
        window = self.refiner.window(self, peak, spans)
        logits = self.refiner([window], [self.words])[0].double()
        chances = chances * (TRUST * logits).softmax(0).numpy()[window.cells]
        return spans, chances / chances.sum()
