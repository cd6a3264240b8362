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
from momentloc.encoders.phrase_bank import PhraseBank
from momentloc.labels.adaptation import learning
from momentloc.labels.adaptation.cases import Case, Labelling
from momentloc.models.adapted import Adapted, Lessons
from momentloc.models.zero_shot import ZeroShot, encode_rows
from momentloc.moments import TimedRows
from momentloc.scoring.confidence import Scale, Yardstick

AXES = np.eye(48, dtype=np.float32)
BANK = PhraseBank(names=np.concatenate([AXES[24:40], -AXES[24:40]]), sentences=AXES[46:47], nonsense=AXES[45:46])
PLAIN = ZeroShot(BANK.background)


def labelled(seed, rows, topic, truth):
    video = encode_rows(TimedRows.regular(rows.astype(np.float32), 1), len(rows))
    return Case(str(seed), video, AXES[[topic, topic]], np.array([truth]))


def case(seed, topic, before=30, after=30, looks_like=None, strength=0.12):
    """Four minutes in which 8 s show a topic. The label holds that, and the seconds before and after it."""
    rng = np.random.default_rng([seed, topic])
    rows, start = rng.normal(0, 0.005, (240, 48)) + AXES[47], int(rng.integers(40, 190))
    rows[start : start + 8] += strength * AXES[topic if looks_like is None else looks_like]
    return labelled(seed, rows, topic, [start - before, start + 8 + after])


def glimpsed(seed, lengths, topic):
    """The topic shows for one second, in the middle of the label."""
    rng = np.random.default_rng(seed)
    rows, half = rng.normal(0, 0.005, (120, 48)) + AXES[47], rng.uniform(*lengths) / 2
    rows[middle := int(rng.integers(45, 75))] += 0.08 * AXES[topic]
    return labelled(seed, rows, topic, [middle - half, middle + half])


def rejected(each):
    return replace(each, is_accepted=False)


def learn(cases):
    outcome = learning.learn(Labelling(cases, {each.content: each.video for each in cases}, BANK))
    return outcome, Adapted(BANK.background, BANK.sentence_axis, outcome.lessons)


def answers(scorer, each, top=1):
    return scorer.predict([each.video], [scorer.as_query(each.words)], top)[0]


def mean_iou(scorer, cases):
    return np.mean([moments.best_iou(answers(scorer, each)[0, :2], each.truth) for each in cases])


def is_match(scorer, each):
    score = answers(scorer, each)[0, 2]
    yardstick = Yardstick.measure(BANK, each.video.tensors["rows"])
    return Scale.of(BANK, yardstick, each.words, scorer.as_query(each.words), score).confidence(score) >= 0.5


def labels(count, first=0, **options):
    return [case(n, n % 4, **options) for n in range(first, first + count)]


def test_with_no_lessons_it_is_zero_shot():
    empty = Adapted(BANK.background, BANK.sentence_axis, Lessons())
    np.testing.assert_array_equal(answers(empty, case(0, 0), 5), answers(PLAIN, case(0, 0), 5))


def test_twenty_labels_teach_where_moments_end_and_leave_unlike_sentences_alone():
    outcome, scorer = learn(labels(20, before=3, after=9))
    assert outcome.boundaries.is_clear and outcome.lessons.finding is None
    assert (outcome.overall.before, outcome.overall.after) == pytest.approx((40, 95), abs=6)
    assert mean_iou(scorer, labels(12, 100, before=3, after=9)) > 0.9
    np.testing.assert_array_equal(answers(scorer, case(0, 9), 5), answers(PLAIN, case(0, 9), 5))


def test_each_kind_of_sentence_gets_its_own_length():
    def both_kinds(first):
        return [glimpsed(n, *[((5, 7), 0), ((50, 70), 1)][n % 2]) for n in range(first, first + 40)]

    _, scorer = learn(both_kinds(0))
    short, long = (np.diff(answers(scorer, each)[0, :2])[0] for each in both_kinds(100)[:2])
    assert short < 10 and long > 40


@pytest.mark.parametrize("sentence_count", [1, 4])
def test_it_learns_words_that_the_model_does_not_know(sentence_count):
    def topics(seeds):
        return [case(n, n % sentence_count, 0.5, -0.5, 10 + n % sentence_count) for n in seeds]

    outcome, scorer = learn(topics(range(5 * sentence_count + 3)))
    assert outcome.finding.is_clear
    unseen = topics(range(100, 112))
    assert mean_iou(PLAIN, unseen) < 0.2 and mean_iou(scorer, unseen) > 0.5


