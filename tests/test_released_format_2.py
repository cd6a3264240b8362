"""Programs written against e2ad874 still work, and its stores and runs, of format 2, still open whole."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from released import format_2, internals, refiner, surface
from released.format_2 import FP32_FLAGS, FREE, LIBRARY_QUESTIONS, QUESTIONS, RELEASE, SENTENCE, WRITES
from support import TINY_BACKBONE, cli

import momentloc
from momentloc.models.scorer import Video
from momentloc.moments import TimedRows
from momentloc.runs import adapted

ANSWERS = json.loads((RELEASE / "answers.json").read_text())
# That release looked an adapted run's queries up in the index without what the run had learnt, and so missed hits.
# For the three answers that this spoilt, the right ones are those that the same release gives by an exact scan.
for group, corrected in json.loads(RELEASE.with_name("e2ad874-corrected.json").read_text()).items():
    ANSWERS[group] |= corrected
SURFACE = json.loads((RELEASE / "surface.json").read_text())
DELETED_FROM_FILE, DELETED_BY_HAND = 2, 48  # ids of labels; the second is the last that the release gave out


@pytest.fixture(autouse=True)
def released(isolated, monkeypatch, request):
    format_2.unpack(monkeypatch)
    if "todays_rules" not in request.fixturenames:
        internals.score_as_released(monkeypatch)


@pytest.fixture
def todays_rules():
    """A test that asks for this gets zero-shot and the confidence as they are now."""


def assert_holds(found, recorded, place):
    """Later releases may add keys, and numbers may differ by rounding."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert key in found, f"{place} lacks {key}"
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), place
        for number, value in enumerate(recorded):
            assert_holds(found[number], value, f"{place}[{number}]")
    elif isinstance(recorded, float):
        is_rough = ".curve" in place or ".losses" in place  # a curve has three decimals; training magnifies rounding
        tolerance = 2e-3 if is_rough else 2e-4
        assert found == pytest.approx(recorded, abs=tolerance), place
    elif recorded != FREE:
        assert found == recorded, place


def assert_answers(*names):
    for name in names:
        ask = (QUESTIONS | WRITES)[name]
        assert_holds(format_2.plain(ask()), ANSWERS[name], name)


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in Path(folder).rglob("*") if path.is_file()}


def label_ids():
    return {label.id for label in momentloc.open_library("library").labels.all()}


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_answers_hold_and_reading_changes_no_file(name):
    folders = [path.name for path in RELEASE.iterdir() if path.is_dir()]
    before = contents(*folders)
    assert_answers(name)
    assert contents(*folders) == before


def test_an_adapted_run_finds_its_recorded_moments_and_gains_a_confidence(todays_rules):
    library = momentloc.open_library("library", format_2.ADAPTED, **format_2.FP32)
    hits = library.search("blue", 50, per_video=1, track="pictures")
    recorded = [hit | {"confidence": FREE} for hit in ANSWERS["adapted"]["every video"]]
    assert_holds(format_2.plain(hits), recorded, "every video")
    assert all(0 <= hit.confidence <= 1 for hit in hits)


def test_an_adapted_runs_network_gives_its_recorded_answers():
    scorer = adapted.load_scorer(SimpleNamespace(path=refiner.FOLDER, words=SimpleNamespace(dim=refiner.DIM)))
    recorded = json.loads((refiner.FOLDER / "answers.json").read_text())
    assert_holds(refiner.answers(scorer, Video, TimedRows), recorded, "answers")


def test_a_run_that_learnt_nothing_is_todays_zero_shot(todays_rules):
    plain, unlearnt = (momentloc.open_library("own-library", run) for run in (None, "own-library/runs/adapted"))
    assert format_2.plain(unlearnt.search(SENTENCE)) == format_2.plain(plain.search(SENTENCE))


def test_a_search_reads_the_released_index(caplog):
    """A search that cannot read it warns, and then finds the same moments slowly."""
    momentloc.open_library("library").search(SENTENCE)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    for shard in Path("library/shards").iterdir():
        if b"faiss" in shard.read_bytes():
            shard.write_bytes(b"damaged")
    momentloc.open_library("library").search(SENTENCE)
    assert [record for record in caplog.records if record.levelname == "WARNING"]


def test_indexing_again_embeds_nothing_and_keeps_every_label(scheduler):
    """Rows are only ever written to a new shard."""
    before = contents("library/shards", "own-library/shards")
    for folder, store in ("home", "library"), ("trips", "library"), ("clips", "own-library"):
        cli("index", f"footage/{folder}", "--out", store, "--scheduler", scheduler, *FP32_FLAGS)
    assert contents("library/shards", "own-library/shards") == before
    assert_answers(*LIBRARY_QUESTIONS, "own model")


