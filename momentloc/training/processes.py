"""The processes that torchrun or `accelerate launch` started, or just this one."""

import os
from dataclasses import dataclass
from typing import Any

from torch import distributed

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
        device = hardware.device if hardware.device.type == "cpu" else state.device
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
