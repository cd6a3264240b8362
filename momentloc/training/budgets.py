"""How much memory and how many threads training uses, where the settings leave that open."""

import os

import torch

from momentloc.hardware import Hardware
from momentloc.models.base import Model
from momentloc.training.config import TrainingConfig

GIGABYTE = 2**30
CPU_BYTES = 4 * GIGABYTE  # for activations, and as much again for prepared videos
# Shares of a GPU's memory. The rest is for the weights, the optimiser, the batches on their way and validation.
ACTIVATIONS_SHARE = 0.3
PREPARED_SHARE = 0.4
USUAL_LOADERS = 4  # more threads than this mostly wait for Python's lock


def activation_bytes(config: TrainingConfig, hardware: Hardware) -> float:
    """This follows from all of a GPU's memory, not the free part, so that a resumed run divides its batches alike."""
    return config.memory_gb * GIGABYTE or ACTIVATIONS_SHARE * hardware.gpu_memory_bytes or CPU_BYTES


def prepared_bytes(config: TrainingConfig, device: torch.device) -> float:
    if config.prepared_gb:
        return config.prepared_gb * GIGABYTE
    if device.type != "cuda":
        return CPU_BYTES
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return PREPARED_SHARE * free_bytes


def loader_count(config: TrainingConfig, model: Model) -> int:
    if config.loaders:
        return config.loaders
    if not expects_prepared_inputs(model):
        return 1
    return min(os.cpu_count() or 1, USUAL_LOADERS)


def expects_prepared_inputs(model: Model) -> bool:
    """Return whether the model's own class was written for `prepare_inputs`.

    Any other, even a subclass of a built-in model, may rely on `collate` running on the CPU and in one thread.
    """
    model_class = type(model)
    return model_class.__module__.startswith("momentloc.") or "prepare_inputs" in vars(model_class)
