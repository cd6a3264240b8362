"""Tensors in a nameless file, of which the system keeps in memory as much as it has room for."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from momentloc.models.base import Inputs

ALIGNMENT_BYTES = 64


class _Stretch(NamedTuple):
    first_byte: int
    end_byte: int
    dtype: torch.dtype
    shape: torch.Size


def map_to_disk(all_inputs: Iterable[Inputs], folder: Path, most_bytes: float) -> list[Inputs]:
    """Write inputs to a file until it holds `most_bytes`, and return memory-mapped copies of those that were written.

    The file has no name, so its space comes back when the last copy is dropped, even if the process is killed.
    """
    all_places = []
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(ALIGNMENT_BYTES))  # an empty file cannot be mapped
        for inputs in all_inputs:
            if file.tell() + size_bytes(inputs) > most_bytes:
                break
            all_places.append({name: _append(file, tensor) for name, tensor in inputs.items()})
        file.flush()
        whole_file = torch.from_numpy(np.memmap(file, mode="r+"))
    return [{name: _view(whole_file, place) for name, place in places.items()} for places in all_places]


def size_bytes(inputs: Inputs) -> int:
    return sum(tensor.nbytes for tensor in inputs.values())


def _append(file: BinaryIO, tensor: Tensor) -> _Stretch:
    first_byte = file.tell()
    file.write(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    file.write(bytes(-tensor.nbytes % ALIGNMENT_BYTES))
    return _Stretch(first_byte, first_byte + tensor.nbytes, tensor.dtype, tensor.shape)


def _view(whole_file: Tensor, place: _Stretch) -> Tensor:
    return whole_file[place.first_byte : place.end_byte].view(place.dtype).view(place.shape)
