"""ROLE (Liu et al., 2018): read the query in the light of each window and its neighbours."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from momentloc import moments, settings
from momentloc.errors import require
from momentloc.models import base
from momentloc.models.base import Inputs, Model
from momentloc.models.scorer import Encoded, Example, Video

TACOS_FPS = 29.4
POSITIVE_IOU = 0.5
POSITIVE_OUTSIDE_SHARE = 0.15
OWN_NEGATIVE_IOU = 0.3
MIN_MOMENT_SECONDS = 0.01
# Attention makes a [queries, windows, words, size] tensor; this many numbers stay in cache.
ATTENTION_BLOCK = 1 << 21


@dataclass(frozen=True)
class RoleConfig:
    hidden: int = 1000  # of each LSTM direction
    attention_size: int = 1024
    mlp_size: int = 1000
    ablation: Literal["none", "nt", "nv", "bi", "eq"] = "none"
    window_seconds: tuple[float, ...] = (64 / 24, 128 / 24, 256 / 24, 512 / 24)
    window_overlap: float = 0.8
    chunk_seconds: float = 0  # if set, the candidates are all runs of such chunks instead of windows
    context_seconds: float = 128 / 24
    location_weight: float = 0.24  # per second: the authors' 0.01 per frame, at 24 fps
    own_negatives: int = 8  # windows of the query's own video
    nms: float = 0.5

    def __post_init__(self) -> None:
        settings.require_positive(self, "hidden", "attention_size", "mlp_size", "nms")
        names = "chunk_seconds", "context_seconds", "location_weight", "own_negatives"
        settings.require_positive(self, *names, or_zero=True)
        settings.require_share(self, "window_overlap")
        require(min(self.window_seconds, default=0) > 0, "Setting window_seconds needs lengths above 0.")


class Role(Model):
    Config = RoleConfig
    training_defaults: ClassVar = {"lr": 1e-3, "batch": 50, "epochs": 10}
    presets: ClassVar = {
        "activitynet": {"window_seconds": (8, 16, 32, 64, 128), "context_seconds": 16, "location_weight": 0.04},
        "tacos": {
            "window_seconds": tuple(frames / TACOS_FPS for frames in (64, 128, 256, 512)),
            "context_seconds": 128 / TACOS_FPS,
            "location_weight": 0.01 * TACOS_FPS,
        },
        "didemo": {"chunk_seconds": 5.0, "context_seconds": 5, "location_weight": 0, "nms": 1.0},
        "qvhighlights": {"window_seconds": (4, 8, 16, 32, 64, 128), "context_seconds": 8, "location_weight": 0.04},
    }
    config: RoleConfig

    def __init__(self, config: RoleConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.standardise = base.Standardise(feature_dim)
        self.lstm = nn.LSTM(word_dim, config.hidden, batch_first=True, bidirectional=True)
        self.word_key = nn.Linear(2 * config.hidden, config.attention_size)  # W_q and b
        self.moment_key = nn.Linear(feature_dim, config.attention_size, bias=False)  # W_c
        self.beta = nn.Linear(config.attention_size, 1, bias=False)
        # The first layer of Equation 5, split so that a window's half serves every query.
        self.visual_layer = nn.Linear(3 * feature_dim, config.mlp_size)
        query_dim = 2 * config.hidden if config.ablation == "bi" else word_dim
        self.query_layer = nn.Linear(query_dim, config.mlp_size, bias=False)
        self.output_layer = nn.Linear(config.mlp_size, 3)

    def calibrate(self, examples: Sequence[Example]) -> None:
        self.standardise.calibrate(examples)

    def project_windows(self, features: Tensor) -> Inputs:
        """`[..., 3, D]` features of before, during and after to all that a query needs of them."""
        features = self.standardise(features) / math.sqrt(features.shape[-1])
        seen = features[..., 1, :] if self.config.ablation == "nt" else features.sum(-2)
        visual = self.visual_layer(functional.normalize(features.flatten(-2), dim=-1))
        return {"key": self.moment_key(seen), "visual": visual}

    def read_query(self, inputs: Inputs) -> Inputs:
        words, counts = inputs["words"], inputs["word_counts"]
        query = {"words": words, "real": base.length_mask(counts, words.shape[1])}
        if self.config.ablation == "eq":
            return query
        states = base.run_recurrent(self.lstm, words, counts)  # Equation 1: [B, W, 2 * hidden]
        if self.config.ablation == "bi":
            forward, backward = states.chunk(2, -1)
            return query | {"final": torch.cat([forward[torch.arange(len(words)), counts - 1], backward[:, 0]], 1)}
        keys = self.word_key(states[query["real"]])
        return query | {"key": keys.new_zeros(*words.shape[:2], keys.shape[1]).index_put((query["real"],), keys)}

    def attention(self, query: Inputs, window_keys: Tensor) -> Tensor:
        """Equation 2 with a softmax: `[B, C, W]`, or `[B, 1, W]` if windows play no part."""
        real = query["real"][:, None]
        if self.config.ablation == "eq":
            return real / real.sum(2, keepdim=True)
        if self.config.ablation == "nv":
            window_keys = torch.zeros_like(window_keys[:, :1])
        step = max(ATTENTION_BLOCK // (window_keys[0].numel() * real.shape[2]), 1)
        blocks = zip(query["key"].split(step), window_keys.expand(len(real), -1, -1).split(step), strict=True)
        energy = torch.cat([self.beta((words[:, None] + keys[:, :, None]).relu_())[..., 0] for words, keys in blocks])
        return energy.float().masked_fill(~real, -math.inf).softmax(2)

    def forward(self, query: Inputs, windows: Inputs) -> Tensor:
        """`[B, C, 3]`: score, start offset and end offset, for `[B or 1, C, ...]` windows."""
        if self.config.ablation == "bi":
            pooled = query["final"][:, None]
        else:
            pooled = self.attention(query, windows["key"]) @ query["words"]  # Equation 3
        hidden = windows["visual"] + self.query_layer(functional.normalize(pooled, dim=2))  # Equations 4, 5
        return self.output_layer(hidden.relu()).float()

    def loss(self, inputs: Inputs) -> Tensor:
        query = self.read_query(inputs)
        shared = self(query, self.project_windows(inputs["positives"][None]))  # [part, B, 3]
        own = shared[torch.arange(len(shared)), inputs["position"]]
        batch = shared.shape[1]
        alignment = (1 + 1 / batch) * functional.softplus(-own[:, 0])  # Equation 6
        alignment = alignment + (functional.softplus(shared[..., 0]) * inputs["misaligned"]).sum(1) / batch
        if self.config.own_negatives:
            scores = self(query, self.project_windows(inputs["negatives"]))[..., 0]
            alignment = alignment + functional.softplus(scores).mean(1) * inputs["has_negatives"]
        location = (own[:, 1:] - inputs["offsets"]).abs().sum(1)  # Equation 7
        return (alignment + self.config.location_weight * location).mean()  # Equation 8

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        spans, truths, has_negatives = (np.stack(x) for x in zip(*(self._sample(e, rng) for e in batch), strict=True))
        features = torch.stack([self._features(e.video, s) for e, s in zip(batch, spans, strict=True)])
        videos = np.array([example.video.id for example in batch])
        # Another query's window is no negative if it shows this query's moment too.
        misaligned = [
            (videos != e.video.id) | (moments.best_iou(spans[:, 0], e.moments) < OWN_NEGATIVE_IOU) for e in batch
        ]
        return (
            base.pad_words([example.words for example in batch[part]])
            | {
                "positives": features[:, 0],  # [B, 3, D]
                "negatives": features[part, 1:],  # [part, own_negatives, 3, D]
                "has_negatives": torch.from_numpy(has_negatives[part]),
                "misaligned": torch.from_numpy(np.array(misaligned) & ~np.eye(len(batch), dtype=bool))[part],
                "position": torch.arange(len(batch))[part],
                "offsets": torch.from_numpy(truths - spans[:, 0]).float()[part],
            }
        )

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            spans = self.candidates(video.duration_seconds)
            windows = self.project_windows(self._features(video, spans).to(self.device))
            encoded.append(Encoded(video.duration_seconds, windows | {"spans": torch.from_numpy(spans)}))
        return encoded

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        queries = self.read_query(base.to_device(base.pad_words(words), self.device))
        spans, scores = [], []
        for index, video in enumerate(videos):
            count = len(words[index])
            query = {name: x[index, None] if name == "final" else x[index, None, :count] for name, x in queries.items()}
            output = self(query, {name: video.tensors[name][None] for name in ("key", "visual")})[0].cpu()
            spans.append(self._shift(video, output[:, 1:]))
            scores.append(output[:, 0].sigmoid())
        return pad_sequence(spans, True), pad_sequence(scores, True, -math.inf)

    def candidates(self, duration_seconds: float) -> np.ndarray:
        if chunk := self.config.chunk_seconds:
            # A last chunk of a few frames is a rounding error, not a chunk.
            return moments.chunk_runs(max(math.ceil(duration_seconds / chunk - 0.02), 1), chunk)
        overlap = self.config.window_overlap
        windows = [moments.sliding_windows(duration_seconds, length, overlap) for length in self.config.window_seconds]
        return np.unique(np.concatenate(windows), axis=0)

    def word_attention(self, video: Encoded, words: Tensor) -> Tensor | None:
        if self.config.ablation == "bi":
            return None
        best = self.score([video], [words])[1][0].argmax()
        query = self.read_query(base.to_device(base.pad_words([words]), self.device))
        return self.attention(query, video.tensors["key"][best][None, None])[0, 0]

    def _shift(self, video: Encoded, offsets: Tensor) -> Tensor:
        spans = video.tensors["spans"]
        if not self.config.location_weight:  # the offsets were never trained
            return spans
        moved = (spans + offsets).clamp(0, video.duration_seconds)
        return torch.where(moved[:, 1:] - moved[:, :1] > MIN_MOMENT_SECONDS, moved, spans)

    def _features(self, video: Video, spans: np.ndarray) -> Tensor:
        start, end, context = spans[:, 0], spans[:, 1], self.config.context_seconds
        thirds = np.stack([start - context, start, start, end, end, end + context], 1).reshape(-1, 2)
        return base.span_means(video.read(), video.duration_seconds, thirds).view(len(spans), 3, -1)

    def _sample(self, example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One positive window and then the negatives; the positive's truth; whether negatives exist."""
        windows = self.candidates(example.video.duration_seconds)
        truth = example.moments[rng.integers(len(example.moments))]
        iou = moments.iou(windows, truth)
        inside = np.diff(np.clip(windows, *truth))[:, 0] / np.diff(windows)[:, 0]
        positive = np.flatnonzero((iou > POSITIVE_IOU) & (1 - inside < POSITIVE_OUTSIDE_SHARE))
        negative = np.flatnonzero(moments.best_iou(windows, example.moments) < OWN_NEGATIVE_IOU)
        chosen = rng.choice(positive) if len(positive) else iou.argmax()
        others = rng.choice(negative if len(negative) else [0], self.config.own_negatives)
        return windows[[chosen, *others]], truth, np.array(len(negative) > 0)
