"""Time a whole 2D-TAN training step: the plain dense fp32 network, then ours.

Needs only torch, numpy and filelock. Each measurement runs in a process of its own.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from momentloc import datasets, settings
from momentloc.hardware import Hardware
from momentloc.models.scorer import Example, Video
from momentloc.models.tan import tiled
from momentloc.models.tan.model import Tan
from momentloc.process import reuse_freed_memory
from momentloc.training.config import resolve
from momentloc.training.learner import Learner, Part

# Feature rows of a typical video, their width, and a batch that the dense network can run on a small CPU.
SHAPES = {"charades": (180, 4096, 32), "activitynet": (440, 500, 2), "tacos": (700, 4096, 1)}
BATCH = 32


def clock(hardware: Hardware) -> float:
    if hardware.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def product_rate(hardware: Hardware) -> float:
    """FLOP/s of a large matrix product in this precision."""
    side = 2048 if hardware.device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=hardware.device, dtype=hardware.dtype)
    times = []
    for _ in range(5):
        start = clock(hardware)
        matrix @ matrix
        times.append(clock(hardware) - start)
    return 2 * side**3 / min(times)


def map_flops(model: Tan, hardware: Hardware) -> float:
    """Arithmetic that the map network really does for one query, forward and backward."""
    network = model.map_network
    form, radius, layers = network.form_for(hardware.device), network.kernel // 2, len(network.convs)
    if form == "tiled":
        plan: tiled.TilePlan = network._plans[hardware.device, hardware.dtype]
        work = [
            layer.sources.shape[1]
            * (3 * len(layer.inputs) * network.hidden + 3 * layer.inputs.numel() + 2 * layer.outputs.numel())
            for layer in plan.layers
        ]
        return 2 * network.hidden * sum(work)
    borders = [layers - n if form == "plain" else min(n, layers - n) for n in range(1, layers + 1)]
    return (
        6
        * (network.kernel * network.hidden) ** 2
        * sum((network.clips + 2 * radius * border) ** 2 for border in borders)
    )


def measure(dataset: str, values: dict, hardware: Hardware, batch: int, steps: int) -> dict[str, float]:
    reuse_freed_memory()  # for both sides, as `train` does
    torch.set_flush_denormal(True)
    rows, width, _ = SHAPES[dataset]
    config, training = resolve("2d-tan", datasets.get(dataset), values)
    learner = Learner(Tan(config, width, 300), training, hardware)
    video = Video("v", 30.0, torch.rand(rows, width).detach)

    def step(size: int) -> float:
        start = clock(hardware)
        examples = [Example(video, torch.randn(10, 300), np.array([[5.0, 14.0]])) for _ in range(size)]
        learner.step(
            Part(learner.model.collate(examples, part, np.random.default_rng(0)), (part.stop - part.start) / size, 0)
            for part in learner.divide(size)
        )
        return clock(hardware) - start

    step(1 if hardware.device.type == "cpu" else batch)  # plans, kernels and the optimiser's state
    seconds = float(np.mean([step(batch) for _ in range(steps)]))
    # The update costs the same at any batch, so it must not be scaled up with the rest.
    start = clock(hardware)
    learner.optimiser.step()
    update = clock(hardware) - start
    seconds = (seconds - update) * BATCH / batch + update
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if hardware.device.type == "cuda" else resident
    share = BATCH * map_flops(learner.model, hardware) / seconds / product_rate(hardware)
    return {"seconds": seconds, "peak_gb": peak / 1e9, "share": share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=SHAPES, action="append")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--steps", type=int, default=2, help="the mean of this many is reported")
    parser.add_argument("--dense-batch", type=int, help="default: 32, or what fits in memory on a CPU")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    values = settings.read(None, arguments.set, "train")
    ours = Hardware.choose(arguments.device, arguments.precision)
    print(f"Batch {BATCH} on {ours}, {torch.get_num_threads()} threads")
    print(f"{'':24}{'run at':>7}{'s/step':>9}{'ratio':>7}{'peak GB':>9}{'of matmul':>11}")
    for dataset in arguments.dataset or SHAPES:
        dense_batch = arguments.dense_batch or (SHAPES[dataset][2] if ours.device.type == "cpu" else BATCH)
        sides = {
            "dense fp32": (
                values | {"map_form": "plain", "memory_gb": 1000},
                Hardware(ours.device, "fp32"),
                dense_batch,
            ),
            f"ours {ours.precision}": (values, ours, BATCH),
        }
        baseline = 0.0
        for name, side in sides.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                result = process.submit(measure, dataset, *side, arguments.steps).result()
            baseline = baseline or result["seconds"]
            seconds, peak_gb, share = result["seconds"], result["peak_gb"], result["share"]
            figures = f"{seconds:9.2f}{baseline / seconds:7.1f}{peak_gb:9.1f}{share:11.0%}"
            print(f"{dataset:12}{name:12}{side[2]:7}{figures}{'' if side[2] == BATCH else '  (scaled)'}", flush=True)


if __name__ == "__main__":
    main()
