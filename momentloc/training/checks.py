"""The checks behind `check_model`, on small synthetic examples. The built-in models pass them too."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from momentloc import datasets, models, moments
from momentloc.errors import require
from momentloc.hardware import Hardware
from momentloc.models.base import Model
from momentloc.models.scorer import Example, Video
from momentloc.training.config import TrainingConfig, resolve
from momentloc.training.learner import SEED_LIMIT, Learner, Part

FEATURE_DIM = 6
WORD_DIM = 5
# The seconds of each video and the words of each sentence, in a batch that needs padding.
UNEVEN_SIZES = ((30, 2), (11, 9), (47, 1), (1, 4), (25, 3))
BF16_TOLERANCE = 0.02  # how far the loss in bf16 may be from that in fp32, as a share of it

# A video of the learning check has some slots of equal length. An event happens in all but one of them.
SLOTS = 4
EVENTS = 3
EVENT_SECONDS = 6
TRAINING_VIDEOS = 30
TEST_VIDEOS = 10
LEAST_RECALL = 0.6  # a model that ignores the video finds about a quarter


def check(name: str, settings: Mapping[str, Any]) -> None:
    """Run every check on a model, and raise MomentlocError at the first that fails."""
    with torch.random.fork_rng([]):
        answers_ignore_their_batch(name, settings)
        parts_sum_to_their_batch(name, settings)
        holds_in_bf16(name, settings)
        learns(name, settings)


@torch.no_grad()
def answers_ignore_their_batch(name: str, settings: Mapping[str, Any]) -> None:
    """Check that answers are the same alone and in a batch, lie inside their video, and come best first."""
    batch = _uneven_batch()
    model, _ = _fresh_model(name, settings, batch)
    model.eval()
    for example, rows in zip(batch, _predict(model, batch, top=5), strict=True):
        [alone] = _predict(model, [example], top=5)
        is_same = rows.shape == alone.shape and np.allclose(rows, alone, rtol=1e-7, atol=1e-5)
        require(is_same, f"{name}: an answer depends on the rest of its batch. Mask the padding.")

        starts, ends = rows[:, :2].T
        is_inside = (starts >= 0) & (starts < ends) & (ends <= example.video.duration_seconds)
        require(len(rows) > 0 and is_inside.all(), f"{name}: an answer is empty, or lies outside its video.")

        scores = rows[:, 2]
        require((np.diff(scores) <= 0).all(), f"{name}: the answers are not in order of score.")


def parts_sum_to_their_batch(name: str, settings: Mapping[str, Any]) -> None:
    """Check that dividing a batch, as a memory budget or several processes do, leaves its gradient the same."""
    batch = _uneven_batch()
    model, _ = _fresh_model(name, settings, batch)
    model.eval()  # turns dropout off
    whole = _gradient(model, batch, [slice(0, 5)])
    divided = _gradient(model, batch, [slice(0, 1), slice(1, 3), slice(3, 5)])
    is_same = torch.allclose(whole, divided, atol=1e-5, rtol=1e-4)
    require(is_same, f"{name}: a batch in parts has another gradient. `loss` must be the mean over batch[part].")


def holds_in_bf16(name: str, settings: Mapping[str, Any]) -> None:
    """Check that a step in bf16 has nearly the loss of one in fp32, and that both leave finite answers."""
    batch = _uneven_batch()
    losses = {}
    for precision in "fp32", "bf16":
        model, training = _fresh_model(name, settings, batch)
        learner = Learner(model, training, Hardware(torch.device("cpu"), precision))
        inputs = model.collate(batch, slice(None), np.random.default_rng(0))
        losses[precision] = float(learner.step([Part(inputs, share=1, seed=0)]))
        with learner.hardware.answering():
            answers = _predict(model.eval(), batch, top=1)
        require(np.isfinite(answers).all(), f"{name} overflows in {precision}.")

    error = abs(losses["bf16"] - losses["fp32"])
    require(error <= BF16_TOLERANCE * abs(losses["fp32"]), f"{name}: its loss in bf16 is far from that in fp32.")


def learns(name: str, settings: Mapping[str, Any]) -> None:
    """Check that, within its epochs, the model learns to find events that each raise one channel of the features."""
    rng = np.random.default_rng(0)
    train = _event_examples(TRAINING_VIDEOS, rng)
    test = _event_examples(TEST_VIDEOS, rng)
    model, training = _fresh_model(name, settings, train)
    learner = Learner(model, training, Hardware(torch.device("cpu"), "fp32"))

    batch_count = math.ceil(len(train) / training.batch)
    for _ in range(training.epochs):
        for indices in np.array_split(rng.permutation(len(train)), batch_count):
            inputs = model.collate([train[index] for index in indices], slice(None), rng)
            learner.step([Part(inputs, share=1, seed=int(rng.integers(SEED_LIMIT)))])

    with torch.no_grad():
        answers = _predict(learner.averaged.eval(), test, top=1)
    ious = [moments.best_iou(rows[0, :2], example.moments) for rows, example in zip(answers, test, strict=True)]
    recall = np.mean(np.array(ious) > 0.5)
    require(recall >= LEAST_RECALL, f"{name} found {recall:.0%} of very plain moments. Try more epochs or a higher lr.")


def _fresh_model(name: str, settings: Mapping[str, Any], examples: Sequence[Example]) -> tuple[Model, TrainingConfig]:
    torch.manual_seed(0)
    model_class = models.get(name)
    config, training = resolve(name, datasets.get("charades"), settings)
    model = model_class(model_class.complete_config(config, examples), FEATURE_DIM, WORD_DIM)
    model.calibrate(examples)
    return model, training


def _predict(model: Model, examples: Sequence[Example], top: int) -> list[np.ndarray]:
    videos = model.encode([example.video for example in examples])
    return model.predict(videos, [example.words for example in examples], top)


def _gradient(model: Model, batch: Sequence[Example], parts: Sequence[slice]) -> Tensor:
    """Return the batch's gradient, summed over these parts of it, as one vector."""
    model.zero_grad()
    for part in parts:
        inputs = model.collate(batch, part, np.random.default_rng(0))
        weighted_loss = model.loss(inputs) * (part.stop - part.start) / len(batch)
        weighted_loss.backward()
    return torch.cat([weights.grad.flatten() for weights in model.parameters() if weights.grad is not None])


