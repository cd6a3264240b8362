"""The 2D-TAN model: from a video's rows to clips, to a map of moments, to a score for each of them."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc import moments
from momentloc.models.base import Inputs, Model
from momentloc.models.scorer import Encoded, Example, Video
from momentloc.models.tan import candidates
from momentloc.models.tan.config import PRESETS, TanConfig
from momentloc.models.tan.map_network import MapNetwork
from momentloc.models.tan.moment_features import MaxPooled, StackedConvolutions
from momentloc.models.tensors import at_last_word, pad_words, recurrent_precision, stack_padded, to_device

SLOTS = 256  # as in the authors' program, a video is resampled to this many slots, which are then averaged into clips

# For estimating a query's memory.
TILE_OVERHANG = 1.3  # tiles cover about this many times the needed cells
TENSORS_PER_CANDIDATE = 10  # about this many `[C, H]` tensors are held outside the map network
BYTES_PER_NUMBER = 4


class Tan(Model):
    """2D-TAN. It computes the same function as the authors' program, and can load that program's weights."""

    Config = TanConfig
    training_defaults: ClassVar = {"lr": 1e-4, "batch": 32, "epochs": 20}
    presets: ClassVar = PRESETS
    # In any of its forms, the map network's gradient is far off in bf16, and starts too small for fp16.
    prefers_32_bits = True
    config: TanConfig
    moment_features: MaxPooled | StackedConvolutions

    def __init__(self, config: TanConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        hidden = config.hidden
        sparse = config.candidates == "sparse"
        self.cells = candidates.cells(config.clips, sparse)
        self.clip_projection = nn.Linear(feature_dim, hidden)
        if config.moment_features == "pool":
            self.moment_features = MaxPooled(config.clips, sparse)
        else:
            self.moment_features = StackedConvolutions(config.clips, sparse, hidden)
        self.moment_projection = nn.Linear(hidden, hidden)
        self.lstm = nn.LSTM(word_dim, hidden, config.lstm_layers, batch_first=True)
        self.query_projection = nn.Linear(hidden, hidden)
        self.map_network = MapNetwork(self.cells, hidden, config.kernel, config.layers, config.map_form)
        self.head = nn.Linear(hidden, 1)

    def moment_map(self, inputs: Inputs) -> Tensor:
        """Return the `[C, B, H]` features of each candidate, which do not depend on the query.

        Args:
            inputs: The `[B, S, D]` `slots` of each video, and their `[B, S, N]` `slot_weights` in its clips.
        """
        slots = self.clip_projection(inputs["slots"]).relu()  # [B, S, H]
        clips = (inputs["slot_weights"].mT @ slots).transpose(0, 1)  # [N, B, H]
        return self.moment_projection(self.moment_features(clips))

    def logits(self, moment_map: Tensor, inputs: Inputs) -> Tensor:
        """Return the `[B, C]` logit of each candidate for its query.

        Args:
            moment_map: What `moment_map` returned.
            inputs: The padded `words`, and their `word_counts`.
        """
        # The LSTM runs in one direction, so the padding cannot affect the last real word.
        with recurrent_precision(self.device):
            states, _ = self.lstm(inputs["words"])  # [B, W, H]
        query = self.query_projection(at_last_word(states, inputs["word_counts"]))  # [B, H]

        full_precision = self.head.weight.dtype
        fused = functional.normalize((moment_map * query).to(full_precision), dim=2)  # [C, B, H]
        cells = self.map_network(fused).to(full_precision)
        with torch.autocast(self.device.type, enabled=False):  # with bf16's eight bits, the best candidates would tie
            return self.head(cells)[..., 0].T

    def prepare_inputs(self, video: Video) -> Inputs:
        slots, slot_weights = distinct_slots(video.read(), self.config.clips)
        return {"slots": slots, "slot_weights": slot_weights}

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        examples = batch[part]
        slots = self._slots([example.video for example in examples])
        words = pad_words([example.words for example in examples])
        return slots | words | {"targets": self._targets(examples)}

    def loss(self, inputs: Inputs) -> Tensor:
        logits = self.logits(self.moment_map(inputs), inputs)
        return functional.binary_cross_entropy_with_logits(logits, inputs["targets"])

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        inputs = to_device(self._slots(videos), self.device)
        maps = self.moment_map(inputs).unbind(1)  # [C, H] for each video
        return [Encoded(video.duration_seconds, {"map": own_map}) for video, own_map in zip(videos, maps, strict=True)]

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        maps = torch.stack([video.tensors["map"] for video in videos], 1)  # [C, B, H]
        logits = self.logits(maps, to_device(pad_words(words), self.device))
        spans = np.stack([self.candidates(video.duration_seconds) for video in videos])
        return torch.from_numpy(spans), logits.sigmoid()

    def predict(self, videos: Sequence[Encoded], words: Sequence[Tensor], top: int) -> list[np.ndarray]:
        _, scores = self.score(videos, words)
        # Many candidates overlap by exactly the threshold. Suppressing them in whole clips keeps rounding out of it.
        spans_in_clips = np.broadcast_to(self.cells + np.array([0.0, 1.0]), (*scores.shape, 2))
        answers = moments.nms(spans_in_clips, scores.cpu().numpy(), self.config.nms, top)
        for rows, video in zip(answers, videos, strict=True):
            rows[:, :2] = rows[:, :2] / self.config.clips * video.duration_seconds
        return answers

    def candidates(self, duration_seconds: float) -> np.ndarray:
        spans_in_clips = self.cells + np.array([0, 1])
        return spans_in_clips / self.config.clips * duration_seconds

    def bytes_per_query(self) -> int:
        network = self.map_network
        if network.form_for(self.device) == "tiled":
            map_cells = TILE_OVERHANG * network.needed_cells()
        else:
            # The dense forms hold two whole squares for each layer.
            map_cells = 2 * len(network.scales) * network.scales[0].numel()
        vectors = map_cells + TENSORS_PER_CANDIDATE * len(self.cells)
        return int(BYTES_PER_NUMBER * self.config.hidden * vectors)

    def _targets(self, examples: Sequence[Example]) -> Tensor:
        """Return the `[B, C]` scaled IoUs of Equation 4."""
        ious = []
        for example in examples:
            spans = self.candidates(example.video.duration_seconds)
            ious.append(moments.best_iou(spans, example.moments))
        scaled = (np.stack(ious) - self.config.min_iou) / (self.config.max_iou - self.config.min_iou)
        return torch.from_numpy(scaled).float().clamp(0, 1)

    def _slots(self, videos: Sequence[Video]) -> Inputs:
        prepared = [self.prepared_inputs(video) for video in videos]
        return {
            "slots": stack_padded([inputs["slots"] for inputs in prepared]),  # [B, S, D]
            "slot_weights": stack_padded([inputs["slot_weights"] for inputs in prepared]),  # [B, S, N]
        }


def distinct_slots(rows: Tensor, clips: int) -> tuple[Tensor, Tensor]:
    """Return the S distinct slots of a video, `[S, D]`, and the weight of each in each clip, `[S, N]`.

    A slot is the mean of some unit rows. A video with fewer rows than slots repeats them, and a repeated slot need
    not be projected again.
    """
    slot_count = max(SLOTS, clips)
    edges = np.round(np.arange(slot_count + 1) * len(rows) / slot_count)
    edges = np.minimum(edges, len(rows) - 1).astype(int)
    starts, distinct_of_slot = np.unique(edges[:-1], return_inverse=True)

    # As in the authors' program, the last row is left out unless the last slot would be empty without it.
    used_rows = torch.arange(max(edges[-1], edges[-2] + 1))
    unit_rows = functional.normalize(rows, dim=1)
    means = functional.embedding_bag(used_rows, unit_rows, offsets=torch.from_numpy(starts))

    clip_of_slot = np.arange(slot_count) * clips // slot_count
    counts = np.zeros((len(starts), clips), np.float32)
    np.add.at(counts, (distinct_of_slot, clip_of_slot), 1)
    return means, torch.from_numpy(counts / counts.sum(0))
