"""The `span` model: one softmax over the spans of a window, weighed by how well the footage fits the sentence.

A short video is one window, and a long one is covered by several. Each window is divided into T steps, and has C
candidate spans. `span_windows` places them, and `span_network` holds the networks. `span_pretrained`
lets them start from the match of an image-text model.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from momentloc import moments
from momentloc.models import scenes, span_windows
from momentloc.models.base import Inputs, Model
from momentloc.models.calibration import Standardise, sample_videos
from momentloc.models.pooling import span_means
from momentloc.models.scorer import Encoded, Example, Video
from momentloc.models.span_config import SpanConfig, size_windows
from momentloc.models.span_network import CHANGE_CHANNELS, Boundaries, Match, changes, drop
from momentloc.models.span_pretrained import Correction, PretrainedMatch, with_fit
from momentloc.models.tensors import pad_words, pick_from_each, send, to_device

WINDOWS_AT_ONCE = 128  # bounds the memory that a long video needs
# This share of whole videos is not marked as whole in training, so that the network also learns to do without
# position, as it must in a window of a long video.
HIDDEN_POSITION_SHARE = 0.05
TARGET_SHARPNESS = 6  # a span's target is its IoU with the label to this power
OTHER_VIDEOS_WEIGHT = 4  # the weight of the loss for matching a video that is not the query's
HIT_SOFTNESS = 0.1  # the width, in IoU, over which a miss turns into a hit
SHORTEST_SCENE_WINDOWS = 0.4  # no scene is shorter than this share of a window
# Boundary networks that see the pretrained match have counted much of it, so the softmax takes only this share again.
SEEN_MATCH_SHARE = 0.5


class Span(Model):
    """An ensemble in which each member is a `Match` network and a `Boundaries` network."""

    Config = SpanConfig
    training_defaults: ClassVar = {
        "lr": 2e-3,
        "batch": 32,
        "epochs": 10,
        "weight_decay": 0.05,
        "average": 0.99,
        "clip_norm": 5,
        "scenes": True,
    }
    presets: ClassVar = {"didemo": {"steps": 30}}  # these steps fall on the chunks of both 25 s and 30 s videos
    image_text_settings = ("pretrained_match",)
    has_fixed_candidates = False
    any_length = True
    comparable_scores = True
    config: SpanConfig
    hits: Tensor  # [C, C]: how far answering with one span counts as a hit, if another is the moment
    least_break: Tensor  # a larger break than this starts a new scene

    def __init__(self, config: SpanConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.spans = span_windows.span_grid(config.steps)  # [C, 2] in steps
        self.each_step = np.arange(config.steps)[:, None] + np.array([0, 1])  # [T, 2]: each step as a span

        match_class = Correction if config.pretrained_match else Match
        channels = CHANGE_CHANNELS + 1 if config.pretrained_match else CHANGE_CHANNELS
        self.members: list[tuple[Match, Boundaries]] = []
        for _ in range(config.members):
            match = match_class(feature_dim, word_dim, config.hidden, config.feature_dropout)
            boundaries = Boundaries(
                word_dim, torch.from_numpy(self.spans), config.hidden, config.layers, config.dropout, channels
            )
            self.members.append((match, boundaries))
        # torch finds the members' weights through these two lists.
        self.matches = nn.ModuleList(match for match, _ in self.members)
        self.boundaries = nn.ModuleList(boundaries for _, boundaries in self.members)
        self.standardise = Standardise(feature_dim)
        self.pretrained = PretrainedMatch(feature_dim) if config.pretrained_match else None

        iou = torch.from_numpy(moments.iou(self.spans[:, None], self.spans)).float()
        self.register_buffer("hits", ((iou - config.hit_iou) / HIT_SOFTNESS).sigmoid(), persistent=False)
        self.register_buffer("least_break", torch.tensor(math.inf), persistent=config.scenes)

    @classmethod
    def complete_config(cls, config: SpanConfig, examples: Sequence[Example]) -> SpanConfig:
        return size_windows(config, examples)

    def calibrate(self, examples: Sequence[Example]) -> None:
        self.standardise.calibrate(examples)
        if self.pretrained:
            self.pretrained.calibrate(examples, self.standardise)
        if self.config.scenes and examples:
            standard_rows = (self.standardise(video.read()) for video in sample_videos(examples))
            self.least_break.fill_(scenes.threshold(standard_rows))

    def prepare_inputs(self, video: Video) -> Inputs:
        """A video that is one window always has the same steps. A longer one is seen through changing windows."""
        rows = video.read()
        if video.duration_seconds > self.config.whole_seconds:
            return {"rows": rows}
        whole_video = np.array([[0.0, video.duration_seconds]])
        return {"steps": self._step_features({"rows": rows}, video.duration_seconds, whole_video)}

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        windows = np.stack([span_windows.training_window(example, self.config, rng) for example in batch])  # [B, 2]
        features = []
        for example, window in zip(batch, windows, strict=True):
            prepared = self.prepared_inputs(example.video)
            features.append(self._step_features(prepared, example.video.duration_seconds, window[None]))

        is_whole = np.array([example.video.duration_seconds <= self.config.whole_seconds for example in batch])
        shows_position = is_whole & (rng.random(len(batch)) > HIDDEN_POSITION_SHARE)
        video_ids = np.array([example.video.id for example in batch])
        span_targets, step_targets = self._targets(batch[part], windows[part])

        return pad_words([example.words for example in batch[part]]) | {
            "features": torch.cat(features),  # [B, T, D]
            "own": torch.arange(len(batch))[part],  # each query's place in the batch
            "extent": self._extent(windows, shows_position)[part],  # [part, 2]
            "targets": span_targets,  # [part, C]
            "inside": step_targets,  # [part, T]
            "other_video": torch.from_numpy(video_ids[part, None] != video_ids),  # [part, B]
        }

    def loss(self, inputs: Inputs) -> Tensor:
        features = self.standardise(inputs["features"])
        change = self._changes(features[inputs["own"]])
        first_log_odds = features.new_zeros(())
        if self.pretrained:
            query_keys = self.pretrained.query_keys(inputs["words"], inputs["word_counts"])  # [part, D]
            video_keys = self.pretrained.video_keys(features)  # [B, T, D]
            fit = torch.einsum("qd,btd->qbt", query_keys, video_keys).float()  # [part, B, T]
            change = with_fit(change, pick_from_each(fit, inputs["own"]))
            first_log_odds = self.pretrained(fit)

        losses = []
        for match, boundaries in self.members:
            words = drop(inputs["words"], self.config.word_dropout, self.training)
            summary = boundaries.summarise(words, inputs["word_counts"])
            logits = boundaries(change, inputs["extent"], summary)  # [part, C]
            losses.append(functional.cross_entropy(logits, inputs["targets"]))
            if self.config.match:
                losses.append(_match_loss(match, words, features, first_log_odds, inputs))
        return torch.stack(losses).sum() / len(self.members)

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        prepared = [self.prepared_inputs(video) for video in videos]
        durations = np.array([video.duration_seconds for video in videos])
        layouts = [self._layout(inputs, seconds) for inputs, seconds in zip(prepared, durations, strict=True)]

        # The windows of all the videos go through the networks together, a block at a time.
        windows = np.concatenate([layout.windows for layout in layouts])
        open_ends = np.concatenate([layout.open_ends for layout in layouts])
        window_counts = [len(layout.windows) for layout in layouts]
        video_of_window = np.repeat(np.arange(len(videos)), window_counts)
        block_count = math.ceil(len(windows) / WINDOWS_AT_ONCE)
        keys = []
        change = []
        pretrained_keys = []
        for block in np.array_split(np.arange(len(windows)), block_count):
            steps = []
            for index in np.unique(video_of_window[block]):
                own_windows = windows[block[video_of_window[block] == index]]
                steps.append(self._step_features(prepared[index], durations[index], own_windows))
            features = self.standardise(send(torch.cat(steps), self.device))  # [block, T, D]
            keys.append(torch.stack([match.video_keys(features) for match, _ in self.members], 1))
            change.append(self._changes(features))
            if self.pretrained:
                pretrained_keys.append(self.pretrained.video_keys(features))

        is_whole_scene = np.logical_not(open_ends.any(1))
        tensors = {
            "keys": torch.cat(keys),  # [windows, members, T, H]
            "change": torch.cat(change),  # [windows, T, CHANGE_CHANNELS]
            "extent": self._extent(windows, is_whole_scene).to(self.device),  # [windows, 2]
            "windows": torch.from_numpy(windows),
            "open_ends": torch.from_numpy(open_ends),
        }
        if self.pretrained:
            tensors["pretrained_keys"] = torch.cat(pretrained_keys)  # [windows, T, D]
        by_video = {name: tensor.split(window_counts) for name, tensor in tensors.items()}
        encoded = []
        for index, video in enumerate(videos):
            # Copies, so that keeping one video does not keep them all.
            own_tensors = {name: parts[index].clone() for name, parts in by_video.items()}
            encoded.append(Encoded(video.duration_seconds, own_tensors))
        return encoded

    def chances(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> Tensor:
        """Return the chance that each span is the moment, as `[windows, C]` over the windows of all the videos.

        The chances of a window that does not fit the sentence sum to little.

        Args:
            videos: The video of each pair, from `encode`.
            words: The `[W, word_dim]` word vectors of each pair.
        """
        keys = torch.cat([video.tensors["keys"] for video in videos])
        change = torch.cat([video.tensors["change"] for video in videos])
        extent = torch.cat([video.tensors["extent"] for video in videos])
        window_counts = [len(video.tensors["keys"]) for video in videos]
        pair_of_window = torch.from_numpy(np.repeat(np.arange(len(videos)), window_counts)).to(self.device)

        query = to_device(pad_words(words), self.device)
        padded_words = query["words"]
        counts = query["word_counts"]
        # Both are [B, members, H].
        summaries = torch.stack([boundaries.summarise(padded_words, counts) for _, boundaries in self.members], 1)
        query_keys = torch.stack([match.query_keys(padded_words, counts) for match, _ in self.members], 1)

        first_log_odds = change.new_zeros(change.shape[:2])  # [windows, T]
        match_share = 1.0
        if self.pretrained:
            fit = _pretrained_fit(videos, self.pretrained.query_keys(padded_words, counts))  # [windows, T]
            change = with_fit(change, fit)
            first_log_odds = self.pretrained(fit)
            match_share = SEEN_MATCH_SHARE

        chances = []
        for first in range(0, len(keys), WINDOWS_AT_ONCE):
            block = slice(first, first + WINDOWS_AT_ONCE)
            pairs = pair_of_window[block]
            logits = self._boundary_logits(change[block], extent[block], summaries[pairs])
            log_odds = self._match_log_odds(keys[block], query_keys[pairs], first_log_odds[block])
            chances.append((logits + match_share * log_odds).softmax(1) * log_odds.sigmoid())
        return torch.cat(chances)

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        chances = self.chances(videos, words)  # [windows, C]

        # A span that reaches an open end may be part of a moment that the next window sees whole, so it counts half.
        open_ends = np.concatenate([video.tensors["open_ends"] for video in videos])  # [windows, 2]
        reaches_ends = self.spans == [0, self.config.steps]  # [C, 2]
        reaches_open_end = torch.from_numpy((open_ends[:, None] & reaches_ends).any(2)).to(self.device)
        chances = torch.where(reaches_open_end, chances / 2, chances)
        with torch.autocast(self.device.type, enabled=False):
            hit_chances = chances @ self.hits

        windows = np.concatenate([video.tensors["windows"] for video in videos])
        all_spans = torch.from_numpy(span_windows.in_seconds(windows, self.spans / self.config.steps))
        window_counts = [len(video.tensors["windows"]) for video in videos]
        spans = [part.flatten(0, 1) for part in all_spans.split(window_counts)]
        scores = [part.flatten() for part in hit_chances.split(window_counts)]
        return pad_sequence(spans, batch_first=True), pad_sequence(scores, batch_first=True, padding_value=-math.inf)

    def candidates(self, duration_seconds: float) -> np.ndarray:
        windows = span_windows.cover(duration_seconds, self.config)
        return span_windows.in_seconds(windows, self.spans / self.config.steps).reshape(-1, 2)

    def _targets(self, examples: Sequence[Example], windows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return two distributions for each example: over its window's C spans, and over its T steps."""
        truths = []  # the labelled moments, in steps of the window
        for example, (start, end) in zip(examples, windows, strict=True):
            shares = np.clip((example.moments - start) / (end - start), 0, 1)
            truths.append(shares * self.config.steps)
        span_ious = np.stack([moments.best_iou(self.spans, truth) for truth in truths])
        step_ious = np.stack([moments.best_iou(self.each_step, truth) for truth in truths])
        span_weights = (span_ious / span_ious.max(1, keepdims=True)) ** TARGET_SHARPNESS
        return _as_distributions(span_weights), _as_distributions(step_ious)

    def _boundary_logits(self, change: Tensor, extent: Tensor, summaries: Tensor) -> Tensor:
        """Return the `[windows, C]` logits of the boundary networks, averaged over the members."""
        logits = []
        for member, (_, boundaries) in enumerate(self.members):
            logits.append(boundaries(change, extent, summaries[:, member]))
        return torch.stack(logits).mean(0)

    def _match_log_odds(self, keys: Tensor, query_keys: Tensor, first_log_odds: Tensor) -> Tensor:
        """Return the `[windows, C]` log-odds that each span shows the sentence, averaged over the members.

        Each member adds to the `[windows, T]` log-odds of the pretrained match, which are zero if there is none.
        """
        if not self.config.match:
            return keys.new_zeros(len(keys), len(self.spans))
        cosines = (keys * query_keys[:, :, None]).sum(3)  # [windows, members, T]
        log_odds = []
        for member, (match, boundaries) in enumerate(self.members):
            step_log_odds = first_log_odds + match(cosines[:, member])
            log_odds.append(boundaries.span_means(step_log_odds))
        return torch.stack(log_odds).mean(0)

    def _layout(self, prepared: Inputs, duration_seconds: float) -> span_windows.WindowLayout:
        scene_spans = np.array([[0.0, duration_seconds]])
        if self.config.scenes and duration_seconds > self.config.whole_seconds:
            scene_spans = scenes.split(
                self.standardise(prepared["rows"].to(self.device)),
                duration_seconds,
                least_break=float(self.least_break),
                least_seconds=SHORTEST_SCENE_WINDOWS * self.config.window_seconds,
            )
        return span_windows.cover_scenes(scene_spans, self.config)

    def _step_features(self, prepared: Inputs, duration_seconds: float, windows: np.ndarray) -> Tensor:
        """Return the `[windows, T, D]` mean features of each step of each window."""
        if "steps" in prepared:
            return prepared["steps"]
        step_spans = span_windows.in_seconds(windows, self.each_step / self.config.steps)
        means = span_means(prepared["rows"], duration_seconds, step_spans.reshape(-1, 2))
        return means.view(len(windows), self.config.steps, -1)

    def _changes(self, features: Tensor) -> Tensor:
        if not self.config.changes:
            return features.new_zeros(*features.shape[:2], CHANGE_CHANNELS)
        return changes(features)

    def _extent(self, windows: np.ndarray, is_whole: np.ndarray) -> Tensor:
        return torch.from_numpy(span_windows.extent(windows, is_whole, self.config)).float()


