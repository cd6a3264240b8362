"""Tensor operations that several models share: padding sentences, running an LSTM and averaging over spans."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from momentloc.models.base import Inputs

LEAST_SPAN_ROWS = 1e-3  # a span that covers less of the video than this is empty


def pad_words(words: Sequence[Tensor]) -> Inputs:
    """Stack sentences of different lengths, with zeros after the shorter ones."""
    return {
        "words": pad_sequence(list(words), batch_first=True),  # [B, W, word_dim]
        "word_counts": torch.tensor([len(sentence) for sentence in words]),  # [B]
    }


def to_device(inputs: Inputs, device: torch.device) -> Inputs:
    # Only CUDA stages a non-blocking copy at once. Elsewhere, its source could be freed before it is read.
    non_blocking = device.type == "cuda"
    return {name: tensor.to(device, non_blocking=non_blocking) for name, tensor in inputs.items()}


def length_mask(counts: Tensor, longest: int) -> Tensor:
    """Return a `[B, longest]` mask that is true at the first `counts[b]` places of row b."""
    return torch.arange(longest, device=counts.device) < counts[:, None]


def at_last_word(states: Tensor, counts: Tensor) -> Tensor:
    """Pick from `[B, W, H]` states the `[B, H]` at the last real word of each sentence."""
    return states[torch.arange(len(states)), counts - 1]


def run_recurrent(network: nn.RNNBase, words: Tensor, counts: Tensor) -> Tensor:
    """Return the `[B, W, H]` states at each word. Neither direction reads the padding, where the states are zero."""
    packed_words = pack_padded_sequence(words.float(), counts.cpu(), batch_first=True, enforce_sorted=False)
    with recurrent_precision(words.device):
        packed_states, _ = network(packed_words)
        states, _ = pad_packed_sequence(packed_states, batch_first=True, total_length=words.shape[1])
    return states


def recurrent_precision(device: torch.device) -> AbstractContextManager[object]:
    """Keep a recurrent network in fp32.

    Under any autocast, cuDNN would use fp16 with no loss scaling, and oneDNN has 16-bit kernels for only some CPUs.
    """
    return torch.autocast(device.type, enabled=False)


def span_means(rows: Tensor, duration_seconds: float, spans: np.ndarray) -> Tensor:
    """Return the `[C, D]` means of a video's `[T, D]` rows over `[C, 2]` spans in seconds.

    A row counts in proportion to how much of it the span covers. A span outside the video has a mean of zero.
    """
    shares = np.clip(spans / duration_seconds, 0, 1)
    position = torch.from_numpy(shares * len(rows))  # [C, 2], in rows and their fractions
    row = position.long().clamp(max=len(rows) - 1)  # [C, 2], the row in which each end falls
    first_row = int(row.min())
    last_row = int(row.max())

    # Centring keeps the running sum of a long video small enough for fp32.
    covered = rows[first_row : last_row + 1]
    centre = covered.mean(0)
    centred = covered - centre

    # The sum up to an end is the sum through its row, less the part of that row that lies beyond it.
    index = row - first_row
    share_beyond = (row + 1 - position).float()[..., None]
    sums = centred.cumsum(0)[index] - share_beyond * centred[index]  # [C, 2, D]

    width = (position[:, 1:] - position[:, :1]).float()  # [C, 1]
    means = (sums[:, 1] - sums[:, 0]) / width.clamp(min=LEAST_SPAN_ROWS) + centre
    is_in_video = width > LEAST_SPAN_ROWS
    return means * is_in_video
