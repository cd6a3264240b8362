"""Tensor operations that several models share: padding, moving to the device, and running an LSTM.

None of them makes the CPU wait for a GPU, so that a training step can be queued while the one before it runs.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.weak import WeakTensorKeyDictionary

from momentloc.models import batch_memory
from momentloc.models.base import Inputs

# The CPU's own copy of each tensor of word counts that `to_device` has moved.
_COUNTS_ON_CPU = WeakTensorKeyDictionary()


def stack_padded(tensors: Sequence[Tensor]) -> Tensor:
    """Stack `[length, ...]` tensors, with zeros after the shorter ones. Unlike torch's own, it fills nothing twice."""
    longest = max(len(tensor) for tensor in tensors)
    stacked = batch_memory.new_empty(tensors[0], len(tensors), longest, *tensors[0].shape[1:])
    for place, tensor in zip(stacked, tensors, strict=True):
        place[: len(tensor)].copy_(tensor)
        place[len(tensor) :].zero_()
    return stacked


def pad_words(words: Sequence[Tensor]) -> Inputs:
    """Stack sentences of different lengths, with zeros after the shorter ones."""
    return {
        "words": pad_sequence(list(words), batch_first=True),  # [B, W, word_dim]
        "word_counts": torch.tensor([len(sentence) for sentence in words]),  # [B]
    }


def word_counts_on_cpu(inputs: Inputs) -> Tensor:
    """Return the `[B]` lengths of the sentences. This waits for the device only if they were changed there."""
    counts = inputs["word_counts"]
    is_unchanged = counts in _COUNTS_ON_CPU and not counts.is_inference() and counts._version == 0
    return _COUNTS_ON_CPU[counts] if is_unchanged else counts.cpu()


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Return the tensor on the device, without waiting for the work that is queued there."""
    if device.type == "cuda" and tensor.is_cpu:
        # Torch keeps pinned memory until the copy is done. On other devices the source could be freed too soon.
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_device(inputs: Inputs, device: torch.device) -> Inputs:
    moved = {name: send(tensor, device) for name, tensor in inputs.items()}
    counts = inputs.get("word_counts")
    if counts is not None and counts.is_cpu and device.type != "cpu":
        _COUNTS_ON_CPU[moved["word_counts"]] = counts
    return moved


def length_mask(counts: Tensor, longest: int) -> Tensor:
    """Return a `[B, longest]` mask that is true at the first `counts[b]` places of row b."""
    return torch.arange(longest, device=counts.device) < counts[:, None]


def pick_from_each(rows: Tensor, places: Tensor) -> Tensor:
    """Pick place `places[b]` from row b of `[B, N, ...]` rows, giving `[B, ...]`."""
    return rows[torch.arange(len(rows), device=rows.device), places]


def at_last_word(states: Tensor, counts: Tensor) -> Tensor:
    """Pick from `[B, W, H]` states the `[B, H]` at the last real word of each sentence."""
    return pick_from_each(states, counts - 1)


def run_recurrent(network: nn.RNNBase, words: Tensor, counts_on_cpu: Tensor) -> Tensor:
    """Return the `[B, W, H]` states at each word. Neither direction reads the padding, where the states are zero."""
    # Packing can sort the sentences itself, but then it waits for the device twice.
    sorted_counts, longest_first = counts_on_cpu.sort(descending=True)
    sorted_words = words.float().index_select(0, send(longest_first, words.device))
    packed_words = pack_padded_sequence(sorted_words, sorted_counts, batch_first=True)
    with recurrent_precision(words.device):
        packed_states, _ = network(packed_words)
        sorted_states, _ = pad_packed_sequence(packed_states, batch_first=True, total_length=words.shape[1])
    return sorted_states.index_select(0, send(longest_first.argsort(), words.device))


def recurrent_precision(device: torch.device) -> AbstractContextManager[object]:
    """Keep a recurrent network in fp32.

    Under any autocast, cuDNN would use fp16 with no loss scaling, and oneDNN has 16-bit kernels for only some CPUs.
    """
    return torch.autocast(device.type, enabled=False)
