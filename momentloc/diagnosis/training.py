"""Check that 2D-TAN learns on the device as it does on the CPU, and time a step at Charades' size."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from momentloc.diagnosis.measurement import Measurement, calls_per_second, relative_difference
from momentloc.hardware import Hardware
from momentloc.models.scorer import Example, Video
from momentloc.models.tan.config import TanConfig
from momentloc.models.tan.model import Tan
from momentloc.training.config import TrainingConfig
from momentloc.training.learner import Learner, Part

TIMED_MODEL = TanConfig()  # Its defaults are Charades' sizes.
NARROW_MODEL = TanConfig(hidden=32, kernel=3, layers=2)  # is compared, because a CPU's plain form is slow
# A typical query of Charades, with VGG's features and GloVe's words.
VIDEO_SECONDS = 30.0
ROWS = 180
FEATURE_DIM = 4096
WORDS = 10
WORD_DIM = 300
MOMENT_SECONDS = (5.0, 14.0)

GPU_BATCH = 32
CPU_BATCH = 4
COMPARED_STEPS = 4
LEARNING_RATE = 3e-3  # so high that the loss falls clearly in those steps
TOLERANCES = {"fp32": 0.01, "tf32": 0.1}


def check(device: str) -> Measurement:
    hardware = Hardware.choose(device).in_32_bits()  # as `train` does for 2D-TAN
    expected = _falls_in_loss(replace(NARROW_MODEL, map_form="plain"), Hardware.choose("cpu", "fp32"))
    found = _falls_in_loss(NARROW_MODEL, hardware)

    batch = CPU_BATCH if hardware.device.type == "cpu" else GPU_BATCH
    step = _stepper(TIMED_MODEL, TrainingConfig(), hardware, batch)
    step()
    return Measurement(
        work=f"2D-TAN at Charades' size, {batch} prepared queries in a step",
        device=str(hardware.device),
        precision=hardware.precision,
        speed=batch * calls_per_second(step),
        unit="queries a second",
        difference=relative_difference(found, expected),
        tolerance=TOLERANCES[hardware.precision],
        reference="a narrow model's fall in loss, in plain fp32 on the CPU",
    )


def _falls_in_loss(config: TanConfig, hardware: Hardware) -> np.ndarray:
    """How far the loss has fallen after each step. The forward pass, the gradients and the update all decide that."""
    step = _stepper(config, TrainingConfig(lr=LEARNING_RATE), hardware, CPU_BATCH)
    losses = np.array([step() for _ in range(COMPARED_STEPS)])
    return losses[0] - losses[1:]


def _stepper(config: TanConfig, training: TrainingConfig, hardware: Hardware, batch: int) -> Callable[[], float]:
    """A function that trains a new model for one more step on one batch, and returns the loss."""
    torch.manual_seed(0)
    model = Tan(config, FEATURE_DIM, WORD_DIM)
    examples = [_example(str(number)) for number in range(batch)]
    inputs = model.collate(examples, slice(0, batch), np.random.default_rng(0))
    learner = Learner(model, training, hardware)
    return lambda: float(learner.step([Part(inputs, share=1, seed=0)]))


def _example(video: str) -> Example:
    rows = torch.randn(ROWS, FEATURE_DIM)
    words = torch.randn(WORDS, WORD_DIM)
    return Example(Video(video, VIDEO_SECONDS, read=lambda: rows), words, np.array([MOMENT_SECONDS]))
