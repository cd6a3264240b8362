"""Every case of the reference data's `everyday-files`, through the public API."""

import json
import os
import shutil
import unicodedata
from datetime import date, timedelta
from fractions import Fraction
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from support import skip_without_download

import momentloc
from momentloc import Filter, Moment, downloads
from momentloc.encoders.speech import whisper

QUICK_WHISPER = "openai/whisper-tiny"
DEFAULT_WHISPER = "openai/whisper-small"
MISHEARD = ["FLIGHT_0021.MP4"]  # The smaller models hear "free" for "three", so the default one gets this file alone.
EXPECTED = Path(os.environ.get("MOMENTLOC_TEST_DATA", ""), "everyday-files", "expected.json")
CASES = json.loads(EXPECTED.read_text())["cases"] if EXPECTED.is_file() else []
PROJECTIONS = ["equirectangular", "cubemap"]  # in FFmpeg's order

pytestmark = pytest.mark.usefixtures("converted_whisper")


def cases(check):
    chosen = [case for case in CASES if case["check"] == check]
    names = [f"{case['kind']}-{Path(case['file']).stem}" for case in chosen]
    marked = [pytest.param(case, marks=[pytest.mark.slow] if case["file"] in MISHEARD else []) for case in chosen]
    return pytest.mark.parametrize("case", marked, ids=names)


@pytest.fixture(scope="module")
def folder(data):
    return data / "everyday-files"


@pytest.fixture(scope="module")
def library_of(folder, scheduler, image_text_model, tmp_path_factory):
    """The library of a case's folder, which is indexed once."""

    @cache
    def indexed(videos, model, language):
        settings = {"speech_model": model} | ({"language": language} if language else {})
        with skip_without_download():
            downloads.hub_folder(model, whisper.FILES, "")
            store = momentloc.index(
                videos,
                out=tmp_path_factory.mktemp(videos.name) / "store",
                backbone=f"hf:{image_text_model}",
                speech=True,
                scheduler=scheduler,
                precision="fp32",
                settings=settings,
            )
        return momentloc.open_library(store)

    def library(case):
        if case["file"] not in MISHEARD:
            return indexed(folder / case["folder"], QUICK_WHISPER, case.get("language"))
        alone = tmp_path_factory.mktemp("alone")
        shutil.copyfile(folder / case["folder"] / case["file"], alone / case["file"])
        return indexed(alone, DEFAULT_WHISPER, case.get("language"))

    return library


def composed(text):
    return unicodedata.normalize("NFC", text)


def moment_of(case, folder):
    return Moment(case["video"], case["start"], case["end"], 1, path=str(folder / case["folder"] / case["file"]))


def test_every_case_has_a_test(folder):
    assert {case["check"] for case in CASES} == {"transcript", "clip", "timeline", "date", "search"}
    described = {"row", "kind", "folder", "file", "video", "check", "start", "end", "shows"}
    for case in CASES:
        if case["check"] == "clip":
            assert case.keys() > case.keys() & described and case.keys() - described <= CLIP_CHECKS.keys()


@cases("transcript")
def test_transcript(case, library_of):
    library = library_of(case)
    lines = library.transcript(case["video"])
    hits = library.search(f'"{case["phrase"]}"', track="speech", top=50)
    starts = [hit.start for hit in hits if composed(hit.video) == composed(case["video"])]
    [holder] = [line for line in case["lines"] if case["phrase"].lower() in line["text"].lower()]
    assert starts == [pytest.approx(holder["start"], abs=1)]
    assert not [text for text in case.get("absent", []) for line in lines if text in line.line]
    if not case["heard"]:
        found = [{"start": round(line.start, 2), "end": round(line.end, 2), "text": line.line} for line in lines]
        assert found == case["lines"]


def sound_of(clip):
    with av.open(clip) as container:
        blocks = list(container.decode(audio=0))
    return np.concatenate([block.to_ndarray()[0] for block in blocks]), blocks[0].sample_rate


def pictures_of(clip):
    with av.open(clip) as container:
        return [frame.to_ndarray(format="rgb24").astype(float) for frame in container.decode(video=0)]


def is_audible(clip):
    samples, _ = sound_of(clip)
    return np.sqrt(np.mean(samples**2)) > 0.01


