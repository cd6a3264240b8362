"""The two networks that make up one member of the `span` model. They meet only in the final score.

`Match` sees what the footage shows, through one linear map. `Boundaries` sees only how much the footage changes, so
it cannot memorise scenes.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc.models.tensors import length_mask

LAGS = (1, 2, 4)  # a step is compared with those that are this many steps before and after it
CONTRAST_WIDTHS = (2, 4, 8)  # the mean of this many steps after a point is compared with that of as many before it
CHANGE_CHANNELS = 2 + 2 * len(LAGS) + len(CONTRAST_WIDTHS)
MATCH_SCALE = 10  # turns a cosine into log-odds
FIRST_MATCH_BIAS = -1.4  # the log-odds of a match before training, for a chance of about a fifth
DILATION_CYCLE = 4  # the convolutions reach 1, 2, 4 and 8 steps, and then start again


def drop(values: Tensor, share: float, training: bool) -> Tensor:
    """Apply dropout with random bytes, which a CPU draws many times faster than Bernoulli numbers."""
    if not training or not share:
        return values
    count = values.numel()
    integers = torch.empty(math.ceil(count / 8), dtype=torch.int64, device=values.device)
    integers.random_(-(2**63), None)  # over the whole range, so that all eight bytes are uniform
    random_bytes = integers.view(torch.uint8)[:count].view(values.shape)

    threshold = int(share * 256)
    is_kept = random_bytes >= threshold
    factors = is_kept.view(torch.uint8).to(values.dtype).mul_(256 / (256 - threshold))
    return values * factors


def with_neighbours(steps: Tensor, reach: int) -> Tensor:
    """Join each of `[B, T, H]` steps with those `reach` before and after it, giving `[B, T, 3 * H]`.

    A linear layer on the result is a dilated convolution.
    """
    padded = functional.pad(steps, (0, 0, reach, reach))
    earlier = padded[:, : -2 * reach]
    later = padded[:, 2 * reach :]
    return torch.cat([earlier, steps, later], 2)


def changes(features: Tensor) -> Tensor:
    """Measure how much `[B, T, D]` features change around each step, giving `[B, T, CHANGE_CHANNELS]`.

    Every channel comes from distances between steps. The constants bring each near zero mean and unit size.
    """
    with torch.autocast(features.device.type, enabled=False):
        centred = features - features.mean(1, keepdim=True)
        gram = centred @ centred.mT / features.shape[2]  # [B, T, T]
        squares = gram.diagonal(dim1=1, dim2=2)  # [B, T]: each step's squared distance from the window's mean
        spread = _root(squares.mean(1, keepdim=True))  # [B, 1]

        distances = {}  # [B, T - lag] for each lag
        for lag in LAGS:
            products = gram.diagonal(lag, dim1=1, dim2=2)
            distances[lag] = _root(squares[:, lag:] + squares[:, :-lag] - 2 * products)

        distance_from_mean = 2 * _root(squares) / spread - 2
        log_distance_from_previous = 2 * (distances[1] + 0.05).log() + 1
        channels = [distance_from_mean, functional.pad(log_distance_from_previous, (1, 0))]

        for lag, distance in distances.items():
            relative_distance = distance / distance.mean(1, keepdim=True) - 1
            channels.append(functional.pad(relative_distance, (lag, 0)))  # from the earlier step
            channels.append(functional.pad(relative_distance, (0, lag)))  # to the later step

        for width in CONTRAST_WIDTHS:
            channels.append(2 * _contrast(gram, width) / spread - 1.5)
        return torch.stack(channels, 2)


def _contrast(gram: Tensor, width: int) -> Tensor:
    """Return the `[B, T]` distance from the mean of the `width` steps before each step to that of the next ones."""
    step = torch.arange(gram.shape[1], device=gram.device)
    offset = step - step[:, None]  # [T, T]
    is_after = (offset >= 0) & (offset < width)
    is_before = (offset >= -width) & (offset < 0)
    mean_after = functional.normalize(is_after.float(), p=1, dim=1)
    mean_before = functional.normalize(is_before.float(), p=1, dim=1)
    weights = mean_after - mean_before
    weights[0].zero_()  # nothing comes before the first step
    return _root((weights @ gram * weights).sum(2))


def _root(square: Tensor) -> Tensor:
    """Take a square root with a floor, so that rounding errors in a still picture do not look like change."""
    return (square.clamp(min=0) + 1e-4).sqrt()


class Match(nn.Module):
    """Gives the log-odds that a step shows a sentence, from the cosine of the step's key with the sentence's."""

    def __init__(self, feature_dim: int, word_dim: int, hidden: int, feature_dropout: float) -> None:
        super().__init__()
        self.feature_dropout = feature_dropout
        self.video = nn.Linear(feature_dim, hidden)
        self.query = nn.Linear(word_dim, hidden)
        self.bias = nn.Parameter(torch.tensor(FIRST_MATCH_BIAS))

    def video_keys(self, features: Tensor) -> Tensor:
        """Turn `[B, T, D]` features into `[B, T, H]` unit keys, each smoothed with its two neighbours."""
        features = drop(features, self.feature_dropout, self.training)
        keys = self.video(features).float()
        padded = functional.pad(keys, (0, 0, 1, 1))
        smoothed = padded[:, :-2] + keys + padded[:, 2:]
        return functional.normalize(smoothed, dim=2)

    def query_keys(self, words: Tensor, counts: Tensor) -> Tensor:
        """Turn `[B, W, word_dim]` words, padded with zeros, into `[B, H]` unit keys."""
        mean_word = words.sum(1) / counts[:, None]
        return functional.normalize(self.query(mean_word).float(), dim=1)

    def forward(self, cosine: Tensor) -> Tensor:
        return MATCH_SCALE * cosine.float() + self.bias


class Boundaries(nn.Module):
    """Gives each of `[C, 2]` spans, in steps, a logit: the sum of terms for its start, end, inside and length."""

    starts: Tensor  # [C]
    ends: Tensor  # [C]
    length_index: Tensor  # [C]: which of the distinct lengths each span has

    def __init__(
        self, word_dim: int, spans: Tensor, hidden: int, layers: int, dropout: float, channels: int = CHANGE_CHANNELS
    ) -> None:
        super().__init__()
        self.dropout = dropout
        lengths, length_index = spans.diff()[:, 0].unique(return_inverse=True)
        self.register_buffer("starts", spans[:, 0].clone(), persistent=False)
        self.register_buffer("ends", spans[:, 1].clone(), persistent=False)
        self.register_buffer("length_index", length_index, persistent=False)

        step_count = int(spans.max())
        self.change = nn.Linear(channels, hidden)
        self.position = nn.Parameter(0.1 * torch.randn(step_count, hidden))
        self.embed = nn.Linear(word_dim, hidden)
        self.phrases = nn.Linear(3 * hidden, hidden)
        self.summary = nn.Linear(2 * hidden, hidden)
        self.extent = nn.Linear(2, hidden)
        self.fuse = nn.Linear(3 * hidden, hidden)
        self.blocks = nn.ModuleList(nn.Linear(3 * hidden, hidden) for _ in range(layers))
        self.heads = nn.Linear(hidden, 3)
        self.length_prior = nn.Linear(hidden, len(lengths))

    def summarise(self, words: Tensor, counts: Tensor) -> Tensor:
        """Turn `[B, W, word_dim]` words into `[B, H]` summaries, from their three-word phrases and their mean."""
        is_real = length_mask(counts, words.shape[1])[..., None]  # [B, W, 1]
        embedded = self.embed(words) * is_real  # [B, W, H]
        phrases = self.phrases(with_neighbours(embedded, 1)).relu() * is_real
        strongest_phrase = phrases.amax(1)
        mean_word = embedded.sum(1) / counts[:, None]
        return self.summary(torch.cat([strongest_phrase, mean_word], 1))

    def forward(self, change: Tensor, extent: Tensor, summary: Tensor) -> Tensor:
        """Return `[B, C]` logits, from `[B, T, channels]` changes, `[B, 2]` extents and `[B, H]` summaries."""
        # A step's position means something only if the window is a whole video.
        is_whole_video = extent[:, :1, None]
        steps = self.change(change) + self.position * is_whole_video  # [B, T, H]
        steps = _norm(steps).to(summary.dtype)

        summary = summary + self.extent(extent)
        query = summary[:, None].expand_as(steps)
        steps = self.fuse(torch.cat([steps, query, steps * query], 2))

        for layer, block in enumerate(self.blocks):
            reach = 2 ** (layer % DILATION_CYCLE)
            update = block(with_neighbours(_norm(steps), reach)).relu()
            steps = steps + drop(update, self.dropout, self.training)

        as_start, as_end, as_inside = self.heads(_norm(steps)).float().unbind(2)  # each [B, T]
        edge_logits = as_start.index_select(1, self.starts) + as_end.index_select(1, self.ends - 1)
        inside_logits = self.span_means(as_inside)
        length_logits = self.length_prior(summary).float().index_select(1, self.length_index)
        return edge_logits + inside_logits + length_logits

    def span_means(self, values: Tensor) -> Tensor:
        """Average `[B, T]` values over each span, giving `[B, C]`."""
        running_sums = functional.pad(values.cumsum(1), (1, 0))
        sums = running_sums.index_select(1, self.ends) - running_sums.index_select(1, self.starts)
        return sums / (self.ends - self.starts)


def _norm(steps: Tensor) -> Tensor:
    return functional.layer_norm(steps, steps.shape[2:])
