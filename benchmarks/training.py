"""Time a whole 2D-TAN training step: the plain dense fp32 network, then ours.

Needs only torch, numpy and filelock. Each measurement runs in a process of its own.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from momentloc import datasets, settings
from momentloc.hardware import Hardware
from momentloc.models.scorer import Example, Video
from momentloc.models.tan.model import Tan
from momentloc.process import reuse_freed_memory
from momentloc.training.config import resolve
from momentloc.training.learner import Learner, Part

BATCH = 32  # every time is reported for a batch of this size
WORD_DIM = 300
SENTENCE_WORDS = 10


@dataclass(frozen=True)
class Workload:
    """A typical video of a dataset."""

    rows: int
    feature_dim: int
    dense_cpu_batch: int  # a batch that the dense network can run on a small CPU


WORKLOADS = {
    "charades": Workload(rows=180, feature_dim=4096, dense_cpu_batch=32),
    "activitynet": Workload(rows=440, feature_dim=500, dense_cpu_batch=2),
    "tacos": Workload(rows=700, feature_dim=4096, dense_cpu_batch=1),
}


@dataclass(frozen=True)
class Side:
    """One of the two set-ups that are compared."""

    name: str
    overrides: dict
    hardware: Hardware
    batch: int


@dataclass(frozen=True)
class StepCost:
    seconds: float
    peak_gb: float
    share_of_matmul: float  # the map network's FLOP/s, as a share of those of a large matrix product


def clock(hardware: Hardware) -> float:
    if hardware.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def matmul_flops_per_second(hardware: Hardware) -> float:
    """Measure the speed of a large matrix product in this precision."""
    side = 2048 if hardware.device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=hardware.device, dtype=hardware.dtype)
    times = []
    for _ in range(5):
        start = clock(hardware)
        matrix @ matrix
        times.append(clock(hardware) - start)
    return 2 * side**3 / min(times)


def map_flops(model: Tan, hardware: Hardware) -> float:
    """Count the arithmetic that the map network really does for one query, forward and backward."""
    network = model.map_network
    form = network.form_for(hardware.device)
    multiplications = 0  # for each output channel
    if form == "tiled":
        for layer in network.tile_plan(hardware.device, hardware.dtype).layers:
            products = 3 * len(layer.inputs) * network.hidden
            transforms = 3 * layer.inputs.numel() + 2 * layer.outputs.numel()
            multiplications += layer.tile_count * (products + transforms)
    else:
        layer_count = len(network.convs)
        radius = network.kernel // 2
        for layer in range(layer_count):
            reach = layer_count - 1 - layer if form == "plain" else network.reach_after(layer)
            cells = (network.clips + 2 * radius * reach) ** 2
            multiplications += 3 * cells * network.kernel**2 * network.hidden
    return 2 * network.hidden * multiplications


def peak_bytes(hardware: Hardware) -> int:
    if hardware.device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def time_step(learner: Learner, video: Video, batch: int) -> float:
    """Return the seconds of one step, including the preparation of its batch."""
    start = clock(learner.hardware)
    moment = np.array([[5.0, 14.0]])
    examples = [Example(video, torch.randn(SENTENCE_WORDS, WORD_DIM), moment) for _ in range(batch)]

    def prepare(part: slice) -> Part:
        inputs = learner.model.collate(examples, part, np.random.default_rng(0))
        return Part(inputs, share=(part.stop - part.start) / batch, seed=0)

    learner.step(prepare(part) for part in learner.divide(batch))
    return clock(learner.hardware) - start


def measure(dataset: str, side: Side, steps: int) -> StepCost:
    reuse_freed_memory()  # for both sides, as `train` does
    torch.set_flush_denormal(True)
    hardware = side.hardware
    workload = WORKLOADS[dataset]
    config, training = resolve("2d-tan", datasets.get(dataset), side.overrides)
    learner = Learner(Tan(config, workload.feature_dim, WORD_DIM), training, hardware)
    video = Video("v", 30.0, read=torch.rand(workload.rows, workload.feature_dim).detach)

    # The first step also makes the tile plans, the kernels and the optimiser's state, so it is not counted.
    warm_up_batch = 1 if hardware.device.type == "cpu" else side.batch
    time_step(learner, video, warm_up_batch)
    step_seconds = float(np.mean([time_step(learner, video, side.batch) for _ in range(steps)]))

    # The update costs the same at any batch, so it must not be scaled up with the rest.
    start = clock(hardware)
    learner.optimiser.step()
    update_seconds = clock(hardware) - start
    seconds = (step_seconds - update_seconds) * BATCH / side.batch + update_seconds

    peak_gb = peak_bytes(hardware) / 1e9
    flops_per_second = BATCH * map_flops(learner.model, hardware) / seconds
    return StepCost(seconds, peak_gb, flops_per_second / matmul_flops_per_second(hardware))


def measure_in_new_process(dataset: str, side: Side, steps: int) -> StepCost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, dataset, side, steps).result()


def print_row(dataset: str, side: Side, cost: StepCost, baseline: StepCost) -> None:
    speed_up = baseline.seconds / cost.seconds
    figures = f"{cost.seconds:9.2f}{speed_up:7.1f}{cost.peak_gb:9.1f}{cost.share_of_matmul:11.0%}"
    note = "" if side.batch == BATCH else "  (scaled)"
    print(f"{dataset:12}{side.name:12}{side.batch:7}{figures}{note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=WORKLOADS, action="append")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--steps", type=int, default=2, help="the mean of this many is reported")
    parser.add_argument("--dense-batch", type=int, help="default: 32, or what fits in memory on a CPU")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    overrides = settings.read(None, arguments.set, "train")
    hardware = Hardware.choose(arguments.device, arguments.precision)

    print(f"Batch {BATCH} on {hardware}, {torch.get_num_threads()} threads")
    print(f"{'':24}{'run at':>7}{'s/step':>9}{'ratio':>7}{'peak GB':>9}{'of matmul':>11}")
    for dataset in arguments.dataset or WORKLOADS:
        usual_dense_batch = WORKLOADS[dataset].dense_cpu_batch if hardware.device.type == "cpu" else BATCH
        dense = Side(
            name="dense fp32",
            overrides=overrides | {"map_form": "plain", "memory_gb": 1000},
            hardware=Hardware(hardware.device, "fp32"),
            batch=arguments.dense_batch or usual_dense_batch,
        )
        baseline = measure_in_new_process(dataset, dense, arguments.steps)
        print_row(dataset, dense, baseline, baseline)

        ours = Side(name=f"ours {hardware.precision}", overrides=overrides, hardware=hardware, batch=BATCH)
        print_row(dataset, ours, measure_in_new_process(dataset, ours, arguments.steps), baseline)


if __name__ == "__main__":
    main()
