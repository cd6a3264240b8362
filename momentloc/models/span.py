"""span: one softmax over all spans of a fixed time grid, weighed by how well the footage fits."""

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
from momentloc.models import base
from momentloc.models.base import Encoded, Example, Inputs, Model, Video
from momentloc.models.span_network import POSITIONS, SpanNetwork

STEPS_PER_TYPICAL_MOMENT = 8
EVERY_LENGTH_UP_TO = 24  # longer spans grow by a twelfth at a time
MAX_SPAN_STEPS = 256
TARGET_SHARPNESS = 6  # a span's target is IoU to this power


@dataclass(frozen=True)
class SpanConfig:
    hidden: int = 96
    layers: int = 4
    members: int = 2  # networks whose answers are averaged
    dropout: float = 0.2
    feature_dropout: float = 0.5
    match_weight: float = 1.0  # of the loss against other videos
    step_seconds: float = 0  # this and the next two: 0 to take them from the training data
    span_steps: int = 0  # the longest answer
    context_steps: int = 0  # a longer video is cropped in training and normalised locally
    nms: float = 0.5

    def __post_init__(self) -> None:
        settings.require_positive(self, "hidden", "layers", "members", "nms")
        settings.require_positive(self, "match_weight", "step_seconds", "span_steps", "context_steps", or_zero=True)
        settings.require_share(self, "dropout", "feature_dropout")
        require(self.hidden % 2 == 0, f"Setting hidden must be even, not {self.hidden}.")
        require(self.span_steps <= MAX_SPAN_STEPS, f"Setting span_steps is limited to {MAX_SPAN_STEPS}.")


