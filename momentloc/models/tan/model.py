"""2D-TAN: score every candidate moment on a start-by-end map."""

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
from momentloc.models.base import Inputs, Model, pad_words, recurrent_precision, to_device
from momentloc.models.scorer import Encoded, Example, Video
from momentloc.models.tan import candidates
from momentloc.models.tan.map_network import Form, MapNetwork

SLOTS = 256
_CHARADES = {"clips": 16, "kernel": 5, "layers": 8, "nms": 0.45, "epochs": 15}


@dataclass(frozen=True)
class TanConfig:
    hidden: int = 512
    clips: int = 16  # N
    kernel: int = 5  # K
    layers: int = 8  # L
    moment_features: Literal["pool", "conv"] = "pool"
    candidates: Literal["sparse", "enumerated"] = "sparse"
    min_iou: float = 0.5
    max_iou: float = 1.0
    lstm_layers: int = 3
    nms: float = 0.5
    map_form: Form = "auto"

    def __post_init__(self) -> None:
        settings.require_positive(self, "hidden", "clips", "kernel", "layers", "lstm_layers", "nms")
        require(self.kernel % 2, f"Setting kernel must be odd, not {self.kernel}.")
        require(self.clips <= 1024, f"Setting clips is limited to 1024, not {self.clips}.")
        require(0 <= self.min_iou < self.max_iou <= 1, "Settings need 0 <= min_iou < max_iou <= 1.")


class Tan(Model):
    Config = TanConfig
    training_defaults: ClassVar = {"lr": 1e-4, "batch": 32, "epochs": 20}
    presets: ClassVar = {
        "charades": _CHARADES,
        "charades-cd": _CHARADES,
        "activitynet": {"clips": 64, "kernel": 9, "layers": 4, "epochs": 10},
        "tacos": {"clips": 128, "kernel": 5, "layers": 8, "min_iou": 0.3, "max_iou": 0.7, "nms": 0.4, "epochs": 40},
        "didemo": {"clips": 6, "kernel": 3, "layers": 4, "nms": 1.0, "epochs": 10},  # a clip for each chunk
        "qvhighlights": {"clips": 64, "kernel": 9, "layers": 4, "epochs": 20},
    }
    config: TanConfig

    def __init__(self, config: TanConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        hidden, sparse = config.hidden, config.candidates == "sparse"
        self.cells = candidates.cells(config.clips, sparse)
        self.clip_projection = nn.Linear(feature_dim, hidden)
        self.moment_features = (
            candidates.MaxPooled(config.clips, sparse)
            if config.moment_features == "pool"
            else candidates.StackedConvolutions(config.clips, sparse, hidden)
        )
        self.moment_projection = nn.Linear(hidden, hidden)
        self.lstm = nn.LSTM(word_dim, hidden, config.lstm_layers, batch_first=True)
        self.query_projection = nn.Linear(hidden, hidden)
        self.map_network = MapNetwork(self.cells, hidden, config.kernel, config.layers, config.map_form)
        self.head = nn.Linear(hidden, 1)

    def moment_map(self, inputs: Inputs) -> Tensor:
        slots = self.clip_projection(inputs["slots"]).relu()  # [B, S, H]
        clips = (inputs["slot_weights"].mT @ slots).transpose(0, 1)  # [N, B, H]
        return self.moment_projection(self.moment_features(clips))  # [C, B, H]

    def logits(self, moment_map: Tensor, inputs: Inputs) -> Tensor:
        # One direction, so padding cannot reach the last real word.
        with recurrent_precision(self.device):
            states = self.lstm(inputs["words"])[0]  # [B, W, H]
        query = self.query_projection(states[torch.arange(len(states)), inputs["word_counts"] - 1])
        fused = functional.normalize((moment_map * query).to(self.head.weight.dtype), dim=2)
        cells = self.map_network(fused).to(self.head.weight.dtype)
        with torch.autocast(self.device.type, enabled=False):  # with bf16's eight bits, the best candidates tie
            return self.head(cells)[..., 0].T  # [B, C]

    def loss(self, inputs: Inputs) -> Tensor:
        logits = self.logits(self.moment_map(inputs), inputs)
        return functional.binary_cross_entropy_with_logits(logits, inputs["targets"])

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        batch, low, high = batch[part], self.config.min_iou, self.config.max_iou
        ious = np.stack([moments.best_iou(self.candidates(e.video.duration_seconds), e.moments) for e in batch])
        targets = torch.from_numpy((ious - low) / (high - low)).float().clamp(0, 1)  # Equation 4
        return self._slots([e.video for e in batch]) | pad_words([e.words for e in batch]) | {"targets": targets}

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        maps = self.moment_map(to_device(self._slots(videos), self.device)).unbind(1)
        return [Encoded(video.duration_seconds, {"map": map_}) for video, map_ in zip(videos, maps, strict=True)]

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        maps = torch.stack([video.tensors["map"] for video in videos], 1)
        logits = self.logits(maps, to_device(pad_words(words), self.device))
        spans = np.stack([self.candidates(video.duration_seconds) for video in videos])
        return torch.from_numpy(spans), logits.sigmoid()

    def predict(self, videos: Sequence[Encoded], words: Sequence[Tensor], top: int) -> list[np.ndarray]:
        # Many candidates overlap by exactly the threshold. In whole clips, rounding cannot decide them.
        scores = self.score(videos, words)[1].cpu().numpy()
        in_clips = np.broadcast_to(self.cells + np.array([0.0, 1.0]), (*scores.shape, 2))
        kept = moments.nms(in_clips, scores, self.config.nms, top)
        for rows, video in zip(kept, videos, strict=True):
            rows[:, :2] = rows[:, :2] / self.config.clips * video.duration_seconds
        return kept

    def candidates(self, duration_seconds: float) -> np.ndarray:
        return (self.cells + np.array([0, 1])) / self.config.clips * duration_seconds

    def bytes_per_query(self) -> int:
        # Tiles overhang the needed cells; the dense forms hold two whole squares a layer.
        network = self.map_network
        squares = 2 * len(network.scales) * network.scales[0].numel()
        cells = 1.3 * network.needed_cells() if network.form_for(self.device) == "tiled" else squares
        return int(4 * self.config.hidden * (cells + 10 * len(self.cells)))

    def _slots(self, videos: Sequence[Video]) -> Inputs:
        slots, weights = zip(*(distinct_slots(video.read(), self.config.clips) for video in videos), strict=True)
        return {"slots": pad_sequence(list(slots), True), "slot_weights": pad_sequence(list(weights), True)}


def distinct_slots(rows: Tensor, clips: int) -> tuple[Tensor, Tensor]:
    """The S distinct slots `[S, D]` of a video, and the weight `[S, N]` of each in each clip.

    A video with fewer rows than slots repeats them, and a repeat need not be projected again.
    """
    count = max(SLOTS, clips)
    starts = np.minimum(np.round(np.arange(count + 1) * len(rows) / count), len(rows) - 1).astype(int)
    used = torch.arange(max(starts[-1], starts[-2] + 1))  # as in the authors' program, maybe not the last row
    starts, slot = np.unique(starts[:-1], return_inverse=True)
    means = functional.embedding_bag(used, functional.normalize(rows, dim=1), torch.from_numpy(starts))
    weights = np.zeros((len(starts), clips), np.float32)
    np.add.at(weights, (slot, np.arange(count) * clips // count), 1)
    return means, torch.from_numpy(weights / weights.sum(0))
