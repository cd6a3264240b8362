"""Compare settings by cross-validation inside a store's training videos. The test split is never read."""

import argparse
from pathlib import Path

import numpy as np
import torch
from answering import long_ious

from momentloc import models, moments, settings
from momentloc.hardware import Hardware
from momentloc.process import reuse_freed_memory
from momentloc.scoring.examples import Examples, Labelled
from momentloc.scoring.runner import ScorerRunner
from momentloc.store.reader import Store
from momentloc.training.config import resolve_new
from momentloc.training.learner import Learner, Part

FOLDS = 5


def held_out_ious(name: str, values: dict, train: Examples, held_out: Examples) -> np.ndarray:
    """`[2, queries]`: the IoU of first answers after the last epoch, in their own videos and in ten-minute ones."""
    config, training = resolve_new(name, train.store.dataset, train.labelled.embedder.recipe, values)
    torch.manual_seed(training.seed)
    kind, first, rng = models.get(name), train[0], np.random.default_rng(training.seed)
    model = kind(kind.complete_config(config, train), first.video.read().shape[1], first.words.shape[1])
    model.calibrate(train)
    learner = Learner(model, training, Hardware.choose())
    for _ in range(training.epochs):
        for indices in np.array_split(rng.permutation(len(train)), -(-len(train) // training.batch)):
            inputs = model.collate([train[index] for index in indices], slice(None), rng)
            learner.step([Part(inputs, 1, int(rng.integers(2**62)))])
    runner = ScorerRunner.of_model(learner.averaged, learner.hardware, np.median(train.durations), max(train.durations))
    answers = runner.answer_examples(held_out, 1)
    own = [moments.best_iou(rows[0, :2], example.moments) for rows, example in zip(answers, held_out, strict=True)]
    return np.array([own, long_ious(runner, held_out)[:, 0]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("variants", nargs="+", metavar="'KEY=VALUE ...'")
    parser.add_argument("--model", default="span")
    arguments = parser.parse_args()
    reuse_freed_memory()
    store = Store(arguments.store)
    whole = Labelled(store, store.text).split("train")
    fold_of = {video: index % FOLDS for index, video in enumerate(sorted(whole.videos))}
    keys, folds = np.array(whole.keys), np.array([fold_of[query.video] for query in whole.queries])
    for variant in arguments.variants:
        values, ious = settings.read(None, variant.split(), "train"), []
        for fold in range(FOLDS):
            parts = (whole.part(keys[chosen].tolist()) for chosen in (folds != fold, folds == fold))
            ious.append(held_out_ious(arguments.model, values, *parts))
        own, joined = np.hstack(ious)
        recalls = (f"R1@{iou} {100 * np.mean(own > iou):.1f}" for iou in (0.5, 0.7))
        print(f"{variant:30}", *recalls, f"ten minutes {100 * np.mean(joined > 0.5):.1f}", flush=True)


if __name__ == "__main__":
    main()
