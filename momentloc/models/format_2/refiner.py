"""The network with which an adapted run corrects zero-shot's chances for the spans around a peak.

It is the boundary network of the `span` model, with one more input: how well the sentence fits each step.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from momentloc.models.format_2.boundaries import Format2Curve, Format2Rules
from momentloc.models.pooling import span_means
from momentloc.models.scorer import Encoded
from momentloc.models.span_network import CHANGE_CHANNELS, Boundaries, changes
from momentloc.models.tensors import pad_words

STEPS = 32  # the network sees the window around a peak in this many steps
HIDDEN = 32
LAYERS = 3
DROPOUT = 0.15
TRUST = 0.5  # scales the logits when answering, because the network is overconfident on labels that it has not seen


class PeakWindow(NamedTuple):
    """The surroundings of a peak, as the network sees them. A cell is one of the spans that the network scores."""

    channels: Tensor  # [STEPS, CHANGE_CHANNELS + 1]: how the picture changes, and how well the sentence fits
    extent: Tensor  # [2]: whether the window is a whole video, and the log of its length over the usual one
    cells: np.ndarray  # [C]: the cell that is nearest to each of zero-shot's spans


class Refiner(nn.Module):
    """Gives a logit to every span of whole steps in a window of `window_seconds` around a peak."""

    window_seconds: Tensor

    def __init__(self, word_dim: int) -> None:
        super().__init__()
        spans = torch.triu_indices(STEPS + 1, STEPS + 1, offset=1).T  # [cells, 2]
        starts, ends = spans.numpy().T
        self.cell_of = np.zeros((STEPS + 1, STEPS + 1), int)  # indexed by a start and an end
        self.cell_of[starts, ends] = np.arange(len(spans))

        self.boundaries = Boundaries(
            word_dim, spans, hidden=HIDDEN, layers=LAYERS, dropout=DROPOUT, channels=CHANGE_CHANNELS + 1
        )
        self.register_buffer("window_seconds", torch.tensor(0.0))

    def curve(self, video: Encoded, query: np.ndarray, rules: Format2Rules, words: np.ndarray) -> Format2Curve:
        """Return zero-shot's curve, with its chances corrected by this network."""
        return _RefinedCurve(video, query, rules, refiner=self, words=words)

    def window(self, curve: Format2Curve, peak: int, spans: np.ndarray) -> PeakWindow:
        """Cut out the window around a peak. The peak and the `[C, 2]` spans are in the curve's steps."""
        video_length = len(curve.fit)
        usual_length = max(round(float(self.window_seconds) / curve.step_seconds), 1)
        length = min(usual_length, video_length)
        first = min(max(peak - length // 2, 0), video_length - length)

        is_whole_video = length == video_length
        extent = torch.tensor([is_whole_video, np.log(length / usual_length)], dtype=torch.float32)

        starts, ends = ((spans - first) * STEPS / length).round().astype(int).T  # in the network's steps
        starts = starts.clip(0, STEPS - 1)
        ends = ends.clip(starts + 1, STEPS)

        channels = _channels(curve, slice(first, first + length))
        return PeakWindow(channels, extent, self.cell_of[starts, ends])

    def forward(self, windows: list[PeakWindow], words: list[np.ndarray]) -> Tensor:
        """Return `[B, cells]` logits for B pairs of a window and a sentence."""
        unit_words = [nn.functional.normalize(torch.as_tensor(sentence), dim=1) for sentence in words]
        query = pad_words(unit_words)
        summary = self.boundaries.summarise(query["words"], query["word_counts"])
        channels = torch.stack([window.channels for window in windows])
        extent = torch.stack([window.extent for window in windows])
        return self.boundaries(channels, extent, summary)


def _channels(curve: Format2Curve, window: slice) -> Tensor:
    """Resample a part of the curve to the network's steps, and return `PeakWindow.channels`."""
    tensors = curve.video.tensors
    unit_rows = tensors["rows"][tensors["row_of_step"][window]]
    rows = unit_rows * np.sqrt(unit_rows.shape[1])  # `changes` expects each channel to be of about unit size
    rows_and_fit = np.column_stack([rows, curve.standard_fit[window]]).astype(np.float32)

    each_step = np.arange(STEPS)[:, None] + np.array([0, 1])  # [STEPS, 2]
    means = span_means(torch.from_numpy(rows_and_fit), STEPS, each_step)  # [STEPS, D + 1]
    change = changes(means[None, :, :-1])[0]
    fit = means[:, -1:]
    return torch.cat([change, fit], 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class _RefinedCurve(Format2Curve):
    refiner: Refiner
    words: np.ndarray

    @torch.inference_mode()
    def spans_around(self, peak: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spans, chances = super().spans_around(peak, free)
        window = self.refiner.window(self, peak, spans)
        logits = self.refiner([window], [self.words])[0].double()
        cell_chances = (TRUST * logits).softmax(0).numpy()
        chances = chances * cell_chances[window.cells]
        return spans, chances / chances.sum()
