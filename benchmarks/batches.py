"""Time how soon a 2D-TAN batch of 32 is ready when the network does nothing, here and in an older checkout.

The store is generated, at Charades' full size. Each side runs two epochs in a process of its own, and the second is
timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parents[1]


def second_epoch_ms(store_path: Path) -> float:
    """Return the milliseconds for each batch, with whichever momentloc is on the path."""
    from momentloc import datasets, process
    from momentloc.hardware import Hardware
    from momentloc.models.tan.model import Tan
    from momentloc.store.reader import Store
    from momentloc.training import fit
    from momentloc.training.config import resolve
    from momentloc.training.job import labels_of
    from momentloc.training.learner import Learner
    from momentloc.training.loader import BatchLoader
    from momentloc.training.processes import Processes

    process.reuse_freed_memory()  # as `train` does
    train, val = labels_of(Store(store_path)).for_training()
    first = train[0]
    config, training = resolve("2d-tan", datasets.get("charades"), {})
    model = Tan(config, first.video.read().shape[1], first.words.shape[1])
    hardware = Hardware.choose("auto", "fp32")
    learner = Learner(model, training, hardware)

    with tempfile.TemporaryDirectory(dir=store_path.parent) as run_folder:
        if hasattr(fit, "preparing"):  # an older checkout prepares nothing
            train, val = fit.preparing.prepare(model, train, val, training, Path(run_folder))
        loader = BatchLoader(train, learner, Processes(hardware))
        for epoch in 1, 2:
            started = time.perf_counter()
            for parts in loader.batches(epoch, first_batch=0):
                for part in parts:
                    part.inputs["slots"].to(hardware.device)[-1, -1, -1].item()  # waits until it is there
        return 1000 * (time.perf_counter() - started) / loader.batches_per_epoch


def measure(checkout: Path, store: Path) -> float:
    command = [sys.executable, __file__, store, "--alone"]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return float(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="made if it does not exist")
    parser.add_argument("--before", type=Path, help="a checkout to compare with")
    parser.add_argument("--share", type=float, default=1, help="of Charades' size, for a new store")
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.alone:
        print(second_epoch_ms(arguments.store))
        return

    import generated_store

    store = generated_store.make(arguments.store, arguments.share)
    now_ms = measure(HERE, store)
    print(f"now: {now_ms:.1f} ms a batch", flush=True)
    if arguments.before:
        before_ms = measure(arguments.before, store)
        print(f"before: {before_ms:.1f} ms a batch; ratio {before_ms / now_ms:.1f}")


if __name__ == "__main__":
    main()
