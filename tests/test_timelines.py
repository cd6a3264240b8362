"""Timelines hold what an editing program needs. Other people's readers check the formats that we write ourselves."""

import json
import random
import sys
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pycmx
import pytest
from test_decoding import encode, numbers

import momentloc
from momentloc import Moment
from momentloc.media import clip_names
from momentloc.media.timecode import Timebase

NTSC = Fraction(30000, 1001)
TIMELINES = [".edl", ".xml", ".fcpxml"]


@pytest.fixture
def otio():
    return pytest.importorskip("opentimelineio")


def video(name, rate=25, timecode=None, **options):
    notes = {"timecode": timecode} if timecode else {}
    period = 1 / Fraction(rate)
    return encode(name, count=60, period=period, prepare=lambda stream: stream.metadata.update(notes), **options)


def timed_video(name, starts_seconds, rate=30, layouts=(), tick=Fraction(1, 30000), others="commentary"):
    """Frame n begins at `starts_seconds[n]`. There is a silent sound track for each layout, and the last is played."""
    with av.open(name, "w") as output:
        stream = output.add_stream("libx264", rate, width=48, height=32, time_base=tick)
        stream.codec_context.time_base = tick
        tracks = [output.add_stream("aac", 48000, layout=layout) for layout in layouts]
        for track in tracks[:-1]:
            track.metadata["title"] = others
        for track in tracks[-1:]:
            track.disposition = av.stream.Disposition.default
        for start in starts_seconds:
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 48, 3), np.uint8), "rgb24")
            frame.pts, frame.time_base = round(start / tick), tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        for track, layout in zip(tracks, layouts, strict=True):
            block = av.AudioFrame.from_ndarray(np.zeros((track.channels, 4800), np.float32), "fltp", layout)
            block.sample_rate, block.pts = 48000, 0
            output.mux([*track.encode(block), *track.encode()])
    return Path(name)


def moment(path, start, end, **facts):
    return Moment(Path(path).stem, float(start), float(end), 0.5, str(Path(path).absolute()), **facts)


def edits_in(path):
    with open(path, encoding="utf-8") as file:
        listing = pycmx.parse_cmx3600(file)
    assert listing.format == "3600"
    return [edit for event in listing.events for edit in event.edits]


def seconds(element, attribute):
    return Fraction(element.get(attribute).removesuffix("s"))


def source_frames(moments, suffix, rate):
    """Export, and return each clip's first frame and the frame after its last."""
    [path] = momentloc.export(moments, f"hits{suffix}")
    if suffix == ".edl":
        count = Timebase(Fraction(rate)).frame_number
        return [(count(edit.source_in), count(edit.source_out)) for edit in edits_in(path)]
    root = ElementTree.parse(path)
    if suffix == ".xml":
        return [(int(x.findtext("in")), int(x.findtext("out"))) for x in root.findall(".//video/track/clipitem")]
    spans = [(seconds(clip, "start"), seconds(clip, "duration")) for clip in root.iter("asset-clip")]
    return [(start * rate, (start + duration) * rate) for start, duration in spans]


@pytest.mark.parametrize("suffix", TIMELINES)
@pytest.mark.parametrize(("name", "rate"), [("a.mp4", NTSC), ("a.mkv", Fraction(24000, 1001)), ("a.avi", Fraction(60))])
def test_a_time_within_a_millisecond_of_an_edge_is_that_edge(suffix, name, rate):
    path, chance = video(name, rate), random.Random(0)
    trims = [(0, 1), (59, 60), *(tuple(sorted(chance.sample(range(61), 2))) for _ in range(20))]
    moments = [
        moment(path, *(max(edge / rate + chance.uniform(-0.00099, 0.00099), 0) for edge in trim)) for trim in trims
    ]
    assert source_frames(moments, suffix, rate) == trims


def test_a_rounded_rate_does_not_drift_in_an_hour():
    rate = Fraction(2997, 100)
    path = timed_video("a.mp4", [n / rate for n in [*range(20), *range(108_000, 108_020)]], rate, tick=1 / rate)
    assert source_frames([moment(path, 108_005 / rate, 108_010 / rate)], ".fcpxml", NTSC) == [(108_005, 108_010)]


