"""Begin or resume a run."""

import logging
import time
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from momentloc import checkpoints, files, models, settings
from momentloc.errors import MomentlocError, require
from momentloc.evaluation import baselines
from momentloc.evaluation.examples import Examples
from momentloc.hardware import Hardware
from momentloc.models.tan import authors
from momentloc.progress import counted
from momentloc.store.manifest import BACKBONE
from momentloc.store.reader import Store
from momentloc.store.shards import ENCODER
from momentloc.training import config as configs
from momentloc.training.config import TrainingConfig
from momentloc.training.learner import Learner
from momentloc.training.loop import Loop
from momentloc.training.processes import Processes
from momentloc.training.run import BEST, LAST, RECORD, Run

log = logging.getLogger(__name__)
DEFAULT_MODEL = "2d-tan"
CHANGEABLE_ON_RESUME = ("epochs", "patience", "lr", "memory_gb", "checkpoint_seconds", "map_form")


def train(
    store_path: Path | None,
    model: str | None,
    out: Path | None,
    overrides: Mapping[str, Any],
    resume: bool,
    from_authors: Path | None,
    hardware: Hardware,
) -> Run:
    processes = Processes.join(hardware)
    initial = _read_authors(from_authors) if from_authors else {}
    # With --out, --resume also starts the run, so that a pre-empted job can repeat one command.
    if resume and (out is None or (out / RECORD).exists()):
        run = Run.load(out)
        store = run.open_store(store_path)
        _check_resume(run, store, model, overrides)
    else:
        store = Store(store_path) if store_path else Store.latest()
        name = (model or DEFAULT_MODEL).lower()
        require(not initial or name == "2d-tan", f"--from-authors loads 2D-TAN, not {name}. Leave out --model.")
        sizes = authors.sizes(initial) if initial else {}
        run = _plan(store, name, processes.gather([out or _new_folder(name)])[0], sizes | dict(overrides), hardware)
    processes.wait()
    config, device = settings.build(TrainingConfig, run.training), processes.hardware.device
    examples, val = _examples(store, config)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(config.seed)
        network = run.build_model()
        network.calibrate(examples)
        if from_authors:
            _load_authors(network, initial, from_authors)
        with files.sole_writer(run.path) if processes.leads else nullcontext():
            if processes.leads:
                _furnish(run, store)
            log.info(
                "Training %s on %s (validating on %s more), on %s, into %s",
                *(run.model, counted(len(examples), "query"), f"{len(val):,}", processes.hardware, run.path),
            )
            if config.epochs and not val:
                log.warning("One training video leaves none for validation; the last epoch is kept")
            Loop(run, Learner(network, config, processes.hardware), examples, val, processes).fit()
    processes.wait()
    return run


def _examples(store: Store, config: TrainingConfig) -> tuple[Examples, Examples]:
    if not config.epochs and store.queries and not store.query_counts().get("train"):
        return Examples(store, []), Examples(store, [])  # converting a checkpoint needs no training data
    return Examples.for_training(store)


def _fingerprint(train: Examples, val: Examples) -> str:
    return files.fingerprint([[vars(query) for query in examples.queries] for examples in (train, val)])


def _plan(store: Store, model: str, out: Path, overrides: Mapping[str, Any], hardware: Hardware) -> Run:
    trained = (out / LAST).exists() or (out / BEST).exists()
    require(not trained, f"{out} already holds a run. Add --resume to continue it, or give another --out.")
    require((out / RECORD).exists() or not any(out.glob("[!.]*")), f"{out} holds other files. Give a new --out.")
    config, training = configs.resolve(model, store.dataset, overrides)
    train, val = _examples(store, training)
    seen = train or Examples(store, list(store.queries))
    prior = []
    if train:
        whole = Examples.of_split(store, "train")
        prior = baselines.learn_prior(whole.queries, whole.durations, store.dataset)
    return Run(
        path=out,
        model=model,
        config=vars(models.get(model).complete_config(config, seen)),
        training=vars(training),
        dataset=store.dataset.name,
        recipe=store.recipe,
        store_id=store.manifest.id,
        data_fingerprint=_fingerprint(train, val),
        typical_seconds=float(np.median(seen.durations)),
        longest_seconds=max(seen.durations),
        prior=prior,
        precision=hardware.precision,
    )


def _check_resume(run: Run, store: Store, model: str | None, overrides: Mapping[str, Any]) -> None:
    require(
        not model or model.lower() == run.model,
        f"{run.path} is a {run.model} run, not {model}. Leave out --model.",
    )
    before = configs.resolve(run.model, store.dataset, run.config | run.training)
    after = configs.resolve(run.model, store.dataset, run.config | run.training | dict(overrides))
    for old, new in zip(before, after, strict=True):
        for key, value in vars(new).items():
            require(
                value == getattr(old, key) or key in CHANGEABLE_ON_RESUME,
                f"{run.path} has {key}={getattr(old, key)}; you may change only {', '.join(CHANGEABLE_ON_RESUME)}.",
            )
    require(
        run.data_fingerprint == _fingerprint(*_examples(store, after[1])),
        f"The training queries in {store.path} have changed since {run.path} began. Start a new run.",
    )
    run.config, run.training = vars(after[0]), vars(after[1])


def _new_folder(model: str) -> Path:
    stem = f"{model}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (files.WORK / "runs" / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(path for path in names if not path.exists())


def _furnish(run: Run, store: Store) -> None:
    """Give the run the backbone and the text encoder, so that it works without the store."""
    run.save()
    for leftover in run.path.glob(f"{files.PARTIAL_PREFIX}*"):
        leftover.unlink()
    for name in store.manifest.checksums:
        if name == BACKBONE or name.startswith(f"{store.manifest.text}/{ENCODER}/"):
            require(
                (store.path / name).exists(),
                f"{store.path / name} is missing. Run `extract` again to repair it.",
            )
            files.share(store.path / name, run.path / name.removeprefix(f"{store.manifest.text}/"))


def _read_authors(path: Path) -> dict[str, torch.Tensor]:
    try:
        state = authors.translate(checkpoints.read_foreign(path))
        authors.sizes(state)
    except KeyError as error:
        raise MomentlocError(f"{path} is not a checkpoint of the 2D-TAN authors' program (key {error}).") from error
    return state


def _load_authors(network: models.Model, state: dict[str, torch.Tensor], path: Path) -> None:
    ours = network.state_dict()
    for key, kind in (("clip_projection.weight", "video features"), ("lstm.weight_ih_l0", "word vectors")):
        require(
            state[key].shape[1] == ours[key].shape[1],
            f"{path} takes {state[key].shape[1]}-d {kind}, and the store has {ours[key].shape[1]}-d. "
            "Give --store a store of the features that it was trained on.",
        )
    checkpoints.load_into(network, state, path, "Leave its sizes out of --set.")
