"""The processes that train together: those that torchrun or `accelerate launch` started, or just this one."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed

from momentloc.errors import require
from momentloc.hardware import Hardware

# Both launchers set these, WORLD_SIZE and LOCAL_RANK. torch.distributed finds the other processes through them.
LAUNCHER_VARIABLES = ("RANK", "MASTER_ADDR", "MASTER_PORT")


@dataclass(frozen=True)
class Processes:
    """This process's place among them. Only the leader writes files."""

    hardware: Hardware
    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, hardware: Hardware) -> "Processes":
        """Connect to the launcher's other processes, if there are any, and take this one's device."""
        count = int(os.environ.get("WORLD_SIZE", "1"))
        if count == 1:
            return cls(hardware)

        local_rank = int(os.environ.get("LOCAL_RANK", "0"))
        device = device_for(hardware.device, local_rank, torch.cuda.device_count())
        if device.type == "cuda":
            torch.cuda.set_device(device)

        if not distributed.is_initialized():  # the caller, or an earlier `train`, may have connected already
            unset = [name for name in LAUNCHER_VARIABLES if not os.environ.get(name)]
            require(
                not unset,
                f"WORLD_SIZE is {count}, but the environment lacks {', '.join(unset)}. "
                "Start the processes with torchrun, or unset WORLD_SIZE.",
            )
            distributed.init_process_group(distributed.get_default_backend_for_device(device))
        return cls(Hardware(device, hardware.precision), distributed.get_rank(), distributed.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, items: list[Any]) -> list[Any]:
        """Give every process the items of all of them, in order of rank."""
        if self.count == 1:
            return items
        items_by_rank: list[Any] = [None] * self.count
        distributed.all_gather_object(items_by_rank, items)
        return [item for own_items in items_by_rank for item in own_items]

    def wait(self) -> None:
        """Wait until every process has come this far."""
        if self.count > 1:
            distributed.barrier()


def device_for(chosen: torch.device, local_rank: int, gpus: int) -> torch.device:
    """Return the device of one of a machine's processes. They take its GPUs in order, from the chosen one on."""
    if chosen.type != "cuda":
        return chosen
    index = (chosen.index or 0) + local_rank
    require(index < gpus, f"Process {local_rank} needs cuda:{index}, and there are {gpus} GPUs. Start fewer processes.")
    return torch.device("cuda", index)