def test_a_time_inside_a_frame_takes_that_frame():
    assert source_frames([moment(video("a.mp4"), 7.9 / 25, 20.1 / 25)], ".xml", 25) == [(7, 21)]


@pytest.mark.parametrize("rate", [Fraction(1, 2), Fraction(12)])
def test_a_source_counted_at_another_rate_shows_only_the_chosen_frames(rate):
    path = video("a.mp4", rate)
    trims = [(first, first + 3) for first in range(13)]
    shown = numbers(path, 25)
    counted = source_frames([moment(path, first / rate, end / rate) for first, end in trims], ".xml", 25)
    assert [(shown[first], shown[end - 1] + 1) for first, end in counted] == trims


@pytest.mark.parametrize("name", ["a.mov", "a.mkv"])
@pytest.mark.parametrize(
    ("rate", "frames"),
    [
        (30, [*range(30), *range(330, 360)]),  # one long hold
        (30, [n for n in range(120) if n % 6 != 3]),  # dropped frames that make an average of 25
        (NTSC, [n for n in range(120) if n % 6 != 3]),
        (60, [40 * burst + n for burst in range(30) for n in (0, 1, 15)]),  # mostly holds
    ],
)
def test_holds_and_dropped_frames_do_not_lower_the_rate(name, rate, frames):
    rate = Fraction(rate)
    path = timed_video(name, [n / rate for n in frames], rate)
    first, end = frames[40], frames[50]
    assert source_frames([moment(path, first / rate, end / rate)], ".fcpxml", rate) == [(first, end)]
    assert {1 / seconds(x, "frameDuration") for x in ElementTree.parse("hits.fcpxml").iter("format")} == {rate}


def test_a_slightly_slower_source_gains_no_frame():
    moments = [moment(video("a.mp4", 30), 0, 1), moment(video("b.mp4", NTSC), 0, 25 / NTSC)]
    [path] = momentloc.export(moments, "hits.fcpxml")
    assert [30 * seconds(clip, "duration") for clip in ElementTree.parse(path).iter("asset-clip")] == [30, 25]


def test_a_wandering_rate_is_its_target():
    chance = random.Random(0)
    starts_seconds = [0, *(n / 30 + chance.uniform(-0.002, 0.002) for n in range(1, 200))]
    assert Timebase.of(timed_video("a.mp4", starts_seconds)).rate in (30, NTSC)


def test_a_screen_recording_states_its_rate(data):
    path = data / "everyday-files" / "footage" / "Screen Recording 1.mov"
    assert source_frames([moment(path, 11, 12)], ".xml", 30) == [(330, 360)]
    assert {x.text for x in ElementTree.parse("hits.xml").iter("timebase")} == {"30"}


@pytest.mark.parametrize(
    ("rate", "start"),
    [(NTSC, "00:00:00;00"), (2 * NTSC, "00:00:00;00"), (NTSC, "00:00:00:00"), (Fraction(25), "00:00:00:00")],
)
def test_timecodes_are_written_as_opentimelineio_writes_them(otio, rate, start):
    timebase = Timebase(rate, start)
    for number in [*range(0, 40_000, 7), *range(1790, 1810), *range(17_970, 17_990), 2_000_000]:
        time = otio.opentime.RationalTime(number, float(rate))
        assert timebase.timecode(number) == time.to_timecode(float(rate), ";" in start)


def test_reels_are_distinct_and_never_blank():
    reels = {
        "DJI_20240501_0001.mov": "DJI20001",
        "DJI_20240501_0002.mov": "DJI20002",
        "DJI_20240502_0001.mov": "DJI20003",
        "会议.mov": "REEL001",
        "晚餐.mov": "REEL002",
        "A001C003_240501.mov": "A001C003",
        "café.mov": "CAFE",
        "other/Cafe.mov": "CAFE001",
        "black.mov": "BLACK001",
    }
    Path("other").mkdir()
    moments = [moment(video(name), 0, 1) for name in reels]
    edits = edits_in(*momentloc.export(moments * 2, "hits.edl"))
    assert [(edit.clip_name, edit.source) for edit in edits] == [(Path(name).name, reels[name]) for name in reels] * 2