def _uneven_batch() -> list[Example]:
    generator = torch.Generator().manual_seed(0)
    batch = []
    for seconds, word_count in UNEVEN_SIZES:
        rows = torch.randn(seconds, FEATURE_DIM, generator=generator)
        words = torch.randn(word_count, WORD_DIM, generator=generator)
        start = seconds / 5
        end = start + min(seconds / 3, 8)
        batch.append(Example(_video(f"v{seconds}", rows), words, np.array([[start, end]])))
    return batch


def _event_examples(video_count: int, rng: np.random.Generator) -> list[Example]:
    """Return an example for each event of some noisy videos. Event n raises channel n, and word n names it."""
    vocabulary = 2 * torch.eye(WORD_DIM)
    filler_word = EVENTS  # begins every sentence, and names no event
    examples = []
    for number in range(video_count):
        rows = torch.from_numpy(rng.normal(0, 0.2, (SLOTS * EVENT_SECONDS, FEATURE_DIM))).float()
        video = _video(f"v{number}", rows)
        starts = EVENT_SECONDS * rng.permutation(SLOTS)[:EVENTS]
        for event, start in enumerate(starts):
            end = start + EVENT_SECONDS
            rows[start:end, event] += 2
            examples.append(Example(video, vocabulary[[filler_word, event]], np.array([[start, end]], float)))
    return examples


def _video(video_id: str, rows: Tensor) -> Video:
    """Return a video with one row for each second."""
    return Video(video_id, len(rows), read=rows.detach)
