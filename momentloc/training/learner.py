"""One update of a model, however its batch is divided, and the state that a resume needs."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from momentloc.hardware import Hardware
from momentloc.models.base import Inputs, Model, to_device
from momentloc.training.config import TrainingConfig


@dataclass(frozen=True)
class Part:
    inputs: Inputs
    share: float  # of the whole batch's queries
    seed: int  # of its dropout, so that a resume needs no saved random state


class Learner:
    def __init__(self, model: Model, config: TrainingConfig, hardware: Hardware) -> None:
        self.model, self.config, self.hardware = model.to(hardware.device), config, hardware
        self.averaged = copy.deepcopy(model).requires_grad_(False) if config.average else model
        self.parameters = list(model.parameters())
        self.optimiser = torch.optim.AdamW(self.parameters, config.lr, weight_decay=config.weight_decay, fused=True)
        self.scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
        self.steps = 0

    def divide(self, queries: int, rank: int = 0, processes: int = 1) -> list[slice]:
        """This process's share of a batch, in parts that fit the memory budget."""
        first, end = queries * rank // processes, queries * (rank + 1) // processes
        most = max(int(self.config.memory_gb * 2**30 / max(self.model.bytes_per_query(), 1)), 1)
        size = max(math.ceil((end - first) / max(math.ceil((end - first) / most), 1)), 1)
        return [slice(start, min(start + size, end)) for start in range(first, end, size)]

    def step(self, parts: Iterable[Part]) -> float:
        """The batch's loss. If that or its gradient is not finite, NaN, and the weights are untouched."""
        self.model.train()
        self.optimiser.zero_grad()
        loss = torch.zeros((), device=self.hardware.device)
        self.scaler.scale(loss)  # makes the scale, which a process with no part also needs
        for part in parts:
            torch.manual_seed(part.seed)
            with self.hardware.autocast():
                share = self.model.loss(to_device(part.inputs, self.hardware.device)) * part.share
            with self.hardware.true_fp32():
                self.scaler.scale(share).backward()
            loss += share.detach()
        if distributed.is_available() and distributed.is_initialized():
            self._sum_over_processes(loss)
        self.scaler.unscale_(self.optimiser)
        norm = torch.nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        # In fp16 an overflowing gradient is routine: the scaler skips the step and scales down.
        if not loss.isfinite() or not (norm.isfinite() or self.scaler.is_enabled()):
            return math.nan
        if norm > self.config.clip_norm:
            torch.nn.utils.clip_grads_with_norm_(self.parameters, self.config.clip_norm, norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.steps += 1
        if self.config.average:
            decay = min(self.config.average, self.steps / (self.steps + 9))  # forgets the random start quickly
            with torch.no_grad():
                for mean, parameter in zip(self.averaged.parameters(), self.parameters, strict=True):
                    mean.lerp_(parameter, 1 - decay)
        return loss.item()

    def state(self) -> dict[str, Tensor]:
        state = {f"model.{key}": value for key, value in self.model.state_dict().items()}
        if self.config.average:
            state |= {f"averaged.{key}": value for key, value in self.averaged.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{index}.{key}": value for key, value in moments.items()}
        if scaler := self.scaler.state_dict():
            state |= {f"scaler.{key}": torch.tensor(scaler[key]) for key in ("scale", "_growth_tracker")}
        return state | {"steps": torch.tensor(self.steps)}

    def restore(self, state: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}

        self.model.load_state_dict(under("model."))
        if self.config.average:
            self.averaged.load_state_dict(under("averaged."))
        moments = {index: found for index in range(len(self.parameters)) if (found := under(f"optimiser.{index}."))}
        self.optimiser.load_state_dict({"state": moments, "param_groups": self.optimiser.state_dict()["param_groups"]})
        self.scaler.load_state_dict(self.scaler.state_dict() | {key: x.item() for key, x in under("scaler.").items()})
        self.steps = int(state["steps"])

    def start_afresh(self) -> None:
        """From the model's present weights, forgetting whatever `restore` brought."""
        self.averaged.load_state_dict(self.model.state_dict())
        self.optimiser.state.clear()
        self.scaler = torch.GradScaler(self.hardware.device.type, enabled=self.hardware.precision == "fp16")
        self.steps = 0

    def _sum_over_processes(self, loss: Tensor) -> None:
        """Unlike DistributedDataParallel, this lets shares be unequal or empty."""
        totals = [loss]
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            totals.append(parameter.grad)
        for pending in [distributed.all_reduce(total, async_op=True) for total in totals]:
            assert pending
            pending.wait()
