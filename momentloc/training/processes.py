"""The processes that torchrun or `accelerate launch` started, or just this one."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed

from momentloc.errors import require
from momentloc.hardware import Hardware


@dataclass(frozen=True)
class Processes:
    hardware: Hardware
    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, hardware: Hardware) -> "Processes":
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls(hardware)
        from accelerate import PartialState

        state = PartialState(cpu=hardware.device.type == "cpu")
        device = device_for(hardware.device, state.local_process_index, torch.cuda.device_count())
        if device.type == "cuda":
            torch.cuda.set_device(device)
        return cls(Hardware(device, hardware.precision), state.process_index, state.num_processes)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, items: list[Any]) -> list[Any]:
        """Every process's items, in order of rank, given to all."""
        if self.count == 1:
            return items
        parts: list[Any] = [None] * self.count
        distributed.all_gather_object(parts, items)
        return [item for part in parts for item in part]

    def wait(self) -> None:
        if self.count > 1:
            distributed.barrier()


def device_for(chosen: torch.device, local_rank: int, gpus: int) -> torch.device:
    """A machine's processes take the GPUs from the chosen one on."""
    if chosen.type != "cuda":
        return chosen
    index = (chosen.index or 0) + local_rank
    require(index < gpus, f"Process {local_rank} needs cuda:{index}, and there are {gpus} GPUs. Start fewer processes.")
    return torch.device("cuda", index)