def test_hits_like_the_rejected_ones_sink():
    def wrong(seed):
        each = case(seed, 0, 0.5, -0.5, strength=0.13)
        each.video.tensors["rows"][each.inside] += 0.1 * AXES[20]  # what makes it the wrong thing
        return rejected(each)

    _, scorer = learn([case(n, 0, 0.5, -0.5) for n in range(6)] + [wrong(n) for n in range(6, 12)])
    right_hit, wrong_hit = case(100, 0), wrong(101)
    assert answers(PLAIN, wrong_hit)[0, 2] > answers(PLAIN, right_hit)[0, 2]
    assert answers(scorer, wrong_hit)[0, 2] < answers(scorer, right_hit)[0, 2]


def test_rejecting_weak_hits_teaches_that_sentence_a_threshold():
    strong = [case(n, 0, 0.5, -0.5, strength=0.12) for n in range(5)]
    weak = [rejected(case(n, 0, 0.5, -0.5, strength=0.11)) for n in range(5, 10)]
    outcome, scorer = learn(strong + weak)
    assert outcome.threshold.is_clear and (outcome.threshold.before, outcome.threshold.after) == (50, 100)
    assert is_match(PLAIN, case(100, 0, strength=0.1)) and not is_match(scorer, case(100, 0, strength=0.1))
    assert is_match(scorer, case(101, 0, strength=0.13))
    assert is_match(scorer, case(102, 1, strength=0.1))


def test_labels_that_zero_shot_already_meets_keep_it():
    outcome, _ = learn(labels(20, before=0.5, after=-0.5))
    assert not outcome.helps


def mixed_sentences(rng):
    taught = [case(n, n % 5, 3, 9) for n in range(20)]
    return [replace(each, words=taught[n].words) for each, n in zip(taught, rng.permutation(20), strict=True)]


def mixed_times(rng):
    return [replace(case(n, 0), truth=rng.integers(170) + np.array([[0, 68]])) for n in range(20)]


def mixed_verdicts(rng):
    hits = [case(n, 0, 0.5, -0.5, strength=rng.uniform(0.05, 0.15)) for n in range(20)]
    return hits[:10] + [rejected(each) for each in hits[10:]]


@pytest.mark.parametrize("mixed", [mixed_sentences, mixed_times, mixed_verdicts])
def test_mixed_up_labels_keep_zero_shot(mixed):
    outcomes = [learn(mixed(np.random.default_rng(seed)))[0] for seed in range(10)]
    assert sum(outcome.helps for outcome in outcomes) <= 1


@pytest.fixture
def library(index):
    """A random model finds nothing zero-shot, so all that it finds it has learnt."""
    write_footage(Path("raw"), 10, seconds=12)
    index("raw", "--out", "work/stores/library")
    return Path("work/stores/library")


def test_the_command_its_verdict_and_the_way_back(library):
    before, result = cli_json("evaluate"), cli_json("adapt")
    assert (result["adapted"], result["labels"], result["videos"]) == (True, 24, 8)
    assert result["finding"]["kept"] and result["threshold"] is None
    assert "Labels: 24 accepted from the store and 0 rejected" in result["summary"]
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
    assert plain["moments"][0]["confidence"] is not None
    assert len(momentloc.open_library(library).labels.all()) == 30
    assert "holds other files" in refusal("adapt", "--out", "raw")
    Path("few.csv").write_text("video,start,end,sentence\nelsewhere,1,2,red")
    assert "none of the videos" in refusal("adapt", "--annotations", "few.csv")


def test_the_later_of_two_opposite_verdicts_counts(library):
    editor = momentloc.open_library(library).labels
    editor.change(delete=[label.id for label in editor.all()])
    video = min(momentloc.open_library(library).durations)
    for start, kinds in (1, ["accepted", "rejected"]), (3, ["accepted", "rejected"]), (5, ["rejected", "accepted"]):
        for kind in kinds:
            editor.add(video, start, start + 2, "red", kind)
    result = momentloc.adapt()
    assert (result["labels"], result["rejected"]) == (1, 2)
    assert "the 2 rejected cannot be used" in result["summary"]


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