def unbroken_tone_hz(clip):
    """None if any 10 ms, but for those at the ends, are much quieter than the rest."""
    samples, rate = sound_of(clip)
    window = rate // 100
    levels = samples[: len(samples) // window * window].reshape(-1, window).std(1)[5:-5]
    strongest_hz = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
    return pytest.approx(strongest_hz, abs=2) if levels.min() > 0.7 * np.median(levels) else None


def is_combed(picture):
    """Whether over 1% of the pixels are far above, or far below, both the row above and the row below."""
    grey = picture.mean(2)
    teeth = (grey[1:-1] - grey[:-2]) * (grey[1:-1] - grey[2:]) > 40**2
    return teeth.mean() > 0.01


def is_progressive_and_combed(clip):
    with av.open(clip) as container:
        is_progressive = not next(container.decode(video=0)).interlaced_frame
    return is_progressive and any(map(is_combed, pictures_of(clip)))


def projection(clip):
    with av.open(clip) as container:
        mapping = next(container.decode(video=0)).side_data.get("SPHERICAL")
        return mapping and PROJECTIONS[bytes(mapping)[0]]


def centre_rgb(clip):
    picture = pictures_of(clip)[0]
    return pytest.approx(picture[len(picture) // 2, picture.shape[1] // 2].tolist(), abs=10)


def corner_differs_from_centre(clip):
    picture = pictures_of(clip)[0]
    return np.abs(picture[2, 2] - picture[len(picture) // 2, picture.shape[1] // 2]).max() > 64


def distinct_frames(clip):
    pictures = np.array(pictures_of(clip))
    changes = np.abs(np.diff(pictures, axis=0)).max((1, 2, 3))
    return 1 + (changes > 64).sum()


CLIP_CHECKS = {
    "audible": is_audible,
    "unbroken_tone_hz": unbroken_tone_hz,
    "progressive_and_combed": is_progressive_and_combed,
    "projection": projection,
    "centre_rgb": centre_rgb,
    "corner_differs_from_centre": corner_differs_from_centre,
    "distinct_frames": distinct_frames,
}


@cases("clip")
def test_clip(case, folder):
    moment = moment_of(case, folder)
    [clip] = momentloc.cut([moment], "clips")
    for name in case.keys() & CLIP_CHECKS.keys():
        assert CLIP_CHECKS[name](clip) == case[name], name
    if "progressive_and_combed" in case:
        assert any(map(is_combed, pictures_of(moment.path)))


@cases("timeline")
def test_timeline(case, folder):
    [timeline] = momentloc.export([moment_of(case, folder)], "moments.fcpxml")
    frame_lengths = {entry.get("frameDuration") for entry in ElementTree.parse(timeline).iter("format")}
    assert {1 / Fraction(length.removesuffix("s")) for length in frame_lengths} == {case["rate"]}


@cases("date")
def test_date(case, library_of):
    library = library_of(case)
    day = date.fromisoformat(case["day"])
    assert case["video"] in library.videos(Filter(since=day, until=day))
    assert case["video"] not in library.videos(Filter(since=day + timedelta(1)))


@pytest.fixture(scope="module")
def real_library_of(folder, scheduler, tmp_path_factory):
    """The real model is slow, so it gets only the subfolder that a case's file is in."""

    @cache
    def indexed(name, subfolder):
        work = tmp_path_factory.mktemp("real")
        shutil.copytree(folder / name / subfolder, work / name / subfolder, copy_function=shutil.copyfile)
        with skip_without_download():
            store = momentloc.index(work / name, out=work / "store", scheduler=scheduler, precision="fp32")
        return momentloc.open_library(store)

    return lambda case: indexed(case["folder"], Path(case["file"]).parts[0])


@cases("search")
def test_search_finds_the_video_and_not_its_litter(case, folder, real_library_of):
    library = real_library_of(case)
    best = library.search(case["sentence"])[0]
    assert best.video == case["video"] and best.start < (case["start"] + case["end"]) / 2 < best.end
    indexed = [library.path_of(video) for video in library.videos()]
    for file in case["not_indexed"]:
        assert (folder / case["folder"] / file).is_file()
        assert not [path for path in indexed if path.endswith(file)]


@cases("search")
def test_search_finds_the_times(case, real_library_of):
    best = real_library_of(case).search(case["sentence"])[0]
    assert (best.start, best.end) == pytest.approx((case["start"], case["end"]), abs=1)
