import numpy as np
import pytest
import torch
from support import cli, random_example, sets

from momentloc import moments
from momentloc.hardware import Hardware
from momentloc.models import Example, Video
from momentloc.models.span import Span, SpanConfig
from momentloc.store.reader import Store
from momentloc.training.run import Run


@pytest.fixture(scope="module")
def ask(learnable_store):
    """Where is the red light in these rows, one a second?"""
    run = learnable_store.parent / "span"
    values = {"hidden": 32, "members": 1, "lr": 1e-2, "batch": 8, "feature_dropout": 0.1}
    cli("train", "--store", learnable_store, "--model", "span", "--out", run, "--epochs", 12, *sets(values))
    store, answerer = Store(learnable_store), Run.load(run).answerer(Hardware.choose("cpu", "fp32"))
    words = torch.tensor(store.words(next(key for key, query in store.queries.items() if "red" in query.sentence)))
    return lambda rows: answerer.answer(answerer.encode([Video("v", len(rows), lambda: rows)]), [words], 5)[0]


def footage(seconds, red):
    rows = 0.2 * torch.randn(seconds, 6, generator=torch.Generator().manual_seed(0))
    for start in range(0, seconds, 6):
        rows[start : start + 6, 0 if start in red else 1 + start // 6 % 2] += 2
    return rows


def test_finds_both_short_events_in_an_hour(ask):
    best = ask(footage(3600, red=[600, 2802]))[:2]
    assert (moments.iou(best[best[:, 0].argsort(), :2], np.array([[600, 606], [2802, 2808]])) > 0.6).all()


def test_a_sentence_that_fits_nowhere_scores_low(ask):
    assert ask(footage(24, red=[]))[0, 2] < ask(footage(24, red=[12]))[0, 2] / 4


@torch.no_grad()
def test_a_score_is_the_expected_iou():
    example = random_example(0, seconds=40)
    model = Span(
        SpanConfig(hidden=8, members=1, match_weight=0, step_seconds=1, span_steps=30, context_steps=40), 6, 5
    ).eval()
    [network], [encoded] = model.networks, model.encode([example.video])
    query = network.read_query(example.words[None], torch.tensor([4]))
    logits = network.span_logits(encoded.tensors["states"][None, :, 0, 0], torch.ones(1, 40, dtype=bool), query)
    spans, scores = (result[0].numpy() for result in model.score([encoded], [example.words]))
    expected = moments.iou(spans[:, None], spans) @ logits.flatten().softmax(0).numpy()
    inside = spans[:, 1] <= 40
    np.testing.assert_allclose(scores[inside], expected[inside], atol=1e-5)
    assert (scores[~inside] == -np.inf).all()


def test_training_crops_a_long_video_around_its_moments():
    source = random_example(0, seconds=3600)
    example = Example(source.video, source.words, np.array([[1000.0, 1008], [1016, 1024]]))
    model = Span(Span.complete_config(SpanConfig(hidden=8), [example]), 6, 5)
    inputs = model.collate([example], slice(None), np.random.default_rng(0))
    assert inputs["features"].shape == (1, 64, 6)
    assert torch.allclose(inputs["features"][0, inputs["inside"][0]][0], source.video.read()[1000], atol=1e-4)
    assert (inputs["targets"] == inputs["targets"].max()).sum() == 2