@pytest.mark.parametrize(
    ("rate", "timecode", "counting", "expected"),
    [
        (NTSC, "01:00:59;20", "DROP FRAME", ["01:00:59;25", "01:01:00;17", "00:00:00;20", "00:00:01;10"]),
        (NTSC, "01:00:59:20", "NON-DROP FRAME", ["01:00:59:25", "01:01:00:15", "00:00:00:20", "00:00:01:10"]),
        (25, None, "NON-DROP FRAME", ["00:00:00:05", "00:00:01:00", "00:00:00:20", "00:00:01:15"]),
    ],
)
def test_an_edl_says_how_it_counts(rate, timecode, counting, expected):
    [path] = momentloc.export([moment(video("a.mov", rate, timecode), 5 / rate, 25 / rate)] * 2, "hits.edl")
    assert path.read_text().splitlines()[:2] == ["TITLE: hits", f"FCM: {counting}"]
    second = edits_in(path)[1]
    assert [second.source_in, second.source_out, second.record_in, second.record_out] == expected


def test_xml_has_every_microphone_of_a_camera():
    starts_seconds = [Fraction(n, 30) for n in range(60)]
    camera = timed_video("camera.mkv", starts_seconds, layouts=["mono", "mono"], others="boom")
    [path] = momentloc.export([moment(camera, 0.5, 1.5)], "hits.xml")
    assert [x.text for x in ElementTree.parse(path).findall(".//clipitem/sourcetrack/trackindex")] == ["1", "2"]


def test_xml_has_a_format_and_sound_that_is_linked_to_its_picture(otio):
    silent = video("silent.mp4", 30, size=(64, 36))
    starts_seconds = [Fraction(n, 30) for n in range(60)]
    mono = timed_video("mono.mp4", starts_seconds, layouts=["mono"])
    stereo = timed_video("stereo.mkv", starts_seconds, layouts=["mono", "stereo"])
    moments = [moment(path, 0.5, 1.5) for path in (silent, mono, stereo, mono)]
    [path] = momentloc.export(moments, "hits.xml")

    def laid_out(track):
        return [
            (x.media_reference.target_url, x.range_in_parent().start_time.value, x.source_range.start_time.value)
            for x in track.find_clips()
        ]

    timeline = otio.adapters.read_from_file(str(path))
    pictures = laid_out(*timeline.video_tracks())
    assert pictures == [(Path(each.path).as_uri(), 30 * n, 15) for n, each in enumerate(moments)]
    assert [laid_out(track) for track in timeline.audio_tracks()] == [pictures[1:], [pictures[2]]]

    media = ElementTree.parse(path).find("sequence/media")
    assert [media.findtext(f"video/format/samplecharacteristics/{side}") for side in ("width", "height")] == [
        "64",
        "36",
    ]
    assert [x.text for x in media.findall("audio/track/clipitem/sourcetrack/trackindex")] == ["1", "2", "1", "3"]
    clips = list(media.iter("clipitem"))
    assert len({clip.get("id") for clip in clips}) == 8
    for clip in clips:
        together = [other for other in clips if other.findtext("start") == clip.findtext("start")]
        linked = []
        for link in clip.findall("link"):
            kind, track, index = (link.findtext(tag) for tag in ("mediatype", "trackindex", "clipindex"))
            linked.append(media.find(f"{kind}/track[{track}]/clipitem[{index}]"))
            assert linked[-1].get("id") == link.findtext("linkclipref")
        assert linked == (together if len(together) > 1 else [])


