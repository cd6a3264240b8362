"""Search with no labels: the scorer on known curves, and the real model on generated video."""

import datetime
import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from serving import client_of
from support import (
    PROGRAM,
    cli,
    cli_json,
    free_port,
    refusal,
    skip_without_download,
    write_image_text_model,
    write_video,
)
from test_camera_files import every_ten_frames, spoil
from test_decoding import encode

import momentloc
from momentloc import moments, server, synthetic_demo
from momentloc.encoders import image_text, phrase_bank
from momentloc.encoders.backbones.image_text import PictureTower
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.text.base import embed_one
from momentloc.encoders.text.tower import TextTower
from momentloc.media import transcoder
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import Probe, ZeroShot, encode_rows
from momentloc.moments import TimedRows
from momentloc.recipes import Imported, Recipe
from momentloc.store.reader import Store

QUERY = np.eye(32)[:1]


def footage(seconds, events, step=1.0, seed=0):
    """Scenes of 20 s that fit the query not at all, and events that fit it as real matches do."""
    rng, times = np.random.default_rng(seed), np.arange(0, seconds, step)
    scenes = rng.normal(size=(seconds // 20 + 2, 32)) * (np.arange(32) > 0) / 6
    rows = scenes[(times // 20).astype(int)]
    for start, end in events:
        rows[(start <= times) & (times < end)] = scenes[-1] + 0.12 * QUERY
    return TimedRows.regular(rows + rng.normal(0, 0.005, rows.shape), step)


def find(rows, seconds, top=5):
    scorer = ZeroShot(None)
    return scorer.predict(scorer.encode([Video.of("v", seconds, lambda: rows)]), [scorer.as_query(QUERY)], top)[0]


@pytest.mark.parametrize("step", [0.5, 1, 2])
@pytest.mark.parametrize(
    ("seconds", "event"), [(30, (0, 8)), (30, (22, 30)), (300, (104, 150)), (7200, (5006, 5014)), (7200, (900, 1200))]
)
def test_a_clear_event_gets_its_own_boundaries_at_any_length(seconds, event, step):
    found = find(footage(seconds, [event], step), seconds)
    assert moments.iou(found[0, :2], np.array(event)) > 0.75
    assert not moments.iou(found[1:, :2], np.add(event, [step, -step])).any()


def test_a_short_event_before_a_still_camera_gets_its_own_boundaries():
    rows = np.tile(np.eye(32)[1], (3600, 1))
    rows[1000:1003] += 0.05 * QUERY + 0.3 * np.eye(32)[2]
    assert find(TimedRows.regular(rows, 1), 3600)[0, :2] == pytest.approx([999.5, 1002.5], abs=1)


def test_two_seconds_between_two_cuts_of_a_short_video_are_one_moment():
    rows = np.tile(np.eye(32)[1], (6, 1))
    rows[2:4] += 0.1 * QUERY + 0.9 * np.eye(32)[2]
    assert find(TimedRows.regular(rows, 1), 6)[0, :2] == pytest.approx([1.5, 3.5])


def test_a_glimpse_in_a_moving_single_take_gets_the_usual_length():
    rng = np.random.default_rng(0)
    rows = np.eye(32)[1] + rng.normal(0, 0.02, (36, 32)).cumsum(0) * (np.arange(32) > 1)
    rows[18] += 0.03 * QUERY[0]
    start, end, _ = find(TimedRows.regular(rows, 1), 36)[0]
    assert start < 18 < end and 7 <= end - start <= 12


@given(st.integers(1, 400), st.sampled_from([0.5, 1, 2]), st.floats(0.1, 500), st.integers(0, 99))
def test_a_given_length_is_kept_inside_the_video_and_around_the_peak(seconds, step, length, seed):
    rows = footage(seconds, [], step, seed)
    curve = Probe(QUERY[0]).curve(encode_rows(rows, seconds))
    found = np.array(list(curve.moments(length)))
    start, end, _ = found[0]
    assert end - start == pytest.approx(min(length, seconds))
    assert start - step <= curve.peaks.argmax() * step <= end + step
    assert (found[:, 0] >= 0).all() and (found[:, 1] <= seconds).all()
    assert (np.diff(found[found[:, 0].argsort(), :2].ravel()) > -1e-9).all()
    assert (np.diff(found[:, :2]) > 0).all() and (np.diff(found[:, :2]) < length + 1e-9).all()


def test_an_event_that_recurs_is_found_each_time():
    events = np.array([(100, 110), (130, 140), (2000, 2010)])
    assert (moments.best_iou(events, find(footage(3600, events), 3600, 3)[:, :2]) > 0.75).all()


@given(st.integers(1, 400), st.integers(0, 99), st.integers(0, 400), st.integers(0, 50))
def test_moments_are_ranked_apart_inside_the_video_and_clear_of_damage(seconds, seed, lost_from, lost_seconds):
    rows = footage(seconds, [], seed=seed).without([(lost_from, lost_from + lost_seconds)])
    found = find(rows, seconds, 8)
    assert (np.diff(found[:, 2]) <= 0).all()
    edges = found[found[:, 0].argsort(), :2].ravel()
    assert edges[0] >= 0 and (np.diff(edges) >= 0).all() and edges[-1] <= seconds and (found[:, 0] < found[:, 1]).all()
    lost = np.flatnonzero(~rows.steps()[1])
    assert not ((found[:, :1] <= lost) & (lost < found[:, 1:2])).any()


@pytest.mark.parametrize("family", ["siglip", "clip"])
@torch.no_grad()
def test_both_towers_equal_transformers(family):
    theirs = write_image_text_model(Path("model"), family)
    model, pixels = ModelFiles.find("hf:model"), torch.randn(2, 3, 32, 32)
    expected = theirs.get_text_features(input_ids=torch.tensor([[2, 6, 4, 9, 0, 0, 0, 0]])).pooler_output[0]
    ours = embed_one(TextTower(model), "The RED light")
    assert len(ours) == 4
    np.testing.assert_allclose(ours[-1], expected, atol=1e-5)
    torch.testing.assert_close(
        PictureTower(model)(pixels), theirs.get_image_features(pixel_values=pixels).pooler_output
    )


@pytest.fixture(scope="module")
def siglip():
    with skip_without_download():
        return ModelFiles.find(image_text.DEFAULT)


@torch.no_grad()
@pytest.mark.slow
def test_the_published_text_side_equals_transformers(siglip):
    import transformers

    sentences = ["a van backs up.", "ein lieferwagen fährt rückwärts " * 20]
    options = {"padding": "max_length", "max_length": 64, "truncation": True, "return_tensors": "pt"}
    ids = transformers.AutoTokenizer.from_pretrained(siglip.folder)(sentences, **options)["input_ids"]
    expected = transformers.SiglipTextModel.from_pretrained(siglip.folder)(input_ids=ids).pooler_output
    vectors, rows = TextTower(siglip).embed(sentences)
    np.testing.assert_allclose(vectors[[own[-1] for own in rows]], expected, atol=2e-4)


def test_the_package_holds_the_default_models_phrases(siglip, caplog):
    """If a list of phrases has changed, copy the new file from the cache's `phrases` folder into the package's."""
    embedder = Embedder(Recipe(Imported("rows", 768, 1, siglip.record())), Path())
    with caplog.at_level("INFO", "momentloc"):
        bank = phrase_bank.load(embedder)
    assert "Measuring" not in caplog.text
    for file, vectors in ("names.txt", bank.names), ("sentences.txt", bank.sentences), ("nonsense.txt", bank.nonsense):
        phrases = (phrase_bank.FOLDER / file).read_text().splitlines()
        assert len(phrases) == len(vectors)
        assert moments.unit(embed_one(embedder.text_tower, phrases[-1])[-1]) @ vectors[-1] > 0.999


def test_two_commands_find_and_export_a_moment_and_work_offline(siglip):
    shapes = {"a": [("red", "circle"), ("blue", "square")], "b": [("green", "triangle"), ("yellow", "circle")]}
    for name, kinds in shapes.items():
        events = [synthetic_demo.Event(*kind, "bounces", 8 * n, 8 * n + 8) for n, kind in enumerate(kinds)]
        transcoder.write(Path(f"footage/{name}.mp4"), synthetic_demo.render(events), Fraction(synthetic_demo.FPS))
    cli("index", "footage")
    [store] = Path("work/stores").iterdir()
    assert sum(path.stat().st_size for path in store.rglob("*")) < 1e6
    recipe = cli_json("inspect", store)["recipe"]
    assert (recipe["revision"], recipe["weights_sha256"]) == (siglip.revision, siglip.weights_sha256)

    offline = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    command = [*PROGRAM, "search", "a green triangle", "--cut", "clips", "--export", "hits.csv", "--json", "--top", "2"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True, check=True)
    best = json.loads(done.stdout)["moments"][0]
    assert "Using zero-shot" in done.stderr and json.loads(done.stdout)["match"]
    assert best["video"] == "b" and moments.iou(np.array([best["start"], best["end"]]), np.array([0, 8])) > 0.7
    assert "a-green-triangle" in best["clip"] and best["path"] in Path("hits.csv").read_text()
    for sentence in "zxqv blorf wibblex", "a man cooks pasta in a kitchen":
        assert cli("search", sentence).stdout.startswith("No match")
    page = client_of(server.create_app((library := momentloc.open_library()).locator, library))
    assert page.get("/api/search?sentence=zxqv blorf wibblex").json()["match"] is False
    [located] = cli_json("locate", "footage/b.mp4", "a green triangle", "--top", 1)["moments"]
    [within] = library.search("a green triangle", 1, where=momentloc.Filter(video="b"))
    assert located["confidence"] == pytest.approx(within.confidence, abs=0.02) and within.confidence > 0.5
    for sentence, video in ("circle", "ab"), ("ein blaues Quadrat", "a"), ("绿色三角形", "b"):
        assert library.find_all(sentence)[0].video in video
    assert not any(map(library.find_all, ["dog", "eine Frau spielt Klavier", "一个女人在骑马"]))


@pytest.fixture
def library(index):
    for seed, (name, seconds) in enumerate({"day/a": 6, "day/b": 30, "night/c": 12}.items()):
        write_video(Path(f"raw/{name}.mp4"), seed, seconds)
        os.utime(f"raw/{name}.mp4", (0, datetime.datetime(2024, 5, 1 + seed, 23, 30).timestamp()))
    index("raw")
    return momentloc.open_library()


@pytest.mark.parametrize(
    ("options", "videos"),
    [
        (["--folder", "day"], "ab"),
        (["--folder", "raw/night"], "c"),
        (["--since", "2024-05-02"], "bc"),
        (["--until", "2024-05-02", "--min-seconds", 10], "b"),
        (["--max-seconds", 12], "ac"),
        (["--since", "2025-01-01"], ""),
    ],
)
def test_filters_and_the_limit_for_each_video(library, options, videos):
    found = cli_json("search", "red", "--per-video", 1, *options)["moments"]
    assert sorted(hit["video"][-1] for hit in found) == list(videos)


def test_the_cameras_date_wins_over_the_files(index):
    Path("raw").mkdir()
    encode("raw/a.mp4", prepare=lambda stream: stream.container.metadata.update(creation_time="2019-03-04T12:00:00Z"))
    index("raw")
    assert cli_json("search", "red", "--since", "2019-03-03", "--until", "2019-03-05")["moments"]


def test_a_search_gives_the_best_of_what_each_video_gives(library):
    each = sorted(
        (hit for video in library.durations for hit in library.video(video).locate("red")), key=lambda hit: -hit.score
    )
    assert library.search("red", 2) == each[:2]


def test_search_by_picture_finds_its_frame_even_from_a_turned_photo(library):
    frame = list(momentloc.read_frames("raw/day/b.mp4", 1))[15]
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(frame)).save("photo.png", exif=exif)
    [hit] = cli_json("search", "--image", "photo.png", "--folder", "day", "--min-seconds", 20, "--top", 1)["moments"]
    assert moments.iou(np.array([hit["start"], hit["end"]]), np.array([10, 20])) > 0.8
    assert "Cannot read the picture" in refusal("search", "--image", "raw/day/a.mp4")


def test_which_scorer_a_bare_command_takes(index, footage, runs, footage_store):
    index(footage)
    assert cli_json("evaluate", "--report", "report.html")["model"] == "zero-shot"
    assert "only a trained run can search" in refusal("search", "red", "--store", footage_store, "--zero-shot")
    assert "Run `train` first" in refusal("search", "red", "--store", footage_store)
    assert "not both" in refusal("search", "red", "--run", runs["span"], "--zero-shot")
    cli("train", "--model", "span", "--epochs", 1, "--set", "hidden=8")
    assert "for the run trained on it, give --run work/runs/span-" in cli("search", "red").stderr
    cli("train", "--store", footage_store, "--model", "span", "--epochs", 1, "--set", "hidden=8")
    assert "Using the latest run" in cli("search", "red", status=1).stderr  # whose store is not under ./work


def test_the_viewer_serves_zero_shot(library):
    client = client_of(server.create_app(library.locator, library))
    answer = client.get("/api/moments?sentence=red&video=day/b").json()
    assert answer["moments"][0]["start"] == library.video("day/b").locate("red")[0].start
    assert answer["why"]["words"][0]["token"] == "red" and answer["why"]["map"]


def test_index_salvages_and_rows_keep_their_times(index):
    Path("raw").mkdir()
    encode("raw/whole.mp4", "libx264", prepare=every_ten_frames)
    spoil(encode("raw/hurt.mp4", "libx264", prepare=every_ten_frames), 20)
    assert "Salvaged hurt; lost 2.0 to 3.0 s" in index("raw", "--out", "store", "--strict")
    store = Store(Path("store"))
    hurt = store.timed_rows(store.videos["hurt"].rows)
    assert hurt.seconds[:, 0].tolist() == [0, 1, 3, 4]
    np.testing.assert_allclose(store.features("hurt"), store.features("whole")[[0, 1, 1, 3, 4]], atol=1e-5)


def test_a_changed_or_unsuitable_model_is_refused(index):
    write_image_text_model(Path("model"))
    write_video(Path("raw/a.mp4"))
    index("raw", "--backbone", "hf:model")
    write_image_text_model(Path("model"), "clip")
    assert "no longer those that made the features" in refusal("search", "red")
    Path("model/config.json").write_text('{"model_type": "bert"}')
    assert "not SigLIP or CLIP" in index("raw", "--backbone", "hf:model", status=1)
    assert "use `extract`" in index("raw", "--backbone", "vgg16", status=1)


def test_help_inspect_and_a_zero_shot_search_import_no_torch(library):
    store = str(next(Path("work/stores").iterdir()))
    code = f"""
import sys
from momentloc.cli import main
for arguments in ["--help"], ["inspect", {store!r}], ["search", "red"]:
    main(arguments, standalone_mode=False)
print({{"torch", "transformers", "av", "distributed"}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")
