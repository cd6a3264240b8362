"""span: one softmax over the spans of a window, weighed by how well the footage fits the sentence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from momentloc import moments, settings
from momentloc.errors import require
from momentloc.models import base, scenes
from momentloc.models.base import Inputs, Model
from momentloc.models.scorer import Encoded, Example, Video
from momentloc.models.span_network import Boundaries, Match, changes, drop

STEPS_PER_TYPICAL_MOMENT = 8
MIN_STEPS, MAX_STEPS = 16, 128
EVERY_SPAN_UP_TO_STEPS = 32
WINDOW_OVERLAP = 0.6
WINDOWS_AT_ONCE = 128
WINDOW_TENSORS = ("keys", "change", "extent")
HIDDEN_POSITION_SHARE = 0.05  # of training queries, because a window of a long video has no position to go by
TARGET_SHARPNESS = 6  # a span's target is its IoU to this power
OTHER_VIDEOS_WEIGHT = 4
HIT_SOFTNESS = 0.1  # in IoU
SHORTEST_SCENE_WINDOWS = 0.4


@dataclass(frozen=True)
class SpanConfig:
    hidden: int = 64
    layers: int = 4
    members: int = 4  # networks whose logits are averaged
    dropout: float = 0.15
    word_dropout: float = 0.2
    feature_dropout: float = 0.7
    match: bool = True
    changes: bool = True
    hit_iou: float = 0.65  # answers are ranked by their chance of passing this IoU
    steps: int = 0  # of a window. This and the next two: 0 to take them from the training data
    window_seconds: float = 0
    whole_seconds: float = 0  # a video up to this long is one window, stretched to fit
    nms: float = 0.5
    scenes: bool = False  # cut a long video at its breaks. Older runs lack it; new ones take `training_defaults`

    def __post_init__(self) -> None:
        settings.require_positive(self, "hidden", "layers", "members", "hit_iou", "nms")
        require(self.hit_iou <= 1, f"Setting hit_iou is an IoU, from 0 to 1, not {self.hit_iou:g}.")
        settings.require_positive(self, "window_seconds", "whole_seconds", or_zero=True)
        settings.require_share(self, "dropout", "word_dropout", "feature_dropout")
        require(
            not self.steps or MIN_STEPS <= self.steps <= MAX_STEPS,
            f"Setting steps must be from {MIN_STEPS} to {MAX_STEPS}, not {self.steps}.",
        )


class Span(Model):
    Config = SpanConfig
    training_defaults: ClassVar = {
        "lr": 2e-3, "batch": 32, "epochs": 10, "weight_decay": 0.05, "average": 0.99, "clip_norm": 5, "scenes": True,
    }  # fmt: skip
    presets: ClassVar = {"didemo": {"steps": 30}}  # falls on the chunks of both 25 s and 30 s videos
    has_fixed_candidates = False
    any_length = True
    comparable_scores = True
    config: SpanConfig
    hits: Tensor
    least_break: Tensor

    def __init__(self, config: SpanConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.spans = span_grid(config.steps)  # [C, 2] in steps
        self.each_step = np.arange(config.steps)[:, None] + np.array([0, 1])  # [T, 2]
        self.members = [
            (
                Match(feature_dim, word_dim, config.hidden, config.feature_dropout),
                Boundaries(word_dim, torch.from_numpy(self.spans), config.hidden, config.layers, config.dropout),
            )
            for _ in range(config.members)
        ]
        self.matches, self.boundaries = (nn.ModuleList(branches) for branches in zip(*self.members, strict=True))
        self.standardise = base.Standardise(feature_dim)
        iou = torch.from_numpy(moments.iou(self.spans[:, None], self.spans)).float()
        self.register_buffer("hits", ((iou - config.hit_iou) / HIT_SOFTNESS).sigmoid(), persistent=False)  # [C, C]
        self.register_buffer("least_break", torch.tensor(math.inf), persistent=config.scenes)

    @classmethod
    def complete_config(cls, config: SpanConfig, examples: Sequence[Example]) -> SpanConfig:
        facts = [(np.diff(e.moments)[:, 0], e.video.duration_seconds) for e in examples]
        lengths, durations = np.concatenate([length for length, _ in facts]), [duration for _, duration in facts]
        typical, longest = np.quantile(lengths, [0.5, 0.995]).tolist()
        window = config.window_seconds or min(float(np.median(durations)), max(3 * longest, 4 * typical))
        steps = config.steps or min(max(STEPS_PER_TYPICAL_MOMENT * round(window / typical), MIN_STEPS), MAX_STEPS)
        whole = config.whole_seconds or max(min(1.25 * max(durations), 3 * window), longest)
        return replace(config, steps=steps, window_seconds=window, whole_seconds=max(whole, window))

    def calibrate(self, examples: Sequence[Example]) -> None:
        self.standardise.calibrate(examples)
        if self.config.scenes and (videos := base.some_videos(examples)):
            self.least_break.fill_(scenes.threshold(self.standardise(video.read()) for video in videos))

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        windows = np.stack([self._crop(example, rng) for example in batch])  # [B, 2] seconds
        truths = [
            np.clip((example.moments - start) / (end - start), 0, 1) * self.config.steps
            for example, (start, end) in zip(batch[part], windows[part], strict=True)
        ]
        ious, inside = (
            np.stack([moments.best_iou(x, truth) for truth in truths]) for x in (self.spans, self.each_step)
        )
        targets = (ious / ious.max(1, keepdims=True)) ** TARGET_SHARPNESS
        whole = np.array([example.video.duration_seconds <= self.config.whole_seconds for example in batch])
        features = [
            self._steps(example.video.read(), example.video.duration_seconds, window[None])
            for example, window in zip(batch, windows, strict=True)
        ]
        videos = np.array([example.video.id for example in batch])
        return base.pad_words([example.words for example in batch[part]]) | {
            "features": torch.cat(features),  # [B, T, D]
            "own": torch.arange(len(batch))[part],
            "extent": self._extent(windows, whole & (rng.random(len(batch)) > HIDDEN_POSITION_SHARE))[part],
            "targets": torch.from_numpy(targets / targets.sum(1, keepdims=True)).float(),  # [part, C]
            "inside": torch.from_numpy(inside / inside.sum(1, keepdims=True)).float(),  # [part, T]
            "other_video": torch.from_numpy(videos[part, None] != videos),  # [part, B]
        }

    def loss(self, inputs: Inputs) -> Tensor:
        features, own, others = self.standardise(inputs["features"]), inputs["own"], inputs["other_video"]
        change, counts, inside = self._changes(features[own]), inputs["word_counts"], inputs["inside"]
        losses = []
        for match, boundaries in self.members:
            words = drop(inputs["words"], self.config.word_dropout, self.training)
            logits = boundaries(change, inputs["extent"], boundaries.summarise(words, counts))
            losses.append(functional.cross_entropy(logits, inputs["targets"]))
            if self.config.match:
                odds = match(torch.einsum("qh,bth->qbt", match.query_keys(words, counts), match.video_keys(features)))
                mine = odds[torch.arange(len(own)), own]  # [part, T]
                missed = functional.softplus(-(mine * inside).sum(1))
                false = (functional.softplus(odds).mean(2) * others).sum(1) / others.sum(1).clamp(min=1)
                losses.append(functional.cross_entropy(mine, inside) + (missed + OTHER_VIDEOS_WEIGHT * false).mean())
        return torch.stack(losses).sum() / len(self.members)

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        rows, durations = [video.read() for video in videos], np.array([video.duration_seconds for video in videos])
        layouts = [self._layout(*video) for video in zip(rows, durations, strict=True)]
        counts = [len(windows) for windows, _ in layouts]
        windows, open_ends = (np.concatenate(parts) for parts in zip(*layouts, strict=True))
        owners = np.repeat(np.arange(len(videos)), counts)
        keys, change = [], []
        for block in np.array_split(np.arange(len(windows)), math.ceil(len(windows) / WINDOWS_AT_ONCE)):
            steps = [
                self._steps(rows[n], durations[n], windows[block[owners[block] == n]]) for n in np.unique(owners[block])
            ]
            features = self.standardise(torch.cat(steps).to(self.device))
            keys.append(torch.stack([match.video_keys(features) for match, _ in self.members], 1))
            change.append(self._changes(features))
        tensors = {
            "keys": torch.cat(keys),  # [windows, members, T, H]
            "change": torch.cat(change),
            "extent": self._extent(windows, np.logical_not(open_ends.any(1))).to(self.device),
            "windows": torch.from_numpy(windows),
            "open_ends": torch.from_numpy(open_ends),
        }
        split = {name: tensor.split(counts) for name, tensor in tensors.items()}
        return [
            Encoded(video.duration_seconds, {name: parts[index].clone() for name, parts in split.items()})
            for index, video in enumerate(videos)
        ]

    def chances(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> Tensor:
        """`[windows, C]`: the chance that each span is the moment. A window that does not fit sums to little."""
        keys, change, extent = (torch.cat([video.tensors[name] for video in videos]) for name in WINDOW_TENSORS)
        owners = torch.tensor([n for n, video in enumerate(videos) for _ in video.tensors["keys"]], device=self.device)
        query = base.to_device(base.pad_words(words), self.device)
        padded, counts = query["words"], query["word_counts"]
        summaries = torch.stack([boundaries.summarise(padded, counts) for _, boundaries in self.members], 1)
        query_keys = torch.stack([match.query_keys(padded, counts) for match, _ in self.members], 1)  # [B, members, H]
        chances = []
        for first in range(0, len(owners), WINDOWS_AT_ONCE):
            block = slice(first, first + WINDOWS_AT_ONCE)
            logits = self._boundary_logits(change[block], extent[block], summaries[owners[block]])
            fit = self._fit(keys[block], query_keys[owners[block]])
            chances.append((logits + fit).softmax(1) * fit.sigmoid())
        return torch.cat(chances)

    def _boundary_logits(self, change: Tensor, extent: Tensor, summaries: Tensor) -> Tensor:
        """`[windows, C]`, averaged over the members."""
        each = [boundaries(change, extent, summaries[:, n]) for n, (_, boundaries) in enumerate(self.members)]
        return torch.stack(each).mean(0)

    def _fit(self, keys: Tensor, query_keys: Tensor) -> Tensor:
        """`[windows, C]`: the log-odds that each span shows the sentence, averaged over the members."""
        cosines = (keys * query_keys[:, :, None]).sum(3)  # [windows, members, T]
        each = [boundaries.span_means(match(cosines[:, n])) for n, (match, boundaries) in enumerate(self.members)]
        return torch.stack(each).mean(0) * self.config.match

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        bounds = [video.tensors["windows"].numpy() for video in videos]
        counts, chances = [len(windows) for windows in bounds], self.chances(videos, words)
        # A span that touches a cut between windows may be part of a moment that the next window sees whole.
        open_ends = np.concatenate([video.tensors["open_ends"] for video in videos])
        cut = (open_ends[:, None] & (self.spans == [0, self.config.steps])).any(2)
        with torch.autocast(self.device.type, enabled=False):
            scores = torch.where(torch.from_numpy(cut).to(self.device), chances / 2, chances) @ self.hits
        spans = torch.from_numpy(within(np.concatenate(bounds), self.spans / self.config.steps))
        return (
            pad_sequence([part.flatten(0, 1) for part in spans.split(counts)], True),
            pad_sequence([part.flatten() for part in scores.split(counts)], True, -math.inf),
        )

    def candidates(self, duration_seconds: float) -> np.ndarray:
        return within(self._windows(duration_seconds), self.spans / self.config.steps).reshape(-1, 2)

    def _layout(self, rows: Tensor, duration_seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """`[W, 2]` windows in seconds, and `[W, 2]` whether the scene goes on past each end."""
        parts = np.array([[0.0, duration_seconds]])
        if self.config.scenes and duration_seconds > self.config.whole_seconds:
            shortest = SHORTEST_SCENE_WINDOWS * self.config.window_seconds
            parts = scenes.split(
                self.standardise(rows.to(self.device)), duration_seconds, float(self.least_break), shortest
            )
        each = [start + self._windows(end - start) for start, end in parts]
        places = [np.arange(len(windows)) for windows in each]
        return np.concatenate(each), np.concatenate([np.column_stack([n, n[::-1]]) for n in places]) > 0

    def _windows(self, duration_seconds: float) -> np.ndarray:
        if duration_seconds <= self.config.whole_seconds:
            return np.array([[0.0, duration_seconds]])
        return moments.sliding_windows(duration_seconds, self.config.window_seconds, WINDOW_OVERLAP)

    def _crop(self, example: Example, rng: np.random.Generator) -> np.ndarray:
        """The whole video or, of a long one, a window around one of its moments."""
        duration, length = example.video.duration_seconds, self.config.window_seconds
        if duration <= self.config.whole_seconds:
            return np.array([0.0, duration])
        start, end = example.moments[rng.integers(len(example.moments))]
        first = np.clip(start + rng.random() * (end - start - length), 0, duration - length)
        return np.array([first, first + length])

    def _steps(self, rows: Tensor, duration_seconds: float, windows: np.ndarray) -> Tensor:
        """`[windows, T, D]` mean features."""
        spans = within(windows, self.each_step / self.config.steps).reshape(-1, 2)
        return base.span_means(rows, duration_seconds, spans).view(len(windows), self.config.steps, -1)

    def _changes(self, features: Tensor) -> Tensor:
        return changes(features) * self.config.changes

    def _extent(self, windows: np.ndarray, whole: np.ndarray) -> Tensor:
        """`[windows, 2]`: whether each is a whole video, and its length against the usual one."""
        stretch = np.log(np.diff(windows)[:, 0] / self.config.window_seconds).clip(-2, 2)
        return torch.from_numpy(np.stack([whole, stretch], 1)).float()


def span_grid(steps: int) -> np.ndarray:
    """`[C, 2]` spans. In a large window, long spans have a coarser grid: a step changes their IoU little."""
    spans = [(0, steps)]
    for length in range(1, steps):
        stride = 1 if steps <= EVERY_SPAN_UP_TO_STEPS else 2 ** max(length.bit_length() - 4, 0)
        if length % stride == 0:
            spans += [(start, start + length) for start in {*range(0, steps - length, stride), steps - length}]
    return np.array(sorted(spans))


def within(windows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`[W, C, 2]` seconds of `[C, 2]` spans, given as shares of each of `[W, 2]` windows."""
    return windows[:, :1, None] * (1 - shares) + windows[:, 1:, None] * shares
