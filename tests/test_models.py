"""What every model in the table must do."""

import numpy as np
import pytest
import torch
from support import LEARNERS, TINY_MODELS, cli_json, learn, random_example

import momentloc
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
def test_the_public_checks(name):
    momentloc.check_model(name, LEARNERS[name] | {"lr": 1e-2})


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
        inputs = model.collate(BATCH, slice(None), np.random.default_rng(0))
        losses.append(float(learner.step([Part(inputs, 1, 0)])))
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
