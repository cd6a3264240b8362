"""How `span` starts from the match of an image-text model, when its frames and words both come from that model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc.models.calibration import Standardise, sample_examples, sample_rows
from momentloc.models.scorer import Example
from momentloc.models.span_network import Match
from momentloc.models.tensors import at_last_word

# Some frames score high for any sentence, so this share of the mean training sentence is subtracted from each one.
MEAN_SENTENCE_SHARE = 0.75
LEAST_SPREAD = 0.01  # of the cosines, so that those of a still picture are not blown up
FIRST_LOG_ODDS = 0.5  # what one unit of fit is worth before training
CHANNEL_SCALE = 2  # within one window the fit varies by about half a unit
GAIN_RATE = 2  # lets a correction reach its full size within the first few hundred updates


class PretrainedMatch(nn.Module):
    """Gives the *fit* of a step and a sentence: their cosine, in standard deviations over the training data."""

    mean_sentence: Tensor  # [D]
    spread: Tensor

    def __init__(self, feature_dim: int) -> None:
        super().__init__()
        self.register_buffer("mean_sentence", torch.zeros(feature_dim))
        self.register_buffer("spread", torch.tensor(1.0))
        self.trust = nn.Parameter(torch.tensor(1.0))

    def calibrate(self, examples: Sequence[Example], standardise: Standardise) -> None:
        sample = sample_examples(examples)
        if not sample:
            return
        sentences = torch.stack([example.words[-1] for example in sample])  # [sample, D]
        self.mean_sentence.copy_(functional.normalize(sentences, dim=1).mean(0))

        cosines = []
        for example, direction in zip(sample, self._directions(sentences), strict=True):
            rows = standardise(sample_rows(example.video))  # [rows, D]
            cosines.append(self.video_keys(rows) @ direction)
        self.spread.copy_(torch.cat(cosines).std(correction=0).clamp(min=LEAST_SPREAD))

    def video_keys(self, features: Tensor) -> Tensor:
        """Turn `[..., D]` standardised features into keys of the same shape."""
        return functional.normalize(features, dim=-1)

    def query_keys(self, words: Tensor, counts: Tensor) -> Tensor:
        """Turn `[B, W, D]` words into `[B, D]` keys. The product of one with a video's key is their fit."""
        sentences = at_last_word(words, counts)  # the last row stands for the whole sentence
        return self._directions(sentences) / self.spread

    def forward(self, fit: Tensor) -> Tensor:
        """Turn `[..., T]` fits into log-odds, each smoothed with its two neighbours."""
        padded = torch.cat([fit[..., :1], fit, fit[..., -1:]], -1)
        smoothed = (padded[..., :-2] + fit + padded[..., 2:]) / 3
        return FIRST_LOG_ODDS * self.trust * smoothed

    def _directions(self, sentences: Tensor) -> Tensor:
        units = functional.normalize(sentences, dim=1)
        return functional.normalize(units - MEAN_SENTENCE_SHARE * self.mean_sentence, dim=1)


class Correction(Match):
    """A `Match` that is added to the pretrained one. It starts at zero, so its random weights blur nothing."""

    def __init__(self, feature_dim: int, word_dim: int, hidden: int, feature_dropout: float) -> None:
        super().__init__(feature_dim, word_dim, hidden, feature_dropout)
        self.gain = nn.Parameter(torch.tensor(0.0))

    def forward(self, cosine: Tensor) -> Tensor:
        return super().forward(GAIN_RATE * self.gain * cosine.float())


def with_fit(change: Tensor, fit: Tensor) -> Tensor:
    """Add `[B, T]` fits to the boundary network's `[B, T, channels]` input, as one more channel.

    Only the curve's shape says where a moment is, so its level is removed.
    """
    centred = fit - fit.mean(1, keepdim=True)
    return torch.cat([change, CHANNEL_SCALE * centred[..., None]], 2)
