"""Files as phones, recorders and browsers write them: colours, damage and raw streams."""

import json
import runpy
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from support import cli, cli_json, features_of
from test_decoding import encode, numbers

from momentloc import MomentlocError, read_frames
from momentloc.media import transcoder
from momentloc.media.timecode import Timebase

STRIPES = np.array([[200, 40, 40], [40, 180, 60], [50, 60, 210], [230, 200, 30], [30, 30, 30], [128, 128, 128]])


@pytest.fixture(scope="module")
def camera(data):
    folder = data / "camera-videos"
    return folder, json.loads((folder / "expected.json").read_text())


def stripes(path):
    frame = next(read_frames(path, 1))
    return frame[len(frame) // 2, (2 * np.arange(6) + 1) * frame.shape[1] // 12].astype(int)


def tags(path):
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        return codec.colorspace, codec.color_primaries, codec.color_trc


def write_planes(path, luma, blue, red, matrix, primaries=2, transfer=2):
    """Six stripes, from a luma of 0 to 1 and colour differences of -0.5 to 0.5."""
    values = np.stack([16 + 219 * luma, 128 + 224 * blue, 128 + 224 * red]).round().astype(np.uint8)
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", 5, {"qp": "0"})
        stream.width, stream.height, stream.pix_fmt = 96, 32, "yuv444p"
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = matrix, primaries, transfer
        for _ in range(5):
            output.mux(
                stream.encode(av.VideoFrame.from_ndarray(values[:, None].repeat(32, 1).repeat(16, 2), "yuv444p"))
            )
        output.mux(stream.encode())
    return Path(path)


@pytest.mark.parametrize("name", ["phone_hlg.MOV", "capture_pq.mkv"])
def test_hdr_is_converted_in_frames_and_clips(camera, name):
    folder, expected = camera
    transcoder.transcode(folder / name, Path("clip.mp4"))
    assert not transcoder.plays_in_browsers(folder / name)
    assert tags("clip.mp4") == (1, 1, 1)
    for path in folder / name, "clip.mp4":
        assert np.abs(stripes(path) - expected[name]["rgb"]).max() <= 20


@pytest.mark.parametrize(
    ("tagged", "red_weight", "blue_weight"),
    [((1, 1, 1), 0.2126, 0.0722), ((6, 6, 6), 0.299, 0.114), ((9, 9, 14), 0.2627, 0.0593), ((2, 2, 2), 0.299, 0.114)],
)
def test_a_clip_keeps_its_colours_and_their_tags(tagged, red_weight, blue_weight):
    red, green, blue = STRIPES.T / 255
    luma = red_weight * red + blue_weight * blue + (1 - red_weight - blue_weight) * green
    source = write_planes(
        "a.mkv", luma, (blue - luma) / (2 - 2 * blue_weight), (red - luma) / (2 - 2 * red_weight), *tagged
    )
    transcoder.transcode(source, Path("clip.mp4"))
    assert tags("clip.mp4") == tagged
    assert np.abs(stripes("clip.mp4") - STRIPES).max() <= 5


def test_constant_luminance_is_read_and_an_unknown_matrix_is_named():
    red, _, blue = signal = STRIPES.T / 255
    luma = 1.099 * ([0.2627, 0.678, 0.0593] @ ((signal + 0.099) / 1.099) ** (1 / 0.45)) ** 0.45 - 0.099
    differences = (
        (blue - luma) / np.where(blue <= luma, 1.9404, 1.5816),
        (red - luma) / np.where(red <= luma, 1.7184, 0.9936),
    )
    transcoder.transcode(write_planes("a.mkv", luma, *differences, 10), Path("clip.mp4"))
    assert np.abs(stripes("a.mkv") - STRIPES).max() <= 4
    assert np.abs(stripes("clip.mp4") - STRIPES).max() <= 6
    with pytest.raises(MomentlocError, match="colour matrix"):
        stripes(write_planes("b.mkv", luma, *differences, 14))


def test_camera_files_show_their_own_times(camera, data):
    folder, expected = camera
    read_time = runpy.run_path(data / "awkward-videos" / "read_time.py")["read_time"]
    for name, known in expected.items():
        painted = [read_time(frame) for frame in read_frames(folder / name, 5, salvage=known["outcome"] == "salvage")]
        for start, end in known.get("good_seconds", []):
            wanted = [n for n in range(60) if start <= n / 5 < end and (n / 5 >= start + 0.1 or not start)]
            assert [painted[n] for n in wanted] == pytest.approx([n / 5 for n in wanted], abs=1e-3), name
            assert None not in painted, name


def test_extract_names_the_setting_that_salvages_and_says_what_was_lost(camera, extract):
    command = *extract, "--dataset", "custom", "--videos", camera[0], "--out", "store"
    assert "Not taken for videos: 1 file (1 .json)" in cli(*command).stderr
    failed = cli_json("inspect", "store")["failed"]
    assert failed.keys() == {"one_bad_packet", "power_cut"}
    assert all("--set salvage=true" in reason for reason in failed.values())
    log = cli(*command, "--set", "salvage=true", "--strict").stderr
    assert "one_bad_packet; lost 5.5 to 6.1 s" in log and "power_cut; lost 8.3 to 12.0 s" in log
    rows = features_of(Path("store"))
    assert (len(rows), len(rows["one_bad_packet"]), len(rows["recorder"])) == (11, 24, 24)


def spoil(path, number):
    """Overwrite the start of one packet."""
    with av.open(path) as container:
        packet = bytes([packet for packet in container.demux(video=0) if packet.size][number])
    whole = path.read_bytes()
    path.write_bytes(whole.replace(packet, b"\xff" * 8 + packet[8:]))


def every_ten_frames(stream):
    stream.options = {"g": "10", "sc_threshold": "0"}


@pytest.mark.parametrize("packet", [0, 11, 25, 44])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_salvaged_frames_keep_their_times_wherever_the_damage_is(name, packet, caplog):
    path = encode(name, "libx264", prepare=every_ten_frames)
    spoil(path, packet)
    with pytest.raises(MomentlocError, match="damaged"):
        numbers(path, 10)
    found = numbers(path, 10, salvage=True)
    good = [n for n in range(50) if n // 10 != packet // 10]
    assert [found[n] for n in good] == good
    assert f"to {packet // 10 + 1}.0 s" in caplog.text
    transcoder.transcode(path, Path("clip.mp4"), 3, 4)
    assert numbers("clip.mp4", 10) == list(range(30, 40))


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.hevc", "libx265"), ("a.m2v", "mpeg2video")])
def test_a_raw_stream_runs_at_its_own_rate(name, codec):
    path = encode(name, codec, size=(128, 64), period=Fraction(1, 30))  # x265 crashes on tiny frames
    transcoder.transcode(path, Path("clip.mp4"))
    assert numbers(path, 30) == numbers("clip.mp4", 30) == list(range(50))


def test_videos_are_known_by_their_content_where_the_name_does_not_tell(extract):
    Path("raw").mkdir()
    for name in "recording", "dump.bin", "take.xyz", "proxy.LRV":
        shutil.copy(encode("a.mp4"), Path("raw", name))
    for name in "notes.txt", "README", "info.nfo":
        Path("raw", name).write_text("some words\n" * 500)
    log = cli(*extract, "--dataset", "custom", "--videos", "raw", "--out", "store", "--strict").stderr
    assert "Not taken for videos: 4 files" in log
    assert list(cli_json("inspect", "store")["videos"]) == ["dump.bin", "recording", "take.xyz"]


def test_a_timecode_track_does_not_hide_truncation(caplog):
    def as_a_camera(stream):
        stream.metadata["timecode"] = "10:00:00:00"
        stream.container.container_options["movflags"] = "faststart"

    whole = encode("a.mov", period=Fraction(1, 25), prepare=as_a_camera).read_bytes()
    assert numbers("a.mov", 25) == list(range(50))
    with av.open("a.mov") as container:
        end = [packet.pos for packet in container.demux(video=0)][25]
    Path("a.mov").write_bytes(whole[:end])
    assert numbers("a.mov", 25, salvage=True) == list(range(25))
    assert "from 1.0 to 2.0 s" in caplog.text


@pytest.mark.parametrize("name", ["a.mov", "a.mkv", "a.avi"])
def test_metadata_that_is_not_utf_8_is_no_obstacle(name):
    def with_titles(stream):
        stream.container.metadata["title"] = "Caf# du Nord"
        stream.metadata["title"] = "Caf# du Nord"
        stream.metadata["handler_name"] = "Caf# du Nord"

    whole = encode(name, period=Fraction(1, 25), prepare=with_titles).read_bytes()
    assert whole.count(b"Caf#") >= 2
    Path(name).write_bytes(whole.replace(b"Caf#", "Café".encode("latin-1")))
    assert numbers(name, 25) == list(range(50))
    assert Timebase.of(Path(name)) == Timebase(Fraction(25))
    transcoder.transcode(Path(name), Path("clip.mp4"), 1, 2)
    assert numbers("clip.mp4", 25) == list(range(25, 50))
