"""One member of the span model.

Two branches meet only in the final score. The match sees what the footage shows, through one linear
map. The boundary network sees only how much the footage changes, so it has no scenes to memorise.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc.models import base

LAGS = (1, 2, 4)  # steps
CONTRAST_WIDTHS = (2, 4, 8)
CHANGE_CHANNELS = 2 * len(LAGS) + len(CONTRAST_WIDTHS) + 2
MATCH_SCALE = 10


def drop(values: Tensor, share: float, training: bool) -> Tensor:
    """Dropout from random bytes, which a CPU draws many times faster than Bernoulli numbers."""
    if not (training and share):
        return values
    words = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device).random_(-(2**63), None)
    threshold = int(share * 256)
    kept = words.view(torch.uint8)[: values.numel()].view(values.shape) >= threshold
    return values * kept.view(torch.uint8).to(values.dtype).mul_(256 / (256 - threshold))


def neighbours(steps: Tensor, reach: int) -> Tensor:
    """`[B, T, H]` to `[B, T, 3H]`, so that a linear layer is a dilated convolution."""
    padded = functional.pad(steps, (0, 0, reach, reach))
    return torch.cat([padded[:, : -2 * reach], steps, padded[:, 2 * reach :]], 2)


def changes(features: Tensor) -> Tensor:
    """`[B, T, D]` to `[B, T, CHANGE_CHANNELS]`: how much the footage changes around each step, near zero mean."""
    with torch.autocast(features.device.type, enabled=False):
        centred = features - features.mean(1, keepdim=True)
        gram = centred @ centred.mT / features.shape[2]  # [B, T, T]
        squares = gram.diagonal(dim1=1, dim2=2)
        spread = _root(squares.mean(1, keepdim=True))
        distances = [_root(squares[:, n:] + squares[:, :-n] - 2 * gram.diagonal(n, 1, 2)) for n in LAGS]
        columns = [2 * _root(squares) / spread - 2, functional.pad(2 * (distances[0] + 0.05).log() + 1, (1, 0))]
        for lag, distance in zip(LAGS, distances, strict=True):
            unusual = distance / distance.mean(1, keepdim=True) - 1
            columns += [functional.pad(unusual, (lag, 0)), functional.pad(unusual, (0, lag))]
        step = torch.arange(features.shape[1], device=features.device)
        ahead = step - step[:, None]
        for width in CONTRAST_WIDTHS:  # the mean of the steps from here on, against that of the steps before
            after, before = ((ahead >= low) & (ahead < low + width) for low in (0, -width))
            weights = functional.normalize(after.float(), 1, 1) - functional.normalize(before.float(), 1, 1)
            weights[0] = 0
            columns.append(2 * _root((weights @ gram * weights).sum(2)) / spread - 1.5)
        return torch.stack(columns, 2)


def _root(square: Tensor) -> Tensor:
    """The floor keeps rounding errors in a still picture from passing for change."""
    return (square.clamp(min=0) + 1e-4).sqrt()


class Match(nn.Module):
    """The log-odds that a step shows a sentence, from the cosine of two keys."""

    def __init__(self, feature_dim: int, word_dim: int, hidden: int, feature_dropout: float) -> None:
        super().__init__()
        self.feature_dropout = feature_dropout
        self.video = nn.Linear(feature_dim, hidden)
        self.query = nn.Linear(word_dim, hidden)
        self.bias = nn.Parameter(torch.tensor(-1.4))

    def video_keys(self, features: Tensor) -> Tensor:  # [B, T, D] -> [B, T, H]
        keys = self.video(drop(features, self.feature_dropout, self.training)).float()
        padded = functional.pad(keys, (0, 0, 1, 1))
        return functional.normalize(padded[:, :-2] + keys + padded[:, 2:], dim=2)

    def query_keys(self, words: Tensor, counts: Tensor) -> Tensor:  # [B, W, word_dim], zero padded -> [B, H]
        return functional.normalize(self.query(words.sum(1) / counts[:, None]).float(), dim=1)

    def forward(self, cosine: Tensor) -> Tensor:
        return MATCH_SCALE * cosine.float() + self.bias


class Boundaries(nn.Module):
    """A logit for each span: its start, its end, its mean inside, and its length."""

    starts: Tensor
    ends: Tensor
    length_index: Tensor

    def __init__(
        self, word_dim: int, spans: Tensor, hidden: int, layers: int, dropout: float, channels: int = CHANGE_CHANNELS
    ) -> None:
        """`spans` is `[C, 2]`, in steps."""
        super().__init__()
        self.dropout = dropout
        lengths, length_index = spans.diff()[:, 0].unique(return_inverse=True)
        for name, value in {"starts": spans[:, 0], "ends": spans[:, 1], "length_index": length_index}.items():
            self.register_buffer(name, value.clone(), persistent=False)
        self.change = nn.Linear(channels, hidden)
        self.position = nn.Parameter(0.1 * torch.randn(int(spans.max()), hidden))
        self.embed = nn.Linear(word_dim, hidden)
        self.phrases = nn.Linear(3 * hidden, hidden)
        self.summary = nn.Linear(2 * hidden, hidden)
        self.extent = nn.Linear(2, hidden)
        self.fuse = nn.Linear(3 * hidden, hidden)
        self.blocks = nn.ModuleList(nn.Linear(3 * hidden, hidden) for _ in range(layers))
        self.heads = nn.Linear(hidden, 3)
        self.length_prior = nn.Linear(hidden, len(lengths))

    def summarise(self, words: Tensor, counts: Tensor) -> Tensor:  # [B, W, word_dim] -> [B, H]
        real = base.length_mask(counts, words.shape[1])[..., None]
        embedded = self.embed(words) * real
        phrases = (self.phrases(neighbours(embedded, 1)).relu() * real).amax(1)
        return self.summary(torch.cat([phrases, embedded.sum(1) / counts[:, None]], 1))

    def forward(self, change: Tensor, extent: Tensor, summary: Tensor) -> Tensor:
        """`[B, C]`. Position counts only where `extent[:, 0]` says that the window is a whole video."""
        steps = _norm(self.change(change) + self.position * extent[:, :1, None]).to(summary.dtype)  # [B, T, H]
        summary = summary + self.extent(extent)
        query = summary[:, None].expand_as(steps)
        steps = self.fuse(torch.cat([steps, query, steps * query], 2))
        for layer, block in enumerate(self.blocks):
            steps = steps + drop(block(neighbours(_norm(steps), 2 ** (layer % 4))).relu(), self.dropout, self.training)
        start, end, inside = self.heads(_norm(steps)).float().unbind(2)
        edges = start.index_select(1, self.starts) + end.index_select(1, self.ends - 1)
        return edges + self.span_means(inside) + self.length_prior(summary).float().index_select(1, self.length_index)

    def span_means(self, values: Tensor) -> Tensor:  # [B, T] -> [B, C]
        totals = functional.pad(values.cumsum(1), (1, 0))
        return (totals.index_select(1, self.ends) - totals.index_select(1, self.starts)) / (self.ends - self.starts)


def _norm(steps: Tensor) -> Tensor:
    return functional.layer_norm(steps, steps.shape[2:])