def test_fcpxml_is_read_by_another_program(otio):
    """That reader rounds rates down to whole numbers, so it can check only those."""
    first, second = video("a b&<c>.mov", 25, "10:00:00:00", sound=True), video("会议.mov", 25)
    moments = [moment(first, 1.24, 99), moment(second, 0.28, 0.8), moment(first, 0, 0.04)]
    [path] = momentloc.export(moments, "hits.fcpxml")
    clips = list(otio.adapters.read_from_file(str(path)).find_clips())
    assert [clip.media_reference.target_url for clip in clips] == [Path(each.path).as_uri() for each in moments]
    assert [clip.source_range.start_time.value for clip in clips] == [900_031, 7, 900_000]
    assert [clip.source_range.duration.value for clip in clips][1:] == [13, 1]
    assert clips[0].source_range.end_time_exclusive() == clips[0].available_range().end_time_exclusive()
    assert [asset.get("audioChannels") for asset in ElementTree.parse(path).iter("asset")] == ["2", None]


def test_fcpxml_of_mixed_rates_cuts_on_the_sequences_frames_and_stays_inside_its_sources():
    film, fast = Fraction(24000, 1001), video("fast.mov", NTSC, "01:00:00;00")
    slow = video("slow.mov", film, "01:00:00:00")
    moments = [moment(slow, 7 / film, 50 / film), moment(fast, 7 / NTSC, 50 / NTSC), moment(slow, 17 / film, 99)]
    root = ElementTree.parse(*momentloc.export(moments, "hits.fcpxml"))
    clips = list(root.iter("asset-clip"))
    assert [seconds(clip, "start") for clip in clips] == [86_407 / film, 107_899 / NTSC, 86_417 / film]
    # 43 frames of film last 53.75 of the sequence's.
    placed = [(seconds(clip, "offset") * NTSC, seconds(clip, "duration") * NTSC) for clip in clips]
    assert placed == [(0, 54), (54, 43), (97, 53)]
    assert seconds(root.find(".//sequence"), "duration") * NTSC == 150
    assert [x.attrib for x in root.iter("conform-rate")] == [{"scaleEnabled": "0", "srcFrameRate": "23.98"}] * 2


@pytest.mark.parametrize("suffix", [*TIMELINES, ".otio"])
def test_speech_keeps_its_track_line_score_and_confidence(suffix):
    spoken = moment(video("a.mp4"), 0, 1, confidence=0.75, track="speech", line="It is <due>\non \x01Friday & paid")
    if suffix == ".otio":
        pytest.importorskip("opentimelineio")
    [path] = momentloc.export([spoken], f"hits{suffix}", sentence="the invoice")
    if suffix == ".otio":
        facts = json.loads(path.read_text())["tracks"]["children"][0]["children"][0]["metadata"]["momentloc"]
        assert facts.pop("line") == spoken.line
        assert facts == {"sentence": "the invoice", "track": "speech", "score": 0.5, "confidence": 0.75}
        return
    if suffix == ".edl":
        notes = [line.removeprefix("* ") for line in path.read_text().splitlines()[-5:]]
    else:
        notes = ElementTree.parse(path).findtext(".//marker/comment" if suffix == ".xml" else ".//note").split(" | ")
    line = "Line: It is <due> on Friday & paid"
    assert notes == ["Sentence: the invoice", "Track: speech", line, "Score: 0.5", "Confidence: 0.75"]


@pytest.mark.parametrize("suffix", TIMELINES)
def test_only_otio_needs_opentimelineio(monkeypatch, suffix):
    monkeypatch.setitem(sys.modules, "opentimelineio", None)
    assert source_frames([moment(video("a.mp4"), 1, 2)], suffix, 25) == [(25, 50)]


def test_numbered_clips_sort_in_their_order_and_are_still_known_as_clips():
    moments = [moment(video("b.mp4"), 1, 2), moment(video("07_a.mp4"), 0, 1)]
    names = [clip.name for clip in momentloc.cut(moments, "clips", sentence="a van", numbered=True)]
    assert names == ["01_b_1.00-2.00_a-van.mp4", "02_07_a_0.00-1.00_a-van.mp4"]
    assert all(each.video in clip_names.parse(name).sources for each, name in zip(moments, names, strict=True))
    assert "07_a" in clip_names.parse("07_a_0.00-1.00.mp4").sources
