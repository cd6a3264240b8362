"""Reads other people's weight files without running any code in them, and writes our own."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from momentloc import files
from momentloc.errors import MomentlocError, first_line, require
from momentloc.progress import abridged

WRAPPER_KEYS = ("state_dict", "model_state", "model")  # Training scripts save the weights under one of these.


def read_foreign(path: Path) -> dict[str, Tensor]:
    """Return the tensors of a safetensors file or a pickled checkpoint, without DataParallel's prefix."""
    require(path.is_file(), f"No such file: {path}. Check the path.")
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # Unpickling arbitrary bytes can raise anything.
        raise MomentlocError(
            f"Cannot read {path} as plain weights ({type(error).__name__}). Give a state dict or a safetensors file."
        ) from error
    for wrapper in WRAPPER_KEYS:
        if isinstance(state, dict) and isinstance(state.get(wrapper), dict):
            state = state[wrapper]
    require(isinstance(state, dict), f"{path} holds no state dict. Give a state dict or a safetensors file.")
    return {str(key).removeprefix("module."): value for key, value in state.items() if isinstance(value, Tensor)}


def load_into(network: nn.Module, state: Mapping[str, Tensor], path: Path, cure: str) -> None:
    """Load every weight of `network` from `state`. Extra entries, such as a classifier's, are ignored."""
    wanted = {key: value for key, value in network.state_dict().items() if not key.endswith("num_batches_tracked")}
    wrong = [key for key, value in wanted.items() if key not in state or state[key].shape != value.shape]
    require(not wrong, f"{path} does not fit the network: {abridged(wrong, 2)} missing or of another shape. {cure}")
    converted = {key: state[key].to(value.dtype) for key, value in wanted.items()}
    # A network on the meta device has no storage to copy into, so it takes the tensors themselves.
    is_on_meta = any(value.is_meta for value in wanted.values())
    network.load_state_dict(converted, strict=False, assign=is_on_meta)


def write(path: Path, state: Mapping[str, Tensor]) -> None:
    """Save the weights as a safetensors file, atomically."""
    # cuDNN keeps an LSTM's weights in one shared block, which safetensors refuses. Moving them to the CPU parts them.
    tensors = {key: value.detach().cpu().contiguous() for key, value in state.items()}
    with files.atomic(path) as scratch:
        scratch.touch()
        usual_mode = scratch.stat().st_mode  # safetensors makes a file that only its owner can read.
        try:
            save_file(tensors, scratch)
        except SafetensorError as error:
            raise OSError(first_line(error)) from error
        scratch.chmod(usual_mode)


def digest(state: Mapping[str, Tensor]) -> str:
    """Return the SHA-256 of the weights themselves, which does not depend on the file that they came in."""
    total = hashlib.sha256()
    for key in sorted(state):
        total.update(key.encode())
        total.update(state[key].detach().contiguous().numpy().data)
    return total.hexdigest()
