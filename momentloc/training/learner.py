"""One update of a model, however its batch is divided, and the state that a resume needs."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from momentloc.hardware import Hardware
from momentloc.models.base import Inputs, Model
from momentloc.models.tensors import to_device
from momentloc.training import budgets
from momentloc.training.config import TrainingConfig

SEED_LIMIT = 2**62  # a part's seed is drawn below this
AVERAGE_WARM_UP_STEPS = 9  # the average's decay is at most steps / (steps + this), so it soon forgets the random start


@dataclass(frozen=True)
class Part:
    """Some of a batch's queries, which go through the model together."""

    inputs: Inputs
    share: float  # the share of the whole batch's queries that it holds
    seed: int  # seeds its dropout, so that a resume needs no saved random state


class Learner:
    """A model with its optimiser. `averaged` is the model to answer with: a moving average, or the model itself."""

    def __init__(self, model: Model, config: TrainingConfig, hardware: Hardware) -> None:
        self.model = model.to(hardware.device)
        self.config = config
        self.hardware = hardware
        self.averaged = copy.deepcopy(model).requires_grad_(False) if config.average else model
        self.parameters = list(model.parameters())
        self.optimiser = torch.optim.AdamW(self.parameters, config.lr, weight_decay=config.weight_decay, fused=True)
        self.scaler = self._new_scaler()
        self.steps = 0

    def divide(self, queries: int, rank: int = 0, processes: int = 1) -> list[slice]:
        """Return one process's share of a batch of this many queries, in nearly equal parts that fit the budget."""
        first = queries * rank // processes
        end = queries * (rank + 1) // processes
        own_count = end - first
        if own_count == 0:
            return []

        budget_bytes = budgets.activation_bytes(self.config, self.hardware)
        query_bytes = max(self.model.bytes_per_query(), 1)
        largest_part = max(int(budget_bytes / query_bytes), 1)
        part_count = math.ceil(own_count / largest_part)
        part_size = math.ceil(own_count / part_count)
        return [slice(start, min(start + part_size, end)) for start in range(first, end, part_size)]

    def step(self, parts: Iterable[Part]) -> Tensor:
        """Update the weights, and return the batch's loss. Nothing here waits for the device.

        The loss is NaN if it or its gradient is not finite. The weights are then ruined, and must not be saved.
        """
        self.model.train()
        self.optimiser.zero_grad()
        loss = self._accumulate_gradients(parts)
        if distributed.is_available() and distributed.is_initialized():
            self._sum_over_processes(loss)

        self.scaler.unscale_(self.optimiser)
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        # In fp16 an overflowing gradient is routine: the scaler skips the step, and lowers its scale.
        if not self.scaler.is_enabled():
            loss = loss.masked_fill(~norm.isfinite(), math.nan)

        # Clipping a small gradient changes nothing, but only a CPU can look at the norm without waiting.
        if not norm.is_cpu or norm > self.config.clip_norm:
            torch.nn.utils.clip_grads_with_norm_(self.parameters, self.config.clip_norm, norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.steps += 1
        if self.config.average:
            self._update_average()
        return loss

    def state(self) -> dict[str, Tensor]:
        """Return all that `restore` needs, as one flat dictionary of tensors."""
        state = _with_prefix("model.", self.model.state_dict())
        if self.config.average:
            state |= _with_prefix("averaged.", self.averaged.state_dict())
        for index, parameter_state in self.optimiser.state_dict()["state"].items():
            state |= _with_prefix(f"optimiser.{index}.", parameter_state)
        scaler_state = self.scaler.state_dict()
        if scaler_state:  # it is empty except in fp16
            for key in "scale", "_growth_tracker":
                state[f"scaler.{key}"] = torch.tensor(scaler_state[key])
        state["steps"] = torch.tensor(self.steps)
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up what `state` returned, but keep the present learning rate."""
        self.model.load_state_dict(_under_prefix("model.", state))
        if self.config.average:
            self.averaged.load_state_dict(_under_prefix("averaged.", state))

        optimiser_state = {}
        for index in range(len(self.parameters)):
            parameter_state = _under_prefix(f"optimiser.{index}.", state)
            if parameter_state:
                optimiser_state[index] = parameter_state
        present_settings = self.optimiser.state_dict()["param_groups"]
        self.optimiser.load_state_dict({"state": optimiser_state, "param_groups": present_settings})

        scaler_state = {key: value.item() for key, value in _under_prefix("scaler.", state).items()}
        self.scaler.load_state_dict(self.scaler.state_dict() | scaler_state)
        self.steps = int(state["steps"])

    def start_afresh(self) -> None:
        """Keep the model's present weights, and forget the average, the optimiser's state and the count of steps."""
        self.averaged.load_state_dict(self.model.state_dict())
        self.optimiser.state.clear()
        self.scaler = self._new_scaler()
        self.steps = 0

    def _new_scaler(self) -> torch.GradScaler:
        return torch.GradScaler(self.hardware.device.type, enabled=self.hardware.precision == "fp16")

    def _accumulate_gradients(self, parts: Iterable[Part]) -> Tensor:
        """Add each part's gradient to the parameters, and return the parts' share of the batch's loss."""
        device = self.hardware.device
        loss = torch.zeros((), device=device)
        self.scaler.scale(loss)  # creates the scale, which a process that has no part also needs
        for part in parts:
            torch.manual_seed(part.seed)
            with self.hardware.autocast():
                part_loss = self.model.loss(to_device(part.inputs, device)) * part.share
            with self.hardware.rounding():
                self.scaler.scale(part_loss).backward()
            loss += part_loss.detach()
        return loss

    def _sum_over_processes(self, loss: Tensor) -> None:
        """Sum the loss and the gradients in place. Unlike DistributedDataParallel, this allows an empty share."""
        totals = [loss]
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            totals.append(parameter.grad)
        requests = [distributed.all_reduce(total, async_op=True) for total in totals]
        for request in requests:
            assert request
            request.wait()

    @torch.no_grad()
    def _update_average(self) -> None:
        decay = min(self.config.average, self.steps / (self.steps + AVERAGE_WARM_UP_STEPS))
        torch._foreach_lerp_(list(self.averaged.parameters()), list(self.parameters), 1 - decay)


def _with_prefix(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + key: value for key, value in state.items()}


def _under_prefix(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
