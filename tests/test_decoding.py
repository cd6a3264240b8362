import bisect
import json
import math
import runpy
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from support import cli, cli_json, write_video

from momentloc import MomentlocError, read_frames
from momentloc.media import container, decoder, transcoder
from momentloc.media.decoder_process import DECODERS
from momentloc.media.frames import Resize, Sampler


@pytest.fixture(scope="module")
def awkward(data):
    folder = data / "awkward-videos"
    return (
        folder,
        json.loads((folder / "expected.json").read_text()),
        runpy.run_path(folder / "read_time.py")["read_time"],
    )


def assert_on_show(painted, known, fps, name):
    """The listed times are rounded to milliseconds, so within one either neighbour is right."""
    times = known["frame_times"]
    assert len(painted) == math.ceil(known["duration"] * fps - 1e-6), name
    for n, found in enumerate(painted):
        wanted = times[0] + n / fps
        nearby = [wanted + 1e-6] if round(1000 * n / fps, 6) % 1 == 0 else [wanted - 0.0005, wanted + 0.001]
        assert found in [times[bisect.bisect_right(times, time) - 1] for time in nearby], (name, n)


def numbers(path, fps, **options):
    return [int((frame[24, 4:48:8, 0] > 127) @ 2 ** np.arange(6)) for frame in read_frames(path, fps, **options)]


def encode(
    path, codec="mpeg4", count=50, size=(48, 32), period=Fraction(1, 10), prepare=lambda stream: None, sound=False
):
    """Frame n shows n in binary, with a white top-left corner."""
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 1 / period)
        stream.width, stream.height = size
        prepare(stream)
        audio = output.add_stream("aac", 8000) if sound else None
        for n in range(count):
            image = np.zeros((size[1], size[0], 3), np.uint8)
            image[16:, :48] = 255 * (n >> np.arange(48) // 8 & 1)[:, None]
            image[:8, :8] = 255
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            if audio:
                block = av.AudioFrame.from_ndarray(np.sin(np.arange(800, dtype=np.float32))[None], "fltp", "mono")
                block.sample_rate, block.pts = 8000, 800 * n
                output.mux(audio.encode(block))
        output.mux(stream.encode())
    return Path(path)


@pytest.mark.parametrize("fps", [1, 7, 24, 60])
def test_awkward_files_show_the_right_frames(awkward, fps):
    folder, expected, read_time = awkward
    assert len(expected) == 34
    for name, known in expected.items():
        if known["outcome"] != "decode":
            with pytest.raises(MomentlocError, match=name):
                list(read_frames(folder / name, fps))
            continue
        frames = list(read_frames(folder / name, fps))
        assert_on_show([read_time(frame) for frame in frames], known, fps, name)
        assert {frame.shape for frame in frames} == {(*known["display_size"][::-1], 3)}, name


def test_extract_keeps_the_good_awkward_files_and_lists_the_rest(awkward, extract):
    folder, expected, _ = awkward
    arguments = *extract, "--dataset", "custom", "--videos", folder, "--out", "store"
    cli(*arguments)
    store = cli_json("inspect", "store")
    assert (len(store["videos"]), len(store["failed"])) == (27, 7)
    for name, known in expected.items():
        video = name if name in store["videos"] else Path(name).stem
        if known["outcome"] == "decode":
            assert store["videos"][video]["duration"] == pytest.approx(known["duration"], abs=0.01)
            assert store["videos"][video]["clips"] == math.ceil(2 * known["duration"])
        else:
            assert store["failed"][video]
    cli(*arguments, "--strict", status=1)


def test_decord_is_right_or_refuses(awkward):
    pytest.importorskip("decord")
    folder, expected, read_time = awkward
    refused = set()
    for name, known in expected.items():
        try:
            frames = list(Sampler(DECODERS["decord"](folder / name), Fraction(5)))
            assert_on_show([read_time(frame) for frame in frames], known, 5, name)
        except MomentlocError:
            refused.add(name)
    assert {name for name in refused if expected[name]["outcome"] == "decode"} == {
        "h264.ts", "vp9_live.webm", "av1.mp4", "non_square_pixels.mp4",
        "resolution_change.mp4", "vfr.mp4", "edit_list.mp4",
    }  # fmt: skip


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.avi", "a.mpg"])
def test_sampling_at_the_files_own_rate_takes_each_frame_once(name):
    path = encode(name, "mpeg2video" if name == "a.mpg" else "mpeg4", period=Fraction(1, 30))
    assert numbers(path, 30) == list(range(50))


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_every_orientation_comes_out_upright(degrees, mirror):
    stored = next(read_frames(encode("plain.mp4", count=2), 1))
    path = encode("turned.mp4", count=2, prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirror))
    expected = np.rot90(stored, degrees // 90)
    assert np.array_equal(next(read_frames(path, 1)), expected[:, ::-1] if mirror else expected)


def test_joined_recordings_keep_counting():
    Path("joined.ts").write_bytes(encode("part.ts", "libx264").read_bytes() * 2)
    assert numbers("joined.ts", 1) == [0, 10, 20, 30, 40] * 2


def test_a_cut_avi_is_refused():
    whole = encode("a.avi", size=(320, 240)).read_bytes()
    Path("a.avi").write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(MomentlocError, match=r"truncated|damaged"):
        list(read_frames("a.avi", 1))


def test_limits_are_enforced_before_the_first_frame(monkeypatch):
    with pytest.raises(MomentlocError, match="lasts 30 hours; the limit is 24"):
        next(read_frames(encode("long.mkv", "libx264", count=60, period=Fraction(1800)), 1))
    monkeypatch.setattr(container, "MAX_PIXELS", 1000)
    with pytest.raises(MomentlocError, match="frames are 48 x 32"):
        next(read_frames(encode("big.mp4"), 1))


def test_a_playlist_named_as_a_video_fetches_nothing(web):
    _, url, asked = web
    Path("list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}a.ts\n#EXT-X-ENDLIST\n")
    with pytest.raises(MomentlocError):
        list(read_frames("list.m3u8", 1))
    assert not asked


def test_resizing_keeps_the_centre():
    write_video(Path("a.mp4"))
    whole, cropped = (
        next(read_frames("a.mp4", 1)),
        next(iter(Sampler(decoder.decode(Path("a.mp4")), 1, Resize(32, 16)))),
    )
    assert np.abs(cropped.astype(int) - whole[8:24, 16:32]).max() <= 2


def test_a_cut_has_the_right_frames_and_its_sound():
    transcoder.transcode(encode("a.mkv", sound=True), Path("cut.mp4"), 1.2, 3.2)
    assert numbers("cut.mp4", 10) == list(range(12, 32))
    assert transcoder.plays_in_browsers(Path("cut.mp4")) and not transcoder.plays_in_browsers(Path("a.mkv"))
    with av.open("cut.mp4") as clip:
        assert sum(frame.samples for frame in clip.decode(audio=0)) / 48_000 == pytest.approx(2, abs=0.25)
