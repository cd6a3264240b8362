"""Frames that are skipped, frames that are not decoded, and 8-bit backbones."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, cli_json, features_of, refusal, write_video

import momentloc
from momentloc import checkpoints
from momentloc.encoders import picture_recipes
from momentloc.encoders.embedder import BACKBONE, Embedder
from momentloc.encoders.picture_plan import Choice
from momentloc.hardware import Hardware
from momentloc.media import decoder, sparse, transcoder
from momentloc.media.alike import Anchor
from momentloc.media.frames import Sampler
from momentloc.moments import TimedRows
from momentloc.recipes import Recipe
from momentloc.store.reader import Store

SCENE = np.random.default_rng(0).integers(60, 190, (14, 14, 3)).repeat(16, 0).repeat(16, 1)


def kept(change, count=60, noise=3):
    """The numbers of the frames that would be embedded. `change` edits frame n of a noisy still scene."""
    rng, anchor, numbers = np.random.default_rng(1), Anchor(), []
    for number in range(count):
        change(frame := SCENE + rng.normal(0, noise, SCENE.shape), number)
        if not anchor.is_alike(frame.clip(0, 255).astype(np.uint8)):
            numbers.append(number)
    return numbers


@pytest.mark.parametrize("noise", [0, 3, 6])
def test_a_small_figure_is_kept_and_noise_is_not(noise):
    def figure(frame, number):
        if 20 <= number < 24:  # 26 x 39 pixels of a 1080p picture
            frame[101:109, 5 * number : 5 * number + 3] -= 50

    assert kept(figure, noise=noise) == [0, 20, 21, 22, 23, 24]


def test_a_slow_drift_and_a_change_of_light_are_kept():
    assert 5 <= len(kept(lambda frame, number: np.add(frame, 0.3 * number, out=frame))) <= 9
    assert kept(lambda frame, number: np.multiply(frame, 0.95 if number >= 30 else 1, out=frame)) == [0, 30]


def test_a_clock_in_the_picture_stops_counting_and_hides_nothing_else():
    def clock_and_figure(frame, number):
        for place, digit in enumerate(f"{number:02d}"):
            strokes = np.random.default_rng(int(digit)).integers(0, 2, (3, 2, 1)).repeat(2, 0).repeat(2, 1)
            frame[6:12, 200 + 5 * place : 204 + 5 * place] = 255 * strokes
        if number == 70:
            frame[150:160, 30:34] = 0

    assert [number for number in kept(clock_and_figure, 90) if number > 30] == [70, 71]


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30), st.integers(0, 30), st.sampled_from([0.1, 1 / 3, 2]))
def test_merging_equal_rows_changes_no_step(values, lost, step):
    rows = TimedRows.regular(np.array(values, float)[:, None], step).without([(lost * step, (lost + 2.5) * step)])
    merged = rows.merged()
    assert (merged.evenly() == rows.evenly()).all() and (merged.steps()[1] == rows.steps()[1]).all()
    assert len(merged.vectors) <= 2 + np.count_nonzero(np.diff(values))


def test_index_stores_a_still_stretch_once_and_a_benchmark_keeps_every_frame(index, scheduler, tmp_path):
    rng = np.random.default_rng(0)
    frames = [(SCENE[::2, ::2] + 40 * (30 <= n < 35) + rng.normal(0, 2, (112, 112, 3))) for n in range(60)]
    transcoder.write(tmp_path / "in" / "AAAAA.mp4", [frame.astype(np.uint8) for frame in frames], Fraction(1))
    (tmp_path / "labels.csv").write_text("video,start,end,sentence,split\nAAAAA,30,35,a light,train")
    index("in", "--out", "store", "--annotations", "labels.csv")
    store = Store(tmp_path / "store")
    assert store.timed_rows(store.videos["AAAAA"].rows).seconds.tolist() == [[0, 30], [30, 35], [35, 60]]
    assert store.videos["AAAAA"].rows.skip_alike and cli_json("inspect", "store")["recipe"]["skip_alike"]
    assert len(store.features("AAAAA")) == 60

    (tmp_path / "in" / "charades_sta_test.txt").write_text("AAAAA 30 35##a light")
    cli("train", "--store", "store", "--model", "span", "--epochs", 1, "--out", "run")
    cli("extract", "--dataset", "charades", "--videos", "in", "--like", "run", "--out", "all", "--scheduler", scheduler)
    assert len(np.unique(features_of(tmp_path / "all")["AAAAA"], axis=0)) > 50


def write_counting(path, codec, options, rate=Fraction(30000, 1001), count=130):
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, rate, options)
        stream.width, stream.height = 128, 96
        for number in range(count):
            image = np.roll(SCENE[:96, :128], number, 1).astype(np.uint8)
            image[:32] = number
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        output.mux(stream.encode())
    return path


def sampled(path, step):
    shown = list(decoder.decode(path, 1, step_seconds=Fraction(step)))
    sampler = Sampler(shown, Fraction(1))
    return np.array(list(sampler)), sampler.duration_seconds, len(shown)


@pytest.mark.parametrize(
    ("name", "codec", "options", "frames_off"),
    [
        ("closed.mp4", "libx264", {"g": "24", "bf": "3"}, 0),
        ("long.mkv", "libx264", {"g": "250", "bf": "3"}, 0),
        ("open.mov", "libx264", {"x264-params": "open-gop=1:keyint=16:bframes=3:b-adapt=0"}, 3),
        ("hevc.mp4", "libx265", {"x265-params": "keyint=16:log-level=none"}, 4),
    ],
)
def test_sparse_decoding_gives_the_frames_of_a_full_pass(tmp_path, name, codec, options, frames_off):
    path = write_counting(tmp_path / name, codec, options)
    (full, duration, decoded), (few, same_duration, shown) = sampled(path, 0), sampled(path, 1)
    assert (decoded, shown, same_duration) == (130, 5, pytest.approx(duration))
    if frames_off:  # the frames that open a group are replaced by the one before them
        assert np.abs(few[:, :16].mean((1, 2, 3)) - full[:, :16].mean((1, 2, 3))).max() <= frames_off + 1
    else:
        assert (few == full).all()


def test_a_large_picture_takes_the_key_frame_within_half_a_step(tmp_path, monkeypatch):
    monkeypatch.setattr(sparse, "LARGE_PIXELS", 0)
    path = write_counting(tmp_path / "v.mp4", "libx264", {"g": "50", "sc_threshold": "0"}, Fraction(30), 160)
    frames, duration, _ = sampled(path, 1)
    assert frames[:, :16].mean((1, 2, 3)) == pytest.approx([0, 30, 50, 100, 120, 150], abs=2)
    assert duration == pytest.approx(160 / 30)


def cosines(first, second):
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def test_int8_agrees_with_fp32_is_recorded_and_survives_a_damaged_cache(index, image_text_model, tmp_path):
    write_video(tmp_path / "in" / "v.mp4")
    index("in", "--out", "fp32")
    momentloc.index("in", out="int8", backbone=f"hf:{image_text_model}", precision="int8", workers=1)
    assert Store(tmp_path / "int8").videos["v"].rows.precision == "int8"
    exact, rough = (features_of(tmp_path / precision)["v"] for precision in ("fp32", "int8"))
    assert 0.995 < cosines(exact, rough).min() < 1 - 1e-7

    [converted] = (tmp_path / "cache" / "int8").glob("*.onnx")
    converted.write_bytes(b"damaged")
    stored = cli_json("search", "red", "--store", "int8")["moments"][0]
    located = cli_json("locate", "in/v.mp4", "red", "--store", "int8", "--precision", "int8")["moments"][0]
    assert located["score"] == pytest.approx(stored["score"], abs=1e-6)


def test_int8_is_refused_where_it_does_not_apply(extract, footage, learnable_store):
    assert "int8 is for the backbone" in refusal("train", "--store", learnable_store, "--precision", "int8")
    assert "and for vgg16" in refusal(*extract, "--dataset", "custom", "--videos", footage, "--precision", "int8")


@pytest.mark.slow
def test_the_published_vgg16_holds_in_int8(data, tmp_path):
    plan = picture_recipes.plan(Choice("vgg16"), {"image": {"fps": 1, "clip_frames": 1}}, {})
    checkpoints.write(tmp_path / BACKBONE, plan.state)
    embedder, video = Embedder(Recipe(plan.recipe), tmp_path), decoder.decode(data / "charades-sample" / "0A8CF.mp4")
    frames = np.array(list(Sampler(video, Fraction(1, 12), plan.recipe.preprocessing.resize)))[:, None]
    exact, rough = (
        picture_recipes.load_network(embedder, Hardware.choose("cpu", "fp32"), x)(frames) for x in ("fp32", "int8")
    )
    assert cosines(exact, rough).mean() > 0.99
