"""What every model must do. The built-in ones pass the same checks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from momentloc import datasets, models, moments
from momentloc.errors import require
from momentloc.hardware import Hardware
from momentloc.models.base import Model
from momentloc.models.scorer import Example, Video
from momentloc.training.config import TrainingConfig, resolve
from momentloc.training.learner import Learner, Part

FEATURES, WORDS = 6, 5
SHAPES = ((30, 2), (11, 9), (47, 1), (1, 4), (25, 3))  # seconds and words
EVENTS, EVENT_SECONDS, SLOTS = 3, 6, 4
LEAST_RECALL = 0.6  # a model that ignores the video gets about a quarter


def check(name: str, settings: Mapping[str, Any]) -> None:
    with torch.random.fork_rng([]):
        for each in answers_ignore_their_batch, parts_sum_to_their_batch, holds_in_bf16, learns:
            each(name, settings)


@torch.no_grad()
def answers_ignore_their_batch(name: str, settings: Mapping[str, Any]) -> None:
    model = _fresh(name, settings, batch := _uneven_batch())[0].eval()
    for example, rows in zip(batch, _predict(model, batch, 5), strict=True):
        [alone] = _predict(model, [example], 5)
        same = rows.shape == alone.shape and np.allclose(rows, alone, rtol=1e-7, atol=1e-5)
        require(same, f"{name}: an answer depends on the rest of its batch. Mask the padding.")
        inside = (rows[:, 0] >= 0) & (rows[:, 0] < rows[:, 1]) & (rows[:, 1] <= example.video.duration_seconds)
        require(len(rows) and inside.all(), f"{name}: an answer is empty, or lies outside its video.")
        require((np.diff(rows[:, 2]) <= 0).all(), f"{name}: the answers are not in order of score.")


def parts_sum_to_their_batch(name: str, settings: Mapping[str, Any]) -> None:
    model, gradients = _fresh(name, settings, batch := _uneven_batch())[0].eval(), []  # no dropout
    for parts in [slice(0, 5)], [slice(0, 1), slice(1, 3), slice(3, 5)]:
        model.zero_grad()
        for part in parts:
            (model.loss(model.collate(batch, part, np.random.default_rng(0))) * (part.stop - part.start) / 5).backward()
        gradients.append(torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None]))
    same = torch.allclose(gradients[0], gradients[1], atol=1e-5, rtol=1e-4)
    require(same, f"{name}: a batch in parts has another gradient. `loss` must be the mean over batch[part].")


def holds_in_bf16(name: str, settings: Mapping[str, Any]) -> None:
    batch, losses = _uneven_batch(), []
    for precision in "fp32", "bf16":
        learner = Learner(*_fresh(name, settings, batch), Hardware(torch.device("cpu"), precision))
        losses.append(learner.step([Part(learner.model.collate(batch, slice(None), np.random.default_rng(0)), 1, 0)]))
        with learner.hardware.answering():
            require(np.isfinite(_predict(learner.model.eval(), batch, 1)).all(), f"{name} overflows in {precision}.")
    require(abs(losses[1] - losses[0]) <= 0.02 * abs(losses[0]), f"{name}: its loss in bf16 is far from that in fp32.")


def learns(name: str, settings: Mapping[str, Any]) -> None:
    """For the given epochs, on features in which a word's channel is high during its moment."""
    rng = np.random.default_rng(0)
    train, test = ([e for number in range(count) for e in _events(number, rng)] for count in (30, 10))
    model, training = _fresh(name, settings, train)
    learner = Learner(model, training, Hardware(torch.device("cpu"), "fp32"))
    for _ in range(training.epochs):
        for indices in np.array_split(rng.permutation(len(train)), -(-len(train) // training.batch)):
            inputs = model.collate([train[index] for index in indices], slice(None), rng)
            learner.step([Part(inputs, 1, int(rng.integers(2**62)))])
    with torch.no_grad():
        answers = _predict(learner.averaged.eval(), test, 1)
    recall = np.mean([moments.best_iou(rows[0, :2], e.moments) > 0.5 for rows, e in zip(answers, test, strict=True)])
    require(recall >= LEAST_RECALL, f"{name} found {recall:.0%} of very plain moments. Try more epochs or a higher lr.")


def _fresh(name: str, settings: Mapping[str, Any], examples: Sequence[Example]) -> tuple[Model, TrainingConfig]:
    torch.manual_seed(0)
    kind, (config, training) = models.get(name), resolve(name, datasets.get("charades"), settings)
    model = kind(kind.complete_config(config, examples), FEATURES, WORDS)
    model.calibrate(examples)
    return model, training


def _predict(model: Model, examples: Sequence[Example], top: int) -> list[np.ndarray]:
    return model.predict(model.encode([e.video for e in examples]), [e.words for e in examples], top)


def _uneven_batch() -> list[Example]:
    generator, batch = torch.Generator().manual_seed(0), []
    for seconds, count in SHAPES:
        video = Video(f"v{seconds}", seconds, torch.randn(seconds, FEATURES, generator=generator).detach)
        moment = np.array([[seconds / 5, seconds / 5 + min(seconds / 3, 8)]])
        batch.append(Example(video, torch.randn(count, WORDS, generator=generator), moment))
    return batch


def _events(number: int, rng: np.random.Generator) -> list[Example]:
    rows = torch.from_numpy(rng.normal(0, 0.2, (SLOTS * EVENT_SECONDS, FEATURES))).float()
    video, starts = Video(f"v{number}", len(rows), rows.detach), EVENT_SECONDS * rng.permutation(SLOTS)[:EVENTS]
    for channel, start in enumerate(starts):
        rows[start : start + EVENT_SECONDS, channel] += 2
    words = 2 * torch.eye(WORDS)
    return [
        Example(video, words[[EVENTS, n]], start + np.array([[0.0, EVENT_SECONDS]])) for n, start in enumerate(starts)
    ]
