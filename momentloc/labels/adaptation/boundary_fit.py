"""Trains the network that refines boundaries. It needs hundreds of labels, so adapting to fewer imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from momentloc import moments
from momentloc.labels.adaptation.lessons import Case
from momentloc.models.refiner import PeakWindow, Refiner
from momentloc.models.span import TARGET_SHARPNESS
from momentloc.models.zero_shot import Rules

UPDATES_PER_LABEL = 0.25  # The optimiser takes this many steps for each label.
LEAST_UPDATES = 60
BATCH_SIZE = 32
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.05
LONG_MOMENT_QUANTILE = 0.75  # A long moment has this quantile of the labels' lengths.
WINDOW_MOMENTS = 4  # The network's window is as long as this many long moments.


@dataclass(frozen=True)
class _TrainingWindow:
    """One label as the network learns from it. A cell is a pair of a start and an end in the window."""

    window: PeakWindow
    words: np.ndarray  # [words + 1, D]
    log_prior: Tensor  # [cells]: the logarithm of the chance that the rules give each cell.
    target: Tensor  # [cells], summing to 1.


def fit(cases: Sequence[Case], rules: Sequence[Rules]) -> Refiner:
    """Train a network whose logits correct the chances that each case's rules give."""
    lengths_seconds = np.concatenate([np.diff(case.truth)[:, 0] for case in cases])
    window_seconds = WINDOW_MOMENTS * float(np.quantile(lengths_seconds, LONG_MOMENT_QUANTILE))
    word_dim = cases[0].words.shape[1]
    updates = max(round(UPDATES_PER_LABEL * len(cases)), LEAST_UPDATES)
    rng = np.random.default_rng(0)
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(0)
        refiner = Refiner(word_dim, window_seconds)
        examples = [_training_window(refiner, case, own_rules) for case, own_rules in zip(cases, rules, strict=True)]
        optimiser = torch.optim.AdamW(refiner.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        for _ in range(updates):
            batch = [examples[index] for index in rng.integers(len(examples), size=BATCH_SIZE)]
            logits = refiner([example.window for example in batch], [example.words for example in batch])
            log_prior = torch.stack([example.log_prior for example in batch])  # [batch, cells]
            target = torch.stack([example.target for example in batch])  # [batch, cells]
            loss = functional.cross_entropy(logits + log_prior, target)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return refiner.eval()


def _training_window(refiner: Refiner, case: Case, rules: Rules) -> _TrainingWindow:
    """Take the window at the best peak inside the label, so that it teaches even where zero-shot looks elsewhere."""
    curve = replace(case.curve, rules=rules)
    # Every step inside the label scores at least -1, and so beats every step outside it.
    peak = int(np.where(case.inside, curve.peaks.clip(-1), -2).argmax())
    spans, chances = curve.spans_around(peak, np.ones_like(curve.seen))
    window = refiner.window(curve, peak, spans)

    cell_count = int(refiner.cell_of.max()) + 1
    ious = moments.best_iou(curve.seconds(spans), case.truth)
    target = np.zeros(cell_count)
    np.maximum.at(target, window.cells, (ious + 1e-3) ** TARGET_SHARPNESS)
    prior = np.bincount(window.cells, weights=chances, minlength=cell_count)
    return _TrainingWindow(
        window=window,
        words=case.words,
        log_prior=torch.tensor(np.log(prior + 1e-12)).float(),
        target=torch.tensor(target / target.sum()).float(),
    )
