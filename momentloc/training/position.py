"""How far training has come. This is saved in the same file as the weights, so that the two always agree."""

import json
from dataclasses import dataclass, field

import torch
from torch import Tensor

from momentloc.results import Epoch
from momentloc.runs.run import merit


@dataclass
class Position:
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0  # counted from 1, and 0 for the weights that the run began with
    first_merit: float | None = None  # of imported weights, which an epoch must beat to replace them
    # The rest describe the epoch that is under way.
    batches: int = 0
    loss_sum: float = 0
    seconds: float = 0

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> "Position":
        return cls(**json.loads(tensor.numpy().tobytes()))

    def to_tensor(self) -> Tensor:
        """Return the bytes of its JSON, which a checkpoint can hold beside the weights."""
        encoded = json.dumps(vars(self)).encode()
        return torch.frombuffer(bytearray(encoded), dtype=torch.uint8)

    @property
    def epoch(self) -> int:
        """The number of the epoch that is under way, counted from 1."""
        return len(self.history) + 1

    @property
    def best_merit(self) -> float | None:
        if not self.best_epoch:
            return self.first_merit
        return merit(self.history[self.best_epoch - 1]["val"])

    @property
    def is_at_best_weights(self) -> bool:
        """Whether no step has been taken since the best epoch."""
        return self.best_epoch == len(self.history) and not self.batches