class Span(Model):
    Config = SpanConfig
    training_defaults: ClassVar = {
        "lr": 2e-3, "batch": 32, "epochs": 16, "weight_decay": 0.05, "average": 0.995, "clip_norm": 5,
    }  # fmt: skip
    any_length = True
    comparable_scores = True
    config: SpanConfig
    overlaps: Tensor

    def __init__(self, config: SpanConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        lengths = [1]
        while lengths[-1] < config.span_steps:
            growth = 1 if lengths[-1] < EVERY_LENGTH_UP_TO else lengths[-1] // 12
            lengths.append(min(lengths[-1] + growth, config.span_steps))
        self.lengths = np.array(lengths)
        self.members = nn.ModuleList(
            SpanNetwork(
                feature_dim,
                word_dim,
                lengths,
                config.hidden,
                config.layers,
                config.dropout,
                config.feature_dropout,
            )
            for _ in range(config.members)
        )
        self.standardise = base.Standardise(feature_dim)
        # IoU depends only on two lengths and a shift, so expected IoU is a convolution.
        shifted = self._grid(2 * lengths[-1] - 1) - (lengths[-1] - 1)
        overlaps = moments.iou(self._grid(1)[:, :, None], shifted)  # [L, L, shifts]
        self.register_buffer("overlaps", torch.from_numpy(overlaps).float(), persistent=False)

    @property
    def networks(self) -> list[SpanNetwork]:
        return [member for member in self.members if isinstance(member, SpanNetwork)]

    @classmethod
    def complete_config(cls, config: SpanConfig, examples: Sequence[Example]) -> SpanConfig:
        facts = [(np.diff(e.moments)[:, 0], e.video.duration_seconds) for e in examples]
        lengths, durations = (
            np.concatenate([length for length, _ in facts]),
            [duration for _, duration in facts],
        )
        longest = float(np.quantile(lengths, 0.995))
        step = config.step_seconds or max(float(np.median(lengths)) / STEPS_PER_TYPICAL_MOMENT, longest / 128)
        span = config.span_steps or min(math.ceil(longest / step) + 1, MAX_SPAN_STEPS)
        context = config.context_steps or min(math.ceil(max(durations) / step), max(4 * span, 64))
        return replace(config, step_seconds=step, span_steps=span, context_steps=context)

    def calibrate(self, examples: Sequence[Example]) -> None:
        self.standardise.calibrate(examples)

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        crops, positions, targets, inside = [], [], [], []
        for example in batch:
            total = self._count(example.video.duration_seconds)
            truths = example.moments / example.video.duration_seconds * total  # in steps
            count = min(total, self.config.context_steps)
            centre = truths[rng.integers(len(truths))].mean() + rng.uniform(-0.35, 0.35) * count
            first = int(np.clip(centre - count / 2, 0, total - count))
            truths = np.clip(truths - first, 0, count)
            crops.append(self._steps(example.video, first, count))
            # Sometimes hidden, because a long video has no position that training has seen.
            positions.append(self._positions(count, known=count == total and rng.random() > 0.1))
            grid = self._grid(count)
            iou = moments.best_iou(grid, truths) * (grid[..., 1] <= count)
            target = (iou / iou.max()) ** TARGET_SHARPNESS
            targets.append(torch.from_numpy(target / target.sum()).float().T)
            inside.append(torch.from_numpy(moments.best_iou(grid[0], truths) > 0))
        videos = np.array([example.video.id for example in batch])
        return base.pad_words([example.words for example in batch[part]]) | {
            "features": pad_sequence(crops, True),  # [B, T, D]
            "steps": torch.tensor([len(crop) for crop in crops]),
            "positions": pad_sequence(positions, True),  # [B, T]
            "own": torch.arange(len(batch))[part],
            "targets": pad_sequence(targets, True)[part].mT,  # [part, L, T]
            "inside": pad_sequence(inside, True)[part],  # [part, T]
            "other_video": torch.from_numpy(videos[part, None] != videos),  # [part, B]
        }

    def loss(self, inputs: Inputs) -> Tensor:
        features = self.standardise(inputs["features"])
        real, own, others = (
            base.length_mask(inputs["steps"], features.shape[1]),
            inputs["own"],
            inputs["other_video"],
        )
        total = features.new_zeros(())
        for network in self.networks:
            clips, keys = network.read_video(features, real, inputs["positions"])
            query = network.read_query(inputs["words"], inputs["word_counts"])
            logits = network.span_logits(clips[own], real[own], query)
            log_p = logits.flatten(1).log_softmax(1).clamp(min=-1e4)
            total = total - (inputs["targets"].flatten(1) * log_p).sum(1).mean()
            match = network.match(torch.einsum("qe,bte->qbt", query["key"], keys))  # [part, B, T]
            positive = (match[torch.arange(len(own)), own] * inputs["inside"]).sum(1) / inputs["inside"].sum(1)
            negative = (functional.softplus(match) * real).sum(2) / real.sum(1)
            contrast = functional.softplus(-positive) + 4 * (negative * others).sum(1) / others.sum(1).clamp(min=1)
            total = total + self.config.match_weight * contrast.mean()
        return total / len(self.networks)

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        steps = [self._steps(video) for video in videos]
        counts = torch.tensor([len(rows) for rows in steps], device=self.device)
        features = self.standardise(pad_sequence(steps, True).to(self.device))
        positions = [self._positions(len(rows), len(rows) <= self.config.context_steps) for rows in steps]
        arguments = (
            features,
            base.length_mask(counts, features.shape[1]),
            pad_sequence(positions, True).to(self.device),
        )
        states = torch.stack([torch.stack(network.read_video(*arguments), 2) for network in self.networks], 2)
        return [  # each [T, members, 2, H]
            Encoded(video.duration_seconds, {"states": state[: len(rows)].clone()})
            for video, state, rows in zip(videos, states, steps, strict=True)
        ]

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        states = pad_sequence([video.tensors["states"] for video in videos], True)
        counts = torch.tensor([len(video.tensors["states"]) for video in videos], device=self.device)
        real = base.length_mask(counts, states.shape[1])
        # A search asks one sentence of many videos.
        inputs = base.to_device(base.pad_words(words[:1] if len(set(map(id, words))) == 1 else words), self.device)
        masses = []
        for member, network in enumerate(self.networks):
            clips, keys = states[:, :, member].unbind(2)
            query = network.read_query(inputs["words"], inputs["word_counts"])
            logits = network.span_logits(clips, real, query)  # [B, L, T]
            fit = network.span_means(network.match((keys * query["key"][:, None]).sum(2))).sigmoid()
            masses.append(self._probability(logits, counts) * (fit if self.config.match_weight else 1))
        with torch.autocast(self.device.type, enabled=False):
            mass = torch.stack(masses).mean(0)
            expected_iou = functional.conv1d(mass, self.overlaps, padding=self.overlaps.shape[2] // 2)
        scores = expected_iou.masked_fill(logits == -math.inf, -math.inf).flatten(1)
        durations = torch.tensor([video.duration_seconds for video in videos], dtype=torch.float64)
        grid = torch.from_numpy(self._grid(states.shape[1])).flatten(0, 1)
        return grid / counts.cpu()[:, None, None] * durations[:, None, None], scores

    def candidates(self, duration_seconds: float) -> np.ndarray:
        count = self._count(duration_seconds)
        spans = self._grid(count).reshape(-1, 2)
        return spans[spans[:, 1] <= count] / count * duration_seconds

    def _probability(self, logits: Tensor, counts: Tensor) -> Tensor:
        """A softmax over the video or, in a long one, over the context around each start."""
        weights = (logits - logits.amax((1, 2), keepdim=True)).exp()
        reach = self.config.context_steps // 2
        nearby = functional.avg_pool1d(weights.sum(1, keepdim=True), 2 * reach + 1, 1, reach) * (2 * reach + 1)
        long = (counts > self.config.context_steps)[:, None, None]
        return weights / torch.where(long, nearby, weights.sum((1, 2), keepdim=True)).clamp(min=1e-30)

    def _count(self, duration_seconds: float) -> int:
        return max(round(duration_seconds / self.config.step_seconds), 1)

    def _grid(self, steps: int) -> np.ndarray:
        """`[L, steps, 2]`: the span of each length from each start, in steps."""
        starts = np.arange(steps, dtype=np.float64)
        return np.stack(np.broadcast_arrays(starts, starts + self.lengths[:, None]), 2)

    def _steps(self, video: Video, first: int = 0, count: int = 0) -> Tensor:
        total = self._count(video.duration_seconds)
        starts = np.arange(first, first + (count or total))[:, None]
        return base.span_means(video.read(), total, starts + np.array([0.0, 1.0]))

    @staticmethod
    def _positions(steps: int, known: bool) -> Tensor:
        if not known:
            return torch.full((steps,), POSITIONS)
        return torch.linspace(0, POSITIONS - 1, steps).round().long()
