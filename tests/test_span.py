import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from support import cli, learn, random_example, refusal

from momentloc import moments
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.text.tower import TextTower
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
from momentloc.training import checks
from momentloc.training.config import TrainingConfig
from momentloc.training.learner import Learner, Part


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


SHARED_DIM = 64
TRAIN = "train", "--store", "store", "--model", "span", "--set", "hidden=8", "--set", "members=1", "--precision", "fp32"


def image_text_examples(count, seed, seconds=32):
    """Each has a sentence of its own. Its rows point that way for 8 s, and in other ways for every other 8 s."""
    generator = torch.Generator().manual_seed(seed)
    examples = []
    for number in range(count):
        looks = torch.randn(seconds // 8, SHARED_DIM, generator=generator)
        rows = looks.repeat_interleave(8, 0) + 0.3 * torch.randn(seconds, SHARED_DIM, generator=generator)
        slot = number % len(looks)
        tokens = torch.randn(1 + number % 3, SHARED_DIM, generator=generator)
        words = torch.cat([tokens, looks[slot, None]])
        moment = np.array([[8.0 * slot, 8.0 * slot + 8]])
        examples.append(Example(Video(f"v{seed}-{number}", seconds, rows.clone), words, moment))
    return examples


def image_text_span(steps, **settings):
    """A model after this many updates."""
    examples = image_text_examples(32, seed=0)
    torch.manual_seed(0)
    config = Span.complete_config(SpanConfig(hidden=16, members=1, **settings), examples)
    model = Span(config, SHARED_DIM, SHARED_DIM)
    model.calibrate(examples)
    learner = Learner(model, TrainingConfig(lr=1e-2), Hardware.choose("cpu", "fp32"))
    inputs = model.collate(examples, slice(None), np.random.default_rng(0))
    for step in range(steps):
        learner.step([Part(inputs, share=1, seed=step)])
    return model.eval()


@torch.no_grad()
def share_found(model, examples):
    videos = model.encode([example.video for example in examples])
    answers = model.predict(videos, [example.words for example in examples], 1)
    ious = [moments.best_iou(rows[0, :2], example.moments) for rows, example in zip(answers, examples, strict=True)]
    return np.mean(np.array(ious) > 0.5)


@torch.no_grad()
def test_before_training_the_likeliest_quarter_is_where_the_image_text_model_matches():
    model = image_text_span(steps=0, pretrained_match=True)
    first_quarter, last_quarter = (model.spans - [0, 1]).T * 4 // model.config.steps
    is_within = (first_quarter == last_quarter) & (first_quarter == np.arange(4)[:, None])  # [4, C]
    for example in image_text_examples(12, seed=1):
        chances = model.chances(model.encode([example.video]), [example.words])[0]
        quarter_chances = is_within @ chances.numpy()
        assert 8 * quarter_chances.argmax() == example.moments[0, 0]


def test_a_few_updates_find_sentences_that_no_label_had():
    unseen = image_text_examples(40, seed=1)
    assert share_found(image_text_span(steps=20, pretrained_match=True), unseen) > 0.9
    assert share_found(image_text_span(steps=20), unseen) < 0.5


def test_the_boundary_network_alone_uses_the_pretrained_match():
    model = image_text_span(steps=20, pretrained_match=True, match=False)
    assert share_found(model, image_text_examples(40, seed=1)) > 0.9


def test_the_pretrained_match_finds_a_moment_in_a_long_video():
    model = image_text_span(steps=20, pretrained_match=True)
    assert share_found(model, image_text_examples(10, seed=1, seconds=320)) > 0.8


def test_the_pretrained_match_passes_the_checks_of_every_model(monkeypatch):
    monkeypatch.setattr(checks, "WORD_DIM", checks.FEATURE_DIM)
    settings = {"hidden": 16, "members": 2, "pretrained_match": True}
    checks.answers_ignore_their_batch("span", settings)
    checks.parts_sum_to_their_batch("span", settings)
    checks.holds_in_bf16("span", settings)


@pytest.fixture
def import_rows(image_text_model):
    """Makes a store of five videos whose rows are said to come from the image-text model."""
    name = f"hf:{image_text_model}"
    dim = TextTower(ModelFiles.find(name)).dim
    lines = ["video,start,end,sentence,duration"]
    with h5py.File("rows.h5", "w") as file:
        for number in range(5):
            file[f"v{number}"] = np.random.default_rng(number).normal(size=(20, dim))
            lines.append(f"v{number},{number},{number + 5},red light,20")
    Path("labels.csv").write_text("\n".join(lines))
    command = "extract", "--dataset", "custom", "--features", "rows.h5", "--annotations", "labels.csv", "--out", "store"
    return lambda *options: cli(*command, "--text-model", name, *options)


def last_state(run):
    state = load_file(f"{run}/last.safetensors")
    del state["position"]  # it holds times
    return state


def test_a_new_run_on_an_image_text_store_starts_from_its_match_and_resumes(import_rows):
    import_rows()
    cli(*TRAIN, "--out", "whole", "--epochs", 2)
    cli(*TRAIN, "--out", "resumed", "--epochs", 1)
    cli(*TRAIN, "--out", "resumed", "--epochs", 2, "--resume")
    assert Run.load(Path("resumed")).config["pretrained_match"]
    torch.testing.assert_close(last_state("resumed"), last_state("whole"))


def test_other_words_have_no_pretrained_match(import_rows, vectors):
    import_rows("--words", vectors)
    assert "one image-text model" in refusal(*TRAIN, "--out", "run", "--set", "pretrained_match=true")
    cli(*TRAIN, "--out", "run", "--epochs", 1)
    assert not Run.load(Path("run")).config["pretrained_match"]


def test_a_run_that_does_not_record_the_setting_resumes_without_it(import_rows):
    import_rows()
    cli(*TRAIN, "--out", "whole", "--epochs", 2, "--set", "pretrained_match=false")
    cli(*TRAIN, "--out", "older", "--epochs", 1, "--set", "pretrained_match=false")
    record = json.loads(Path("older/run.json").read_text())
    del record["config"]["pretrained_match"]
    Path("older/run.json").write_text(json.dumps(record))
    cli(*TRAIN, "--out", "older", "--epochs", 2, "--resume")
    torch.testing.assert_close(last_state("older"), last_state("whole"))
