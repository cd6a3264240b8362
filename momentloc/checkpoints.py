"""Read other people's weights without running their code, and write ours."""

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


def read_foreign(path: Path) -> dict[str, Tensor]:
    require(path.is_file(), f"No such file: {path}. Check the path.")
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # unpickling arbitrary bytes can raise anything
        raise MomentlocError(
            f"Cannot read {path} as plain weights ({type(error).__name__}). Give a state dict or a safetensors file."
        ) from error
    for wrapper in ("state_dict", "model_state", "model"):
        if isinstance(state, dict) and isinstance(state.get(wrapper), dict):
            state = state[wrapper]
    require(isinstance(state, dict), f"{path} holds no state dict. Give a state dict or a safetensors file.")
    return {str(key).removeprefix("module."): value for key, value in state.items() if isinstance(value, Tensor)}


def load_into(network: nn.Module, state: Mapping[str, Tensor], path: Path, cure: str) -> None:
    """Every weight of `network` must be in `state`. A classifier that it lacks is ignored."""
    wanted = {key: value for key, value in network.state_dict().items() if not key.endswith("num_batches_tracked")}
    wrong = [key for key, value in wanted.items() if key not in state or state[key].shape != value.shape]
    require(not wrong, f"{path} does not fit the network: {abridged(wrong, 2)} missing or of another shape. {cure}")
    on_meta = any(value.is_meta for value in wanted.values())
    network.load_state_dict({key: state[key].to(value.dtype) for key, value in wanted.items()}, False, on_meta)


def write(path: Path, state: Mapping[str, Tensor]) -> None:
    # Copies from a GPU, because cuDNN keeps an LSTM's weights in one shared block.
    tensors = {key: value.detach().cpu().contiguous() for key, value in state.items()}
    with files.atomic(path) as scratch:
        scratch.touch()
        usual_mode = scratch.stat().st_mode  # safetensors makes a file that only its owner can read
        try:
            save_file(tensors, scratch)
        except SafetensorError as error:
            raise OSError(first_line(error)) from error
        scratch.chmod(usual_mode)


def digest(state: Mapping[str, Tensor]) -> str:
    """SHA-256 of the weights themselves, whatever file they came in."""
    total = hashlib.sha256()
    for key in sorted(state):
        total.update(key.encode())
        total.update(state[key].detach().contiguous().numpy().data)
    return total.hexdigest()
