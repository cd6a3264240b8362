"""One member of the span model: from steps and words to span logits and match keys."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc.models import base
from momentloc.models.base import Inputs

POSITIONS = 32  # bins of relative position; one more stands for "unknown"


class Block(nn.Module):
    """A dilated residual convolution that treats padding as the video's edge."""

    def __init__(self, hidden: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.dilation, self.dropout = dilation, dropout
        self.norm = nn.LayerNorm(hidden)
        self.taps = nn.Linear(3 * hidden, hidden)

    def forward(self, steps: Tensor, real: Tensor) -> Tensor:  # [B, T, H]
        reach, count = self.dilation, steps.shape[1]
        padded = functional.pad(self.norm(steps) * real[..., None], (0, 0, reach, reach))
        taps = torch.cat([padded[:, shift : shift + count] for shift in (0, reach, 2 * reach)], 2)
        return steps + drop(self.taps(taps).relu(), self.dropout, self.training)


def drop(values: Tensor, share: float, training: bool) -> Tensor:
    """Dropout from uniform numbers, which a CPU draws several times faster than Bernoulli ones."""
    if not (training and share):
        return values
    return values * torch.rand_like(values, dtype=torch.float32).ge_(share).div_(1 - share)


class SpanNetwork(nn.Module):
    lengths: Tensor

    def __init__(
        self,
        feature_dim: int,
        word_dim: int,
        lengths: list[int],
        hidden: int,
        layers: int,
        dropout: float,
        feature_dropout: float,
    ) -> None:
        super().__init__()
        self.dropout, self.feature_dropout = dropout, feature_dropout
        self.register_buffer("lengths", torch.tensor(lengths), persistent=False)
        self.see = nn.Linear(feature_dim, 3 * hidden)  # content, change and match key
        self.novelty = nn.Linear(2, hidden)
        self.position = nn.Embedding(POSITIONS + 1, hidden)
        nn.init.normal_(self.position.weight, std=0.1)
        self.embed = nn.Linear(word_dim, hidden)
        self.gru = nn.GRU(hidden, hidden // 2, batch_first=True, bidirectional=True)
        self.summarise = nn.Linear(2 * hidden, 2 * hidden)  # query and match key
        self.fuse = nn.Linear(3 * hidden, hidden)
        self.blocks = nn.ModuleList(Block(hidden, 2 ** (layer % 4), dropout) for layer in range(layers))
        self.heads = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 3))
        self.length_prior = nn.Linear(hidden, len(lengths))
        self.match_bias = nn.Parameter(torch.tensor(-1.4))

    def read_video(self, features: Tensor, real: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """`[B, T, D]` standardised features to `[B, T, H]` clips and unit match keys."""
        content, moving, keys = self.see(drop(features, self.feature_dropout, self.training)).chunk(3, 2)
        joined = real[:, 1:, None]
        change = functional.pad(moving.diff(dim=1) * joined, (0, 0, 1, 0))
        distance = functional.pad(features.diff(dim=1).square().mean(2, keepdim=True).sqrt() * joined, (0, 0, 1, 1))
        novelty = self.novelty(torch.cat([distance[:, :-1], distance[:, 1:]], 2))
        clips = content + change + novelty + self.position(positions)
        return functional.layer_norm(clips, clips.shape[2:]).float(), functional.normalize(keys.float(), dim=2)

    def read_query(self, words: Tensor, counts: Tensor) -> Inputs:
        real = base.length_mask(counts, words.shape[1])[..., None]
        embedded = self.embed(drop(words, self.dropout, self.training)) * real
        with torch.autocast(words.device.type, enabled=False):
            states = base.run_recurrent(self.gru, embedded.float(), counts)  # [B, W, H]
        pooled = torch.cat([states.masked_fill(~real, -1).amax(1), embedded.sum(1) / counts[:, None]], 1)
        summary, key = self.summarise(pooled).chunk(2, 1)
        return {"summary": summary, "key": functional.normalize(key.float(), dim=1)}

    def span_logits(self, clips: Tensor, real: Tensor, query: Inputs) -> Tensor:
        """`[B, L, T]` for the span of each length from each step; -inf past the video's end."""
        summary = query["summary"][:, None].expand_as(clips)
        steps = self.fuse(torch.cat([clips, summary, clips * summary], 2))
        for block in self.blocks:
            steps = block(steps, real)
        start, end, inside = self.heads(steps).float().unbind(2)
        ends = self._ends(clips.shape[1])
        prior = self.length_prior(query["summary"]).float()[..., None]
        logits = start[:, None] + end[:, ends.clamp(max=end.shape[1]) - 1] + self.span_means(inside) + prior
        return logits.masked_fill(ends > real.sum(1)[:, None, None], -math.inf)

    def match(self, cosine: Tensor) -> Tensor:
        """The log-odds that footage shows the sentence."""
        return 10 * cosine.float() + self.match_bias

    def span_means(self, values: Tensor) -> Tensor:  # [B, T] -> [B, L, T]
        totals = functional.pad(values.double().cumsum(1), (1, 0))
        ends = self._ends(values.shape[1]).clamp(max=values.shape[1])
        return (totals[:, ends] - totals[:, None, :-1]).float() / self.lengths[:, None]

    def _ends(self, steps: int) -> Tensor:
        return torch.arange(steps, device=self.lengths.device) + self.lengths[:, None]
