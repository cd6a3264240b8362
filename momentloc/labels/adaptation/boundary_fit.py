"""Fit the boundary network. Only hundreds of labels come here, so that fewer need no torch."""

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

UPDATES_PER_LABEL, LEAST_UPDATES, BATCH = 0.25, 60, 32
LR, WEIGHT_DECAY = 2e-3, 0.05
WINDOW_MOMENTS = 4  # a window holds this many long moments


@dataclass(frozen=True)
class _Lesson:
    window: PeakWindow
    prior: Tensor  # [cells]: the logarithm of zero-shot's chance
    target: Tensor  # [cells]


def fit(cases: Sequence[Case], rules: Sequence[Rules]) -> Refiner:
    """On top of each case's rules."""
    lengths = np.concatenate([np.diff(case.truth)[:, 0] for case in cases])
    rng = np.random.default_rng(0)
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(0)
        refiner = Refiner(cases[0].words.shape[1], WINDOW_MOMENTS * float(np.quantile(lengths, 0.75)))
        lessons = [_lesson(refiner, *pair) for pair in zip(cases, rules, strict=True)]
        optimiser = torch.optim.AdamW(refiner.parameters(), LR, weight_decay=WEIGHT_DECAY)
        for _ in range(max(round(UPDATES_PER_LABEL * len(cases)), LEAST_UPDATES)):
            chosen = rng.integers(len(cases), size=BATCH)
            batch = [lessons[n] for n in chosen]
            logits = refiner([each.window for each in batch], [cases[n].words for n in chosen])
            prior, target = torch.stack([each.prior for each in batch]), torch.stack([each.target for each in batch])
            optimiser.zero_grad()
            functional.cross_entropy(logits + prior, target).backward()
            optimiser.step()
    return refiner.eval()


def _lesson(refiner: Refiner, case: Case, rules: Rules) -> _Lesson:
    """At the best peak inside the label, so that a label teaches even where zero-shot looks elsewhere."""
    curve, cells = replace(case.curve, rules=rules), int(refiner.cell_of.max()) + 1
    peak = int(np.where(case.inside, curve.peaks.clip(-1), -2).argmax())
    spans, chances = curve.spans_around(peak, np.ones_like(curve.seen))
    window = refiner.window(curve, peak, spans)
    target = np.zeros(cells)
    np.maximum.at(target, window.cells, (moments.best_iou(curve.seconds(spans), case.truth) + 1e-3) ** TARGET_SHARPNESS)
    prior = np.log(np.bincount(window.cells, chances, cells) + 1e-12)
    return _Lesson(window, torch.tensor(prior).float(), torch.tensor(target / target.sum()).float())
