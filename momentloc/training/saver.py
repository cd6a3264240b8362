"""Writes a run's checkpoints and record in the background, so that the device need not wait for the disk."""

import copy
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from torch import Tensor

from momentloc import checkpoints
from momentloc.runs.run import Run

Checkpoints = Mapping[str, Mapping[str, Tensor]]  # by the name of the file


class Saver:
    """Has at most one save under way. A failed one raises its error at the next `save` or `wait`."""

    def __init__(self, writes: bool) -> None:
        """`writes` is false in every process but the leader."""
        self.writes = writes
        self.thread = ThreadPoolExecutor(1)
        self.under_way: Future[None] | None = None

    def save(self, run: Run, states: Checkpoints) -> None:
        """Write the checkpoints in order, and then the record, all as they are now."""
        if not self.writes:
            return
        self.wait()
        copies = {name: _copy_to_cpu(state) for name, state in states.items()}
        self.under_way = self.thread.submit(_write, copy.copy(run), copies)

    def wait(self) -> None:
        under_way, self.under_way = self.under_way, None
        if under_way:
            under_way.result()


def _copy_to_cpu(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in state.items()}


def _write(run: Run, states: Checkpoints) -> None:
    for name, state in states.items():
        checkpoints.write(run.path / name, state)
    run.save()
