"""What every model in the table must do."""

import numpy as np
import pytest
import torch
from support import TINY_MODELS, cli_json, learn, random_example

from momentloc import datasets, models
from momentloc.hardware import Hardware
from momentloc.training.config import resolve
from momentloc.training.learner import Learner, Part

BATCH = [
    random_example(seed, seconds, words)
    for seed, (seconds, words) in enumerate([(30, 2), (11, 9), (47, 1), (1, 4), (25, 3)])
]
every_model = pytest.mark.parametrize("name", models.MODELS)


def make(name, **values):
    torch.manual_seed(0)
    config, training = resolve(name, datasets.get("charades"), TINY_MODELS[name] | values)
    model = models.get(name)(models.get(name).complete_config(config, BATCH), 6, 5)
    model.calibrate(BATCH)
    return model, training


@every_model
@torch.no_grad()
def test_padding_and_neighbours_do_not_change_an_answer(name):
    model = make(name)[0].eval()
    together = model.predict(model.encode([e.video for e in BATCH]), [e.words for e in BATCH], 5)
    for example, rows in zip(BATCH, together, strict=True):
        np.testing.assert_allclose(rows, model.predict(model.encode([example.video]), [example.words], 5)[0], atol=1e-5)
        assert (np.diff(rows[:, 2]) <= 0).all()
        assert ((rows[:, 0] >= 0) & (rows[:, 0] < rows[:, 1]) & (rows[:, 1] <= example.video.duration_seconds)).all()


@every_model
def test_a_split_batch_has_the_whole_batch_gradient(name):
    model = make(name)[0].eval()  # no dropout
    gradients = []
    for parts in [slice(0, 5)], [slice(0, 1), slice(1, 3), slice(3, 5)]:
        model.zero_grad()
        for part in parts:
            (model.loss(model.collate(BATCH, part, np.random.default_rng(0))) * (part.stop - part.start) / 5).backward()
        gradients.append([parameter.grad.clone() for parameter in model.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@every_model
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_mixed_precision_follows_fp32(name, precision, device):
    losses = []
    for each in "fp32", precision:
        model, training = make(name)
        learner = Learner(model, training, Hardware.choose(device, each))
        losses.append(learner.step([Part(model.collate(BATCH, slice(None), np.random.default_rng(0)), 1, 0)]))
        with torch.no_grad(), learner.hardware.autocast():
            assert np.isfinite(model.eval().predict(model.encode([BATCH[0].video]), [BATCH[0].words], 5)[0]).all()
    assert losses[1] != losses[0]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@every_model
def test_learns_to_use_the_video(name, learnable_store):
    learn(learnable_store, name)
    result = cli_json("evaluate", "--store", learnable_store)
    assert result["metrics"]["R1@0.5"] > 80
    assert max(result["shuffled"]["R1@0.5"], result["prior"]["R1@0.5"]) < 55
