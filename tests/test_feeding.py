"""Frames on their way to a backbone: shared memory, reused batches, and one video on several decoders."""

import hashlib
import os
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import psutil
import pytest
import torch
from distributed import Client
from support import wait_for, write_video

from momentloc.encoders.feature_extractor import FeatureExtractor
from momentloc.encoders.network import Network
from momentloc.hardware import Hardware
from momentloc.media import cuts, decoder, sparse
from momentloc.media.alike import Anchor
from momentloc.media.container import VideoError
from momentloc.media.decoder_process import DecoderProcess, Reading, Request
from momentloc.media.decoder_team import DecoderTeam
from momentloc.media.frames import Sampler
from momentloc.media.pieces import Piece, PieceFilter
from momentloc.recipes import Preprocessing, Resize
from momentloc.tracks.picture_worker import waiting_advice

RESIZE = Resize(32, 32)
EVERY_FRAME = Request(Fraction(3), RESIZE, salvage=True)
SKIPPING = Request(Fraction(1), RESIZE, salvage=True, skip_alike=True, sparse=True)
CLOSED = {"g": "20", "bf": "3", "sc_threshold": "0"}
LONG_VIDEOS = {
    "closed.mp4": ("libx264", CLOSED),
    "variable.mkv": ("libx264", CLOSED),
    "open_hevc.mp4": ("libx265", {"preset": "ultrafast", "x265-params": "keyint=20:open-gop=1:log-level=none"}),
    "intra.mov": ("mjpeg", {}),
    "open_h264.mp4": ("libx264", {"x264-params": "open-gop=1:keyint=20:bframes=3:b-adapt=0:scenecut=0"}),
    "broadcast.ts": ("libx264", CLOSED),
}
CUTTABLE = list(LONG_VIDEOS)[:4]