def _pretrained_fit(videos: Sequence[Encoded], query_keys: Tensor) -> Tensor:
    """Return the `[windows, T]` fits of B videos with their `[B, D]` queries. The wide keys are never joined."""
    with torch.autocast(query_keys.device.type, enabled=False):
        fits = [video.tensors["pretrained_keys"] @ key for video, key in zip(videos, query_keys, strict=True)]
    return torch.cat(fits)


def _match_loss(match: Match, words: Tensor, features: Tensor, first_log_odds: Tensor, inputs: Inputs) -> Tensor:
    """Teach a `Match` where in its own video a sentence fits, and that it fits there and not in other videos.

    It adds to the `[part, B, T]` log-odds of the pretrained match, which are a single zero if there is none.
    """
    query_keys = match.query_keys(words, inputs["word_counts"])  # [part, H]
    video_keys = match.video_keys(features)  # [B, T, H]
    cosines = torch.einsum("qh,bth->qbt", query_keys, video_keys)  # [part, B, T]
    log_odds = first_log_odds + match(cosines)
    own_log_odds = pick_from_each(log_odds, inputs["own"])  # [part, T]

    moment_log_odds = (own_log_odds * inputs["inside"]).sum(1)
    miss_loss = functional.softplus(-moment_log_odds)

    is_other_video = inputs["other_video"]
    false_match_losses = functional.softplus(log_odds).mean(2) * is_other_video  # [part, B]
    false_match_loss = false_match_losses.sum(1) / is_other_video.sum(1).clamp(min=1)

    place_loss = functional.cross_entropy(own_log_odds, inputs["inside"])
    return place_loss + (miss_loss + OTHER_VIDEOS_WEIGHT * false_match_loss).mean()


def _as_distributions(weights: np.ndarray) -> Tensor:
    return torch.from_numpy(weights / weights.sum(1, keepdims=True)).float()
