import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import learn, random_example

from momentloc import moments
from momentloc.hardware import Hardware
from momentloc.models import scenes
from momentloc.models.scorer import Example, Video
from momentloc.models.span import Span
from momentloc.models.span_config import SpanConfig
from momentloc.models.span_network import changes, drop
from momentloc.models.span_windows import span_grid
from momentloc.runs.run import Run
from momentloc.scoring.runner import ScorerRunner
from momentloc.store.reader import Store


@pytest.fixture(scope="module")
def ask(learnable_store):
    """Where is the red light in these rows, one a second?"""
    run = learn(learnable_store, "span", learnable_store.parent / "span")
    store, runner = Store(learnable_store), ScorerRunner.of_run(Run.load(run), Hardware.choose("cpu", "fp32"))
    words = store.words(store.sentences(store.text)["the light is red"])
    return lambda rows: runner.answer(runner.encode([Video("v", len(rows), lambda: rows)]), [words], 5)[0]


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
def test_a_score_is_the_chance_of_a_hit():
    example = random_example(0, seconds=40)
    config = SpanConfig(hidden=8, members=2, hit_iou=0.5, steps=40, window_seconds=40, whole_seconds=40)
    model = Span(config, 6, 5).eval()
    question = model.encode([example.video]), [example.words]
    chances = model.chances(*question)[0].numpy()
    spans, scores = (result[0].numpy() for result in model.score(*question))
    hits = 1 / (1 + np.exp(5 - 10 * moments.iou(spans[:, None], spans)))
    np.testing.assert_allclose(scores, hits @ chances, atol=1e-6)
    assert 0 < chances.sum() < 1


@given(st.integers(16, 128), st.floats(0, 1), st.floats(0, 1))
def test_some_span_fits_any_moment_of_a_few_steps(steps, where, size):
    length = 6 + size * (steps - 6)
    spans, start = span_grid(steps), where * (steps - length)
    assert len(np.unique(spans, axis=0)) == len(spans)
    assert (spans.min(), spans.max()) == (0, steps)
    assert moments.iou(spans, np.array([start, start + length])).max() > 0.8


def test_changes_peak_at_a_cut_and_ignore_what_is_shown():
    features = torch.randn(1, 2, 6).repeat_interleave(torch.tensor([11, 21]), 1)
    found = changes(features)
    assert found[0, :, [1, 2, -3, -2, -1]].argmax(0).tolist() == [11] * 5
    torch.testing.assert_close(changes(features.flip(2) + torch.randn(6)), found, atol=1e-2, rtol=0)


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = drop(torch.ones(301, 333), 0.7, True)
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.7, 1), abs=0.02)


def test_training_crops_a_long_video_around_a_moment():
    rows = torch.zeros(3600, 6)
    rows[1000:1008] = rows[3000:3008] = 1
    example = Example(Video("v", 3600, rows.clone), torch.ones(3, 5), np.array([[1000.0, 1008], [3000, 3008]]))
    model = Span(Span.complete_config(SpanConfig(hidden=8), [example]), 6, 5)
    inputs = model.collate([example] * 9, slice(None), np.random.default_rng(0))
    assert inputs["features"].shape == (9, 32, 6)
    torch.testing.assert_close(inputs["features"][..., 0] / 8, inputs["inside"], atol=0.01, rtol=0)
    starts, ends = model.spans[inputs["targets"].argmax(1)].T
    np.testing.assert_allclose((starts + ends) / 2, inputs["inside"] @ (torch.arange(32) + 0.5), atol=0.6)


def test_scenes_end_at_lasting_breaks_and_none_is_short():
    rows = torch.eye(6)[[0] * 20 + [1] + [0] * 19 + [2] * 30 + [3] * 3 + [4] * 27]
    rows[70:73, 4] = 0.5
    assert scenes.split(rows, 200, 0.3, 20).tolist() == [[0, 80], [80, 140], [140, 200]]
    assert scenes.split(rows[:1], 5, 0.3, 1).tolist() == [[0, 5]]


@torch.no_grad()
def test_a_scene_of_a_long_video_is_answered_as_that_video_alone():
    looks = 9 * torch.eye(6)
    parts = [random_example(n, 30).video.read() / 9 + looks[n] for n in range(6)]
    examples = [
        Example(Video(str(n), 30, x.clone), torch.ones(3, 5), np.array([[2.0, 9]])) for n, x in enumerate(parts)
    ]
    model = Span(Span.complete_config(SpanConfig(hidden=8, members=1, scenes=True), examples), 6, 5).eval()
    model.calibrate(examples)
    joined, alone = model.encode([Video("v", 180, torch.cat(parts).clone), examples[2].video])
    whole, own = (model.chances([video], [examples[2].words]) for video in (joined, alone))
    torch.testing.assert_close(whole[2], own[0], atol=1e-5, rtol=1e-3)