def write_long(path, codec, options):
    """100 s at about 6 frames a second. The light drifts, so what is skipped depends on all the frames before."""
    rng = np.random.default_rng(0)
    scene = rng.integers(40, 120, (6, 8, 3)).repeat(8, 0).repeat(8, 1)
    milliseconds = 0
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 6, options, width=64, height=48, time_base=Fraction(1, 1000))
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        while milliseconds < 100_000:
            moved = np.roll(scene, milliseconds // 150, 1) if 50_000 < milliseconds < 70_000 else scene
            frame = av.VideoFrame.from_ndarray((moved + milliseconds // 1000).astype(np.uint8), "rgb24")
            frame.pts = milliseconds
            frame.time_base = Fraction(1, 1000)
            output.mux(stream.encode(frame))
            milliseconds += int(rng.choice([40, 90, 700], p=[0.4, 0.45, 0.15])) if "variable" in path.name else 167
        output.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def long_videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    return {name: write_long(folder / name, *encoding) for name, encoding in LONG_VIDEOS.items()}


@pytest.fixture(scope="module")
def team():
    with closing(DecoderTeam(2)) as team:
        team.declare_spare(team.decoders[1])
        yield team


def one_pass(path, request):
    """The frames and the duration, with no child process and no cut."""
    step = 1 / request.fps if request.sparse else Fraction(0)
    sampler = Sampler(decoder.decode(path, 1, decoder.ignore_loss, step_seconds=step), request.fps, request.resize)
    anchor = Anchor()
    frames = []
    previous = None
    for frame in sampler:
        repeats = frame is previous or (request.skip_alike and anchor.is_alike(frame))
        frames.append(frames[-1] if repeats else frame)
        previous = frame
    return np.array(frames), sampler.duration_seconds


class Pixels:
    """A network whose row is its clip. It returns a view, which is the worst case for a batch that is used again."""

    precision = "fp32"
    batch = 7

    def __init__(self, frames=1, seconds_per_batch=0):
        self.preprocessing = Preprocessing(32, 32, (0, 0, 0), frames=frames)
        self.seconds_per_batch = seconds_per_batch
        self.addresses = set()

    def __call__(self, clips):
        time.sleep(self.seconds_per_batch)
        self.addresses.add(clips.ctypes.data)
        return clips.reshape(len(clips), -1)


@pytest.mark.parametrize("request_", [EVERY_FRAME, SKIPPING], ids=["every frame", "skipping"])
@pytest.mark.parametrize("name", CUTTABLE)
def test_two_decoders_give_the_frames_of_one_pass(long_videos, team, name, request_, monkeypatch):
    path = long_videos[name]
    workers = []
    begin = DecoderProcess.begin
    monkeypatch.setattr(DecoderProcess, "begin", lambda self, *job: (workers.append(self), begin(self, *job)))
    reading = Reading()
    own = team.decoders[0]
    frames = [frame.pixels for frame in team.frames(own, path, request_, team.cuts(own, path, request_), reading)]
    expected, duration = one_pass(path, request_)
    assert np.array_equal(frames, expected)
    assert reading.findings.duration_seconds == duration
    assert workers[:3] == [*team.decoders, own]
    if request_.skip_alike:
        assert 20 < len(np.unique(expected, axis=0)) < 70


@pytest.mark.parametrize("fps", [Fraction(1), Fraction(7, 5), Fraction(2, 7)])
@pytest.mark.parametrize("name", CUTTABLE)
def test_pieces_join_where_key_frames_stand_in_for_samples(long_videos, name, fps, monkeypatch):
    monkeypatch.setattr(sparse, "LARGE_PIXELS", 0)
    monkeypatch.setattr(cuts, "FEWEST_PIECE_SAMPLES", 5)
    path = long_videos[name]
    found = list(cuts.find(path, fps, wanted_pieces=99, most_piece_samples=11))
    filters = [PieceFilter(Piece(start, end)) for start, end in pairwise([None, *found, None])]
    frames = []
    for each in filters:
        shown = decoder.decode(path, 1, step_seconds=1 / fps, jump_to=each.piece.start)
        frames += Sampler(each.follow(shown), fps, RESIZE, resumes=each.piece.start is not None)
    assert len(found) >= 4
    assert all(before.end_seam and before.end_seam == after.start_seam for before, after in pairwise(filters))
    assert np.array_equal(frames, one_pass(path, Request(fps, RESIZE, sparse=True))[0])


def test_only_what_is_known_to_be_safe_is_cut(long_videos, team):
    own = team.decoders[0]
    write_video(Path("short.mp4"), seconds=50, fps=1)
    Path("no_index.mkv").write_bytes(long_videos["variable.mkv"].read_bytes()[:-2000])
    for path in long_videos["open_h264.mp4"], long_videos["broadcast.ts"], Path("short.mp4"), Path("no_index.mkv"):
        assert team.cuts(own, path, EVERY_FRAME) == [], path
    for request in replace(EVERY_FRAME, first_seconds=70), replace(EVERY_FRAME, decoder="decord"):
        assert team.cuts(own, long_videos["closed.mp4"], request) == []


def test_a_cut_that_frames_reach_across_is_noticed_at_its_seam(team):
    path = write_long(Path("refresh.mkv"), "libx264", {"x264-params": "intra-refresh=1:keyint=20:bframes=0"})
    assert team.cuts(team.decoders[0], path, EVERY_FRAME) == []
    with av.open(path) as container:
        key = [packet for packet in container.demux(video=0) if packet.is_keyframe][15]
        cut = cuts.Cut(key.pts, key.pts, key.pts * key.time_base)
    with pytest.raises(VideoError, match="its pieces do not join"):
        list(team.frames(team.decoders[0], path, EVERY_FRAME, [cut], Reading()))


@pytest.mark.parametrize("request_", [EVERY_FRAME, SKIPPING], ids=["every frame", "skipping"])
def test_a_damaged_video_loses_the_same_with_two_decoders_as_with_one(long_videos, request_):
    data = bytearray(long_videos["closed.mp4"].read_bytes())
    with av.open(long_videos["closed.mp4"]) as container:
        key = [packet for packet in container.demux(video=0) if packet.is_keyframe][18]
    data[key.pos : key.pos + key.size] = b"\xff" * key.size
    Path("damaged.mp4").write_bytes(data)
    outcomes = []
    for decoders in 1, 2:
        with closing(FeatureExtractor(Pixels(), request_, 1, Fraction(1), decoders)) as extractor:
            outcomes += extractor.run([("v", Path("damaged.mp4"))])
    one, two = outcomes
    assert np.array_equal(one.rows, two.rows) and one.findings == two.findings
    assert two.findings.lost_seconds == (pytest.approx((60.1, 63.5), abs=0.2),)
    assert two.sha256 == hashlib.sha256(data).hexdigest()


def test_clips_cross_cuts_in_reused_batches_and_survive_a_killed_helper(long_videos):
    path = long_videos["closed.mp4"]
    frames, _ = one_pass(path, EVERY_FRAME)
    expected = [frames[start : start + 4 : 2].ravel() for start in range(0, len(frames) - 3, 3)]
    others = set(psutil.Process().children())
    killed = []

    def kill_the_helper_once():
        ours = set(psutil.Process().children()) - others
        if len(ours) == 2 and not killed:
            killed.append(max(ours, key=psutil.Process.create_time))
            killed[0].kill()

    network = Pixels(frames=2)
    with closing(FeatureExtractor(network, EVERY_FRAME, 4, Fraction(3), decoders=2)) as extractor:
        [outcome] = extractor.run([("v", path)], kill_the_helper_once)
    assert killed and np.array_equal(outcome.rows, expected)
    assert len(network.addresses) == 3


def shared_memory(pid):
    """The mappings and the open files of a process that are decoders' shared memory."""
    found = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "momentloc-frames" in line]
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            found += [target for target in [os.readlink(link)] if "momentloc-frames" in target]
    return found


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="it looks for such memory in /proc")
def test_shared_memory_is_outside_dev_shm_and_goes_with_its_processes(long_videos):
    program = """
import sys; from fractions import Fraction; from pathlib import Path
from momentloc.media.decoder_process import DecoderProcess, Request
from momentloc.recipes import Resize
frames = DecoderProcess().frames(Path(sys.argv[1]), Request(Fraction(6), Resize(224, 224)))
next(frames); print(flush=True); input()
"""
    command = [sys.executable, "-c", program, long_videos["closed.mp4"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        [child] = psutil.Process(parent.pid).children()
        held = shared_memory(child.pid)
        parent.kill()
    assert held and all("/memfd:" in each for each in held)
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, 20)


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="it looks for such memory in /proc")
def test_a_failing_network_leaves_no_decoder_and_no_memory_and_the_next_run_works(long_videos):
    def fail():
        raise ZeroDivisionError

    videos = [("v", long_videos["closed.mp4"])]
    children = set(psutil.Process().children())
    memory = shared_memory(os.getpid())
    with closing(FeatureExtractor(Pixels(), EVERY_FRAME, 1, Fraction(1), decoders=2)) as extractor:
        with pytest.raises(ZeroDivisionError):
            list(extractor.run(videos, fail))
        wait_for(lambda: set(psutil.Process().children()) <= children, 20)
        wait_for(lambda: len(shared_memory(os.getpid())) <= len(memory), 20)
        [outcome] = extractor.run(videos)
    assert np.array_equal(outcome.rows.ravel(), one_pass(videos[0][1], EVERY_FRAME)[0].ravel())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_uploaded_batches_give_the_rows_of_plain_ones(long_videos, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    path = long_videos["closed.mp4"]
    network = Network(torch.nn.Flatten(), Preprocessing(32, 32, (1, 2, 3)), Hardware.choose(device, "fp32"))
    network.batch = 7
    with closing(FeatureExtractor(network, EVERY_FRAME, 1, Fraction(1), decoders=1)) as extractor:
        [outcome] = extractor.run([("v", path)])
    expected = network.preprocessing.normalise(one_pass(path, EVERY_FRAME)[0])
    assert np.array_equal(outcome.rows.ravel(), expected.ravel())
    if device == "cuda":
        buffer = network.new_buffer((7, 1, 32, 32, 3))
        assert torch.from_numpy(buffer).is_pinned() and network.upload(buffer).is_cuda


def test_advice_is_given_only_for_a_long_wait_and_names_what_to_change():
    def advice(waiting_seconds, network_seconds, threads):
        extractor = SimpleNamespace(
            waiting_seconds=waiting_seconds, network_seconds=network_seconds, team=DecoderTeam(2)
        )
        return waiting_advice(extractor, threads)

    assert advice(5, 1, threads=8) is None and advice(100, 101, threads=8) is None
    assert "75% of the time" in advice(30, 10, threads=8) and "--set decoders=8" in advice(30, 10, threads=8)
    assert "more cores" in advice(30, 10, threads=2)


def test_time_in_the_network_is_not_counted_as_waiting():
    write_video(Path("v.mp4"), seconds=6)
    with closing(FeatureExtractor(Pixels(seconds_per_batch=0.1), EVERY_FRAME, 1, Fraction(1), 1)) as extractor:
        started = time.monotonic()
        list(extractor.run([("v", Path("v.mp4"))]))
        elapsed_seconds = time.monotonic() - started
    assert extractor.network_seconds >= 0.3
    assert 0 < extractor.waiting_seconds <= elapsed_seconds - extractor.network_seconds


def test_index_says_once_that_the_backbone_waits(index, scheduler, footage):
    def set_notable_wait(seconds):
        from momentloc.tracks import picture_worker

        before = picture_worker.NOTABLE_WAIT_SECONDS
        picture_worker.NOTABLE_WAIT_SECONDS = seconds
        return before

    with Client(scheduler, set_as_default=False) as client:
        [usual_seconds] = client.run(set_notable_wait, 0).values()
        try:  # The tiny model takes less time than its decoder needs to start.
            log = index(footage, "--out", "store", "--set", "shard_seconds=0", "--set", "decoders=1")
        finally:
            client.run(set_notable_wait, usual_seconds)
    assert log.count("The backbone has waited for frames") == 1
