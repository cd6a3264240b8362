"""Cut clips: a flash and a beep that coincide in the source must coincide in the clip."""

import os
import threading
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from test_decoding import encode, numbers
from test_timelines import moment, source_frames

from momentloc import MomentlocError, read_frames
from momentloc.media import transcoder

FPS, RATE = 25, 32_000


def record(path, flash, heard=((0, 12),), layout="mono", codec="aac", tracks=1, clock=0):
    """Twelve seconds, with sound only in the `heard` spans. The last track is the default, and alone has the beep."""
    with av.open(path, "w") as output:
        video = output.add_stream("libx264", FPS, {"g": "50", "sc_threshold": "0"})
        video.width, video.height = 48, 32
        audios = [output.add_stream(codec, RATE, layout=layout) for _ in range(tracks)]
        for audio in audios:
            audio.disposition = av.stream.Disposition.default.value * (audio is audios[-1])
        for n in range(12 * FPS):
            on = flash <= n / FPS < flash + 0.2
            frame = av.VideoFrame.from_ndarray(np.full((32, 48, 3), 255 if on else n % 50, np.uint8), "rgb24")
            frame.pts = n + clock * FPS
            output.mux(video.encode(frame))
        for audio in audios:
            size, channels = audio.codec_context.frame_size, audio.layout.nb_channels
            for first in range(0, 12 * RATE, size):
                times = (first + np.arange(size)) / RATE
                beep = 0.5 * np.sin(5000 * times) * ((flash <= times) & (times < flash + 0.2) & (audio is audios[-1]))
                if any(start <= times[0] < end for start, end in heard):
                    block = av.AudioFrame.from_ndarray(np.tile(beep.astype(np.float32), (channels, 1)), "fltp", layout)
                    block.sample_rate, block.pts, block.time_base = RATE, first + clock * RATE, Fraction(1, RATE)
                    output.mux(audio.encode(block))
            output.mux(audio.encode())
        output.mux(video.encode())
    return interleaved(Path(path))


def interleaved(path):
    """Store sound beside its picture, as recorders do."""
    with av.open(path) as source, av.open(target := path.with_stem(f"{path.stem}-mixed"), "w") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        for theirs, ours in zip(source.streams, streams, strict=True):
            ours.disposition = theirs.disposition.value
        packets = [packet for packet in source.demux() if packet.size]
        for packet in sorted(packets, key=lambda p: -1 if p.dts is None else p.dts * p.time_base):
            packet.stream = streams[packet.stream.index]
            output.mux(packet)
    return target


def join(*paths):
    Path("joined.ts").write_bytes(b"".join(path.read_bytes() for path in paths))
    return Path("joined.ts")


def begun_between_key_frames():
    whole = record("a.ts", 8).read_bytes()
    Path("late.ts").write_bytes(whole[188 * (len(whole) // 188 // 18) :])
    return Path("late.ts")


# The source, and the time of its last flash.
CASES = {
    "plain": (lambda: record("a.mp4", 8), 8),
    "starts late": (lambda: record("a.mkv", 8, heard=[(3, 12)]), 8),
    "starts late in mp4": (lambda: record("a.mp4", 8, heard=[(3, 12)]), 8),
    "gap": (lambda: record("a.mkv", 8, heard=[(0, 4), (7, 12)]), 8),
    "long gap in a transport stream": (lambda: record("a.ts", 11.4, heard=[(0, 0.5), (11, 12)]), 11.4),
    "between key frames": (begun_between_key_frames, 6),
    "join": (lambda: join(record("a.ts", 99), record("b.ts", 4)), 16),
    "join to a later clock": (lambda: join(record("a.ts", 99, heard=[(0, 9)]), record("b.ts", 4, clock=500)), 16),
    "mono to 5.1": (lambda: join(record("a.ts", 99, codec="ac3"), record("b.ts", 4, layout="5.1", codec="ac3")), 16),
    "default track": (lambda: record("a.mkv", 8, tracks=2), 8),
}


def flash_and_beep(path):
    flash = next(n / 100 for n, frame in enumerate(read_frames(path, 100)) if frame.mean() > 200)
    with av.open(path) as clip:
        blocks = list(clip.decode(audio=0))
    loud = np.abs(np.concatenate([block.to_ndarray()[0] for block in blocks])) > 0.1
    assert loud.any()
    return flash, blocks[0].time + loud.argmax() / blocks[0].sample_rate


@pytest.mark.parametrize("case", CASES)
def test_sound_stays_in_step(case):
    make, seconds = CASES[case]
    source = make()
    for start, end in (0, np.inf), (1.315, seconds + 0.5), (seconds - 1.5, seconds + 0.5):
        transcoder.transcode(source, Path("clip.mp4"), start, end)
        flash, beep = flash_and_beep("clip.mp4")
        assert flash == pytest.approx(seconds - start, abs=0.05)
        assert beep == pytest.approx(flash, abs=0.02)  # under a frame, so it holds at any rate


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.h264"])
def test_a_cut_far_into_a_video_has_the_right_frames(name):
    source = encode(name, "libx264", 60, period=Fraction(1, 2), prepare=lambda stream: setattr(stream, "gop_size", 7))
    transcoder.transcode(source, Path("clip.mp4"), 20, 25)
    assert numbers("clip.mp4", 2) == list(range(40, 50))


@pytest.mark.parametrize("end", [0.281, 0.28102, 0.282])
def test_a_clip_and_a_timeline_agree_at_a_millisecond_from_an_edge(end):
    source = encode("a.mp4", period=Fraction(1, 25))
    transcoder.transcode(source, Path("clip.mp4"), 0.08, end)
    [(first, after_last)] = source_frames([moment(source, 0.08, end)], ".fcpxml", 25)
    assert numbers("clip.mp4", 25) == list(range(int(first), int(after_last)))


def test_a_clip_never_replaces_its_source_under_any_name():
    before = encode("a.mp4").read_bytes()
    os.symlink("a.mp4", "soft.mp4")
    os.link("a.mp4", "hard.mp4")
    for name in "a.mp4", "soft.mp4", "hard.mp4":
        with pytest.raises(MomentlocError, match="is an input"):
            transcoder.transcode(Path("a.mp4"), Path(name), 1, 2)
    assert Path("a.mp4").read_bytes() == before


def test_a_clip_goes_through_a_pipe():
    os.mkfifo("pipe")
    reader = threading.Thread(target=lambda: Path("got.mp4").write_bytes(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    transcoder.transcode(encode("a.mp4"), Path("pipe"), 1, 2)
    reader.join(30)
    assert Path("pipe").is_fifo() and numbers("got.mp4", 10) == list(range(10, 20))
