"""Loads models through transformers: quietly, with none of their own code, and with no weight left random."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from momentloc.encoders.model_layout import CURE
from momentloc.errors import MomentlocError, first_line, require
from momentloc.progress import abridged

LOCAL_AND_SAFE = {"local_files_only": True, "trust_remote_code": False}


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers, which would list every weight that we leave out on purpose.

    The caller must check for missing weights itself.
    """
    from transformers import logging

    had_progress_bars = logging.is_progress_bar_enabled()
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


@contextmanager
def trying(action: str) -> Iterator[None]:
    """Report any failure of transformers as "Cannot <action>"."""
    try:
        with quiet_transformers(), torch.random.fork_rng([]):
            yield
    except MomentlocError:
        raise
    except ImportError as error:  # transformers names the package in the first sentence.
        reason = first_line(error).partition(". ")[0]
        raise MomentlocError(f"Cannot {action}: {reason}.\nInstall that package with pip.") from error
    except Exception as error:  # safetensors' and the tokenizer's errors share no base class with transformers'.
        raise MomentlocError(f"Cannot {action}: {first_line(error)}\n{CURE}") from error


def is_dual_encoder(folder: Path, name: str) -> bool:
    """Whether transformers can embed both sentences and pictures with the model. Only its config is read."""
    import transformers

    with trying(f"load {name}"):
        config = transformers.AutoConfig.from_pretrained(folder, **LOCAL_AND_SAFE)
        network_class = transformers.MODEL_MAPPING.get(type(config), None)
    return hasattr(network_class, "get_text_features") and hasattr(network_class, "get_image_features")


def load_network(network_class: Any, folder: Path, name: str, **overrides: Any) -> Any:
    """The network in fp32, whatever type its weights were saved in. `overrides` replace values of its config."""
    with trying(f"load {name}"):
        network, loading = network_class.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **LOCAL_AND_SAFE, **overrides
        )
    missing = sorted(loading["missing_keys"])  # transformers would leave these random.
    require(not missing, f"{name} has no weights for {abridged(missing, 2)}.\n{CURE}")
    return network.eval()


def embeddings(output: Any, name: str) -> torch.Tensor:
    """The `[B, D]` embeddings in what `get_text_features` or `get_image_features` returned."""
    pooled = getattr(output, "pooler_output", None)
    is_one_vector_each = isinstance(pooled, torch.Tensor) and pooled.dim() == 2
    require(is_one_vector_each, f"{name} does not give one vector for a whole sentence or picture.\n{CURE}")
    assert pooled is not None
    return pooled