def test_extracting_again_embeds_nothing(scheduler):
    before = contents("store/shards")
    source = "--dataset", "custom", "--words", "features/words.txt"
    cli("extract", *source, "--videos", "footage/clips", *TINY_BACKBONE, "--scheduler", scheduler, "--out", "store")
    cli("extract", *source, "--features", "features/features.h5", "--out", "imported")
    assert contents("store/shards") == before
    assert_answers("extracted", "imported")


def test_labels_change_and_change_back():
    labels, before = momentloc.open_library("library").labels, label_ids()
    deleted = [DELETED_FROM_FILE, DELETED_BY_HAND]
    added = labels.add("late", 1, 2, "a red light")
    assert added.id > DELETED_BY_HAND
    labels.change(delete=[1], restore=deleted)
    assert label_ids() == before - {1} | {added.id, *deleted}
    labels.change(delete=[added.id, *deleted], restore=[1])
    assert_answers(*LIBRARY_QUESTIONS)


def test_pruning_drops_only_the_deleted_video():
    assert_answers("prune", *LIBRARY_QUESTIONS)


@pytest.mark.parametrize("name", ["extracted", "imported"])
def test_a_run_resumes_as_it_did(name):
    assert_answers(f"resume {name}", name)


@pytest.mark.parametrize("name", ["edit in the viewer", "adapt again"])
def test_the_viewer_writes_as_it_did(name):
    assert_answers(name)


def assert_takes_the_same_calls(found, recorded, place):
    for position, (name, parameter) in enumerate(recorded.items()):
        assert name in found, f"{place} lacks {name}"
        assert found[name]["kind"] in (parameter["kind"], "POSITIONAL_OR_KEYWORD"), f"{place}: {name}"
        if parameter["kind"] != "KEYWORD_ONLY":
            assert list(found).index(name) == position, f"{place} has moved {name}"
        if parameter["default"] is not None:
            assert found[name]["default"] == parameter["default"], f"{place}: the default of {name}"
    for name in found.keys() - recorded.keys():
        assert found[name]["default"] is not None or found[name]["kind"].startswith("VAR_"), f"{place} needs {name}"


def test_every_function_remains():
    assert set(momentloc.__all__) >= set(SURFACE["names"]["momentloc"])
    for name, recorded in SURFACE["functions"].items():
        assert_takes_the_same_calls(surface.parameters(getattr(momentloc, name)), recorded, name)


def test_every_method_and_attribute_remains():
    for name, example in surface.examples().items():
        recorded = SURFACE["classes"][name]
        for attribute in recorded["attributes"]:
            assert hasattr(example, attribute), f"{name} lacks {attribute}"
        for method, parameters in recorded["methods"].items():
            assert_takes_the_same_calls(surface.parameters(getattr(example, method)), parameters, f"{name}.{method}")
    assert momentloc.Model.__abstractmethods__ <= set(SURFACE["classes"]["Model"]["abstract"])


def assert_takes_the_same_values(found, recorded, place):
    assert found["takes_value"] == recorded["takes_value"], place
    assert recorded["required"] or not found["required"], place
    assert found["repeats"] or not recorded["repeats"], place
    assert recorded["default"] in (None, found["default"]), place
    if found["choices"]:
        assert recorded["choices"] and set(found["choices"]) >= set(recorded["choices"]), place


def test_every_command_and_flag_remains():
    commands = surface.commands()
    for name, recorded in SURFACE["commands"].items():
        arguments, flags = commands[name]["arguments"], commands[name]["flags"]
        for position, argument in enumerate(recorded["arguments"]):
            assert_takes_the_same_values(arguments[position], argument, f"{name}, argument {position}")
        for flag, option in recorded["flags"].items():
            assert flag in flags, f"{name} lacks {flag}"
            assert_takes_the_same_values(flags[flag], option, f"{name} {flag}")
        new = arguments[len(recorded["arguments"]) :] + [flags[flag] for flag in flags.keys() - recorded["flags"]]
        assert not any(each["required"] for each in new), f"{name} needs something new"


def test_every_route_remains(monkeypatch):
    """With no parameters a route may refuse, but not as unknown."""
    monkeypatch.setattr(momentloc, "adapt", lambda store: 1 / 0)
    for route, methods in SURFACE["routes"].items():
        client = format_2.viewer()
        for method in methods:
            answer = client.request(method, route.replace("<path:filename>", "app.js"))
            assert answer.status_code in (200, 400), (method, route)
