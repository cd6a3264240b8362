"""Adapting: the learner on made-up vectors with known answers, and the command on real files."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import cli, cli_json, refusal, write_footage

import momentloc
from momentloc import moments
from momentloc.labels.adaptation import lessons
from momentloc.labels.adaptation import verdict as judging
from momentloc.labels.adaptation.lessons import Case
from momentloc.models.adapted import Adapted
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import ZeroShot
from momentloc.moments import TimedRows
from momentloc.runs import adapted
from momentloc.runs.run import Run

AXES, BACKGROUND = np.eye(48, dtype=np.float32), np.zeros(48, np.float32)
PLAIN = ZeroShot(BACKGROUND)


def case(seed, topic, before=30, after=30, looks_like=None):
    """Four minutes in which 8 s show a topic. The label holds that, and the seconds before and after it."""
    rng = np.random.default_rng([seed, topic])
    rows, start = rng.normal(0, 0.005, (240, 48)) + AXES[47], int(rng.integers(40, 190))
    rows[start : start + 8] += 0.12 * AXES[topic if looks_like is None else looks_like]
    [video] = PLAIN.encode([Video.of("v", 240, lambda: TimedRows.regular(rows.astype(np.float32), 1))])
    return Case(str(seed), video, AXES[[topic, topic]], np.array([[start - before, start + 8 + after]]), BACKGROUND)


def shaky(seed, lengths=(4, 40), topic=0):
    """The topic shows for one second. The label is the stretch around it in which the picture shakes."""
    rng = np.random.default_rng(seed)
    rows, length = rng.normal(0, 0.005, (120, 48)) + AXES[47], int(rng.integers(*lengths))
    start = int(rng.integers(120 - length))
    rows[start : start + length : 2, 30:40] += 0.02
    rows[start + rng.integers(length)] += 0.08 * AXES[topic]
    [video] = PLAIN.encode([Video.of("v", 120, lambda: TimedRows.regular(rows.astype(np.float32), 1))])
    return Case(str(seed), video, AXES[[topic, topic]], np.array([[start, start + length]]), BACKGROUND)


def answers(scorer, each, top=1):
    return scorer.predict([each.video], [scorer.as_query(each.words)], top)[0]


def mean_iou(scorer, cases):
    return np.mean([each.iou_of(answers(scorer, each)[0, :2]) for each in cases])


def labels(count, first=0, **options):
    return [case(n, n % 4, **options) for n in range(first, first + count)]


def test_with_no_labels_it_is_zero_shot():
    np.testing.assert_array_equal(
        answers(Adapted(BACKGROUND, lessons.nothing(48)), case(0, 0), 5), answers(PLAIN, case(0, 0), 5)
    )


def test_twenty_labels_teach_where_moments_end_and_leave_unlike_sentences_alone():
    taught, unseen = labels(20, before=3, after=9), labels(12, 100, before=3, after=9)
    verdict, scorer = judging.judge(taught, []), judging.fit(taught, [], False)
    assert verdict.is_clear and (verdict.before, verdict.after) == pytest.approx((40, 95), abs=5)
    assert mean_iou(scorer, unseen) > 0.9
    np.testing.assert_array_equal(answers(scorer, case(0, 9), 5), answers(PLAIN, case(0, 9), 5))


def test_each_kind_of_sentence_gets_its_own_length():
    taught = [shaky(n, (2, 4), 0) for n in range(20)] + [shaky(n, (70, 90), 1) for n in range(20, 40)]
    scorer = judging.fit(taught, [], False)
    short, long = (scorer.as_query(AXES[[topic]]).rules.usual_seconds for topic in (0, 1))
    assert short < 16 < long


def test_it_learns_words_that_the_model_does_not_know():
    taught, unseen = ([case(n, n % 4, 0, 0, 10 + n % 4) for n in part] for part in (range(20), range(100, 112)))
    assert judging.judge(taught, []).is_clear
    assert mean_iou(PLAIN, unseen) < 0.2 and mean_iou(judging.fit(taught, [], False), unseen) > 0.7


def test_a_rejected_hit_sinks():
    taught, wrong = labels(8, before=0, after=0), case(50, 0, 0, 0)
    wrong.video.tensors["rows"][wrong.inside] += 0.3 * AXES[20]  # what makes it the wrong thing
    scores = [answers(judging.fit(taught, rejected, False), wrong)[0, 2] for rejected in ([], [wrong])]
    assert scores[1] < 0.7 * scores[0]


def test_labels_that_zero_shot_already_meets_keep_it():
    assert not judging.judge(labels(20, before=0.5, after=-0.5), []).is_clear


def test_shuffled_labels_keep_zero_shot():
    taught = [case(n, n % 20) for n in range(20)]
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(20)
        mixed = [replace(each, words=taught[n].words) for each, n in zip(taught, order, strict=True)]
        assert not judging.judge(mixed, []).is_clear


@pytest.fixture
def library(index):
    """A random model finds nothing zero-shot, so all that it finds it has learnt."""
    write_footage(Path("raw"), 10, seconds=12)
    index("raw", "--out", "work/stores/library")
    return Path("work/stores/library")


def test_hundreds_of_labels_teach_the_network_what_a_moment_is_like_and_it_is_saved(library):
    taught, unseen = [shaky(n) for n in range(200)], [shaky(n) for n in range(500, 520)]
    with_network, without = judging.fit(taught, [], True), judging.fit(taught, [], False)
    assert mean_iou(with_network, unseen) > mean_iou(without, unseen) + 0.1
    run = Run.load(Path(momentloc.adapt()["run"]))
    run.recipe = replace(run.recipe, words=replace(run.words, dim=48))
    adapted.save_scorer(with_network, run.path)
    np.testing.assert_array_equal(answers(adapted.load_scorer(run), unseen[0], 3), answers(with_network, unseen[0], 3))


def test_the_command_its_verdict_and_the_way_back(library):
    before, result = cli_json("evaluate"), cli_json("adapt")
    assert (result["adapted"], result["labels"], result["videos"]) == (True, 24, 8)
    after = cli_json("evaluate")
    assert (after["model"], after["seen_in_training"]) == ("adapted", 0)
    assert after["metrics"]["mIoU"] > before["metrics"]["mIoU"] + 10
    assert cli_json("evaluate", "--zero-shot")["metrics"] == before["metrics"]
    assert cli("inspect", result["run"]).stdout.startswith("Adapted to 24 labels in 8 videos")
    assert momentloc.open_library(library).locator.model == "zero-shot"
    assert (
        cli_json("locate", "raw/" + min(Path("raw").glob("*.mp4")).name, "red", "--store", library)["model"]
        == "adapted"
    )
    check = "import sys, momentloc.cli as c; c.main(['search', 'red'], standalone_mode=False)"
    check += "; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).endswith("False\n")
    shutil.move(library, "moved")
    assert cli_json("search", "red", "--store", "moved")["model"] == "adapted"
    cli("adapt", "--undo", "--store", "moved")
    assert cli_json("search", "red", "--store", "moved")["model"] == "zero-shot"


def test_too_few_labels_give_a_run_that_is_zero_shot(library):
    Path("few.csv").write_text("\n".join(Path("raw/annotations.csv").read_text().splitlines()[:4]))
    assert "Kept zero-shot: 3 labels in 1 video" in cli("adapt", "--annotations", "few.csv", "--out", "run").stdout
    plain = cli_json("search", "red")
    assert plain["model"] == "zero-shot" and cli_json("search", "red", "--run", "run")["moments"] == plain["moments"]
    assert len(momentloc.open_library(library).labels.all()) == 30
    assert "holds other files" in refusal("adapt", "--out", "raw")
    Path("few.csv").write_text("video,start,end,sentence\nelsewhere,1,2,red")
    assert "none of the videos" in refusal("adapt", "--annotations", "few.csv")


def test_a_deleted_run_is_named_and_a_benchmark_store_is_refused(library, learnable_store):
    shutil.rmtree(momentloc.adapt(out="run")["run"])
    assert "is gone" in cli("search", "red").stderr
    assert "Use `train`" in refusal("adapt", "--store", learnable_store)


def test_suggestions_are_unlabelled_and_start_with_new_videos(library):
    opened = momentloc.open_library(library)
    kept, *others = opened.labels.all()
    opened.labels.change(delete=[label.id for label in others])
    found = opened.suggest(20)
    assert {sentence for sentence, _ in found} == {kept.sentence}
    assert len({kept.video, found[0][1].video, found[1][1].video}) == 3
    own = [(hit.start, hit.end) for _, hit in found if hit.video == kept.video]
    assert not moments.iou(np.array(own).reshape(-1, 2), np.array(kept.moments[0])).any()
