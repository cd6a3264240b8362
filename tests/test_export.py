"""Exports read back to the same moments."""

import csv
import json
import re
from fractions import Fraction
from pathlib import Path

import pytest
from test_decoding import encode, numbers

import momentloc
from momentloc import Moment, MomentlocError

otio = pytest.importorskip("opentimelineio")

# A rate, the source's first timecode, and that as a frame number.
SOURCES = [
    (Fraction(24000, 1001), "01:00:00:00", 86_400),
    (Fraction(25), "10:00:00:00", 900_000),
    (Fraction(25), None, 0),
    (Fraction(30000, 1001), "01:00:00;00", 107_892),
    (Fraction(30000, 1001), "01:00:00:00", 108_000),
]


def source(name, rate, timecode=None, sound=False):
    notes = {"timecode": timecode} if timecode else {}
    return encode(name, count=60, period=1 / rate, prepare=lambda stream: stream.metadata.update(notes), sound=sound)


def moment(path, start, end):
    return Moment(Path(path).stem, float(start), float(end), 0.5, str(Path(path).absolute()), 0.25)


def frames_in(path, rate=None):
    timeline = otio.adapters.read_from_file(str(path), **({"rate": float(rate)} if path.suffix == ".edl" else {}))
    ranges = [clip.source_range for clip in timeline.video_tracks()[0].find_clips()]
    return [
        (
            pytest.approx(r.start_time.rate),
            r.start_time.value,
            round(r.duration.value_rescaled_to(r.start_time.rate), 3),
        )
        for r in ranges
    ]


@pytest.mark.parametrize("suffix", [".edl", ".xml", ".otio"])
@pytest.mark.parametrize(("rate", "timecode", "first"), SOURCES)
def test_a_timeline_reads_back_to_the_same_frames(suffix, rate, timecode, first):
    path = source("a b&<c>.mov", rate, timecode)
    found = [moment(path, 31 / rate, 99), moment(path, 7 / rate, 20 / rate)]
    [written] = momentloc.export(found, f"hits{suffix}", sentence="a <van>\n002  AX V C & more")
    assert frames_in(written, rate) == [(float(rate), first + 31, 29), (float(rate), first + 7, 13)]
    if suffix == ".edl" and timecode:
        assert f" {timecode[:-2]}07 " in written.read_text()  # drop-frame only where the source is


@pytest.mark.parametrize("suffix", [".edl", ".xml", ".otio"])
def test_sources_of_several_rates_each_keep_their_own(suffix):
    sources = SOURCES[0], SOURCES[1], SOURCES[3]
    found = [
        moment(source(f"{n}.mov", rate, timecode), 7 / rate, 50 / rate) for n, (rate, timecode, _) in enumerate(sources)
    ]
    written = momentloc.export(found, f"hits{suffix}")
    assert len(written) == (3 if suffix == ".edl" else 1)
    read = [frames for path, (rate, *_) in zip(written, sources, strict=False) for frames in frames_in(path, rate)]
    # FCP XML cuts on the sequence's frames, and its reader takes lengths from those. The source frames stay exact.
    length = pytest.approx(43, abs=0.5 if suffix == ".xml" else 0)
    assert read == [(float(rate), first + 7, length) for rate, _, first in sources]
    if suffix == ".xml":
        assert re.findall(r"<in>(\d+)</in>\s*<out>(\d+)", written[0].read_text()) == [("7", "50")] * 3


@pytest.mark.parametrize(
    ("suffix", "expected"), [(".edl", (25, 25, 50)), (".xml", (25, 25, 50)), (".otio", (10, 10, 20))]
)
def test_a_rate_without_timecode_keeps_its_times_and_its_sound(suffix, expected):
    [written] = momentloc.export([moment(source("a.mp4", Fraction(10), sound=True), 1, 3)], f"hits{suffix}")
    assert frames_in(written, 25) == [expected]
    assert suffix == ".edl" or len(otio.adapters.read_from_file(str(written)).audio_tracks()[0]) == 1


def test_tables_and_subtitles_keep_text_as_text():
    found, sentence = [moment("007.mp4", 3661.5, 3670), moment("@a, b.mp4", 0, 1.25)], '=HYPERLINK("x") <b>é'
    for name in "hits.csv", "hits.csv", "hits.json", "hits.srt":
        momentloc.export(found, name, sentence=sentence)
    with open("hits.csv", encoding="utf-8-sig", newline="") as file:
        rows = [(row["video"], row["start"], row["end"], row["sentence"], row["path"]) for row in csv.DictReader(file)]
    assert rows == [
        ("'007", "3661.5", "3670.0", f"'{sentence}", found[0].path),
        ("'@a, b", "0.0", "1.25", f"'{sentence}", found[1].path),
    ]
    records = json.loads(Path("hits.json").read_text())["moments"]
    assert [Moment(**{k: v for k, v in x.items() if k != "sentence"}) for x in records] == found
    cues = Path("hits.srt").read_text().split("\n\n")
    assert [cue.split("\n")[1] for cue in cues] == ["00:00:00,000 --> 00:00:01,250", "01:01:01,500 --> 01:01:10,000"]
    assert "<b>" not in cues[0]


def test_an_export_spares_labels_and_names_its_formats():
    Path("labels.csv").write_text("video,start,end,sentence\na,0,1,red\n")
    for name, message in ("labels.csv", "is an input"), ("hits.doc", r"\.csv, \.json"):
        with pytest.raises(MomentlocError, match=message):
            momentloc.export([moment("a.mp4", 0, 1)], name)


def test_clips_are_padded_named_after_their_sentence_and_replace_nothing():
    found = [moment(source("a.mp4", Fraction(10)), 0.5, 2), moment("a.mp4", 4, 5.5)]
    first, again = (momentloc.cut(found, "clips", sentence="../a van: backs up", pad_seconds=1) for _ in range(2))
    assert [numbers(clip, 10) for clip in first] == [list(range(30)), list(range(30, 60))]
    assert (first[0].name, again[0].name) == ("a_0.00-3.00_a-van-backs-up.mp4", "a_0.00-3.00_a-van-backs-up-2.mp4")
