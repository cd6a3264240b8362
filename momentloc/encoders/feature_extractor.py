"""Turns videos into feature rows. Several decoders feed one network, in batches that may span videos."""

import hashlib
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import numpy as np

from momentloc import files, settings
from momentloc.errors import first_line
from momentloc.media.clip_windows import clip_windows
from momentloc.media.container import VideoError
from momentloc.media.decoder_process import DecoderLost, DecoderProcess, Findings, Request
from momentloc.moments import TimedRows
from momentloc.recipes import Extracted, Preprocessing

ATTEMPTS = 2  # how often a video is tried, if its decoder hangs or crashes
QUEUED_BATCHES = 2  # how far the decoders may get ahead of the network
PUT_TIMEOUT_SECONDS = 0.2  # how often a thread that waits on a full queue checks whether it is still wanted


@dataclass(frozen=True)
class WorkConfig:
    """Settings that change how the work is done, but not the features of an undamaged video."""

    decoders: int = 0  # for each worker; 0 lets the worker choose
    stall_seconds: float = 60  # a decoder with no frame for this long is stopped
    shard_seconds: float = 60  # a worker starts no more videos after this, and saves
    salvage: bool = False  # keep what decodes of a damaged video

    def __post_init__(self) -> None:
        settings.require_positive(self, "stall_seconds")
        settings.require_positive(self, "decoders", "shard_seconds", or_zero=True)


@dataclass(frozen=True)
class Outcome:
    """What came of one video: its rows, or an error."""

    video: str
    rows: np.ndarray | None = None  # [clips, feature_dim]; None if there is an error
    findings: Findings = field(default_factory=Findings)
    sha256: str = ""  # of the file
    error: str = ""

    def timed_rows(self, step_seconds: float) -> TimedRows:
        """The rows with their times, without those that only stood in for damaged frames."""
        assert self.rows is not None
        return TimedRows.regular(self.rows, step_seconds).without(self.findings.lost_seconds)


@dataclass(frozen=True)
class _Clip:
    """The frames of a clip that the network takes."""

    digest: bytes  # of their pixels
    frames: list[np.ndarray]


@dataclass(frozen=True)
class _DecodedVideo:
    """A video that its decoder has finished with. Its outcome has no rows yet."""

    outcome: Outcome
    digests: list[bytes]  # of its clips, in order

    @classmethod
    def failed(cls, video: str, error: str) -> "_DecodedVideo":
        return cls(Outcome(video, error=error), [])

    def with_rows(self, row_by_digest: dict[bytes, np.ndarray]) -> Outcome:
        rows = np.stack([row_by_digest[digest] for digest in self.digests])
        if not np.isfinite(rows).all():
            return Outcome(self.outcome.video, error="its features are not finite; try --precision fp32")
        return replace(self.outcome, rows=rows)


# What a decoder's thread puts on the queue. None says that the thread has found no more videos.
_Message = _Clip | _DecodedVideo | Exception | None


class Embeds(Protocol):
    """A backbone, ready to run."""

    preprocessing: Preprocessing
    precision: str
    batch: int  # how many clips it should be given at once

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """Embed `[B, frames, side, side, 3]` RGB bytes as `[B, feature_dim]`."""


class FeatureExtractor:
    """One network and the decoder processes that feed it. A thread for each decoder cuts its frames into clips."""

    def __init__(
        self, network: Embeds, request: Request, clip_frames: int, stride_frames: Fraction, decoders: int
    ) -> None:
        network_frames = network.preprocessing.frames
        if network_frames == 1:  # An image model sees only each clip's first frame, so sample only those.
            request = replace(request, fps=request.fps / stride_frames)
            clip_frames = 1
            stride_frames = Fraction(1)
        self.network = network
        self.request = request
        self.clip_frames = clip_frames
        self.stride_frames = stride_frames
        # The network takes these of a clip's frames, which are spread evenly over it.
        self.picked_frames = [index * clip_frames // network_frames for index in range(network_frames)]
        self.decoders = [DecoderProcess() for _ in range(decoders)]
        self._video_by_decoder: dict[DecoderProcess, str] = {}

    def close(self) -> None:
        for decoder in self.decoders:
            decoder.close()

    def shares_done(self) -> dict[str, float]:
        """For each video that is being decoded, the share of it that is done."""
        busy = list(self._video_by_decoder.items())  # The threads change the dict as we read it.
        return {video: decoder.share_done for decoder, video in busy}

    def run(
        self, videos: Iterable[tuple[str, Path]], after_batch: Callable[[], None] = lambda: None
    ) -> Iterator[Outcome]:
        """Yield an outcome for each (id, path), in the order they finish. Videos are taken as decoders come free."""
        # Clips are known by their digests, so that identical ones are embedded only once.
        row_by_digest: dict[bytes, np.ndarray] = {}
        batch: dict[bytes, list[np.ndarray]] = {}
        awaiting_rows: list[_DecodedVideo] = []

        def flush() -> Iterator[Outcome]:
            """Embed the batch, which completes every video that was waiting."""
            if batch:
                clips = np.array(list(batch.values()))  # [B, frames, side, side, 3]
                rows = self.network(clips)  # [B, feature_dim]
                row_by_digest.update(zip(batch, rows, strict=True))
                batch.clear()
                after_batch()
            for decoded in awaiting_rows:
                yield decoded.with_rows(row_by_digest)
            awaiting_rows.clear()

        with closing(self._decode_all(iter(videos))) as messages:
            for message in messages:
                if isinstance(message, _Clip):
                    if message.digest not in row_by_digest:
                        batch[message.digest] = message.frames
                elif message.outcome.error:
                    yield message.outcome
                else:
                    awaiting_rows.append(message)
                if not batch or len(batch) == self.network.batch:
                    yield from flush()
        yield from flush()

    def _decode_all(self, videos: Iterator[tuple[str, Path]]) -> Generator[_Clip | _DecodedVideo, None, None]:
        """Yield the clips of all the videos as they are decoded, and each video after the last of its clips."""
        messages: queue.Queue[_Message] = queue.Queue(QUEUED_BATCHES * self.network.batch)
        videos_lock = threading.Lock()
        abandoned = threading.Event()

        def put(message: _Message) -> None:
            while not abandoned.is_set():
                with suppress(queue.Full):
                    messages.put(message, timeout=PUT_TIMEOUT_SECONDS)
                    return
            raise SystemExit  # This ends the thread quietly.

        def work(decoder: DecoderProcess) -> None:
            try:
                while True:
                    with videos_lock:
                        next_video = next(videos, None)
                    if next_video is None:
                        break
                    video, path = next_video
                    self._video_by_decoder[decoder] = video
                    decoded = self._decode(decoder, video, path, put)
                    del self._video_by_decoder[decoder]
                    put(decoded)
                put(None)
            except Exception as error:
                put(error)

        for decoder in self.decoders:
            threading.Thread(target=work, args=(decoder,), daemon=True).start()
        running_threads = len(self.decoders)
        try:
            while running_threads:
                message = messages.get()
                if message is None:
                    running_threads -= 1
                elif isinstance(message, Exception):
                    raise message
                else:
                    yield message
        except BaseException:
            abandoned.set()
            self.close()
            self.decoders = [DecoderProcess() for _ in self.decoders]  # The threads may still hold the old ones.
            raise

    def _decode(self, decoder: DecoderProcess, video: str, path: Path, put: Callable[[_Clip], None]) -> _DecodedVideo:
        """`put` each of a video's clips, and start again where a second try may succeed."""
        request = self.request
        attempts = 0
        while attempts < ATTEMPTS:
            digests = []
            try:
                for clip in self._clips(decoder.frames(path, request)):
                    digests.append(clip.digest)
                    put(clip)
                outcome = Outcome(video, findings=decoder.findings, sha256=files.sha256(path))
                return _DecodedVideo(outcome, digests)
            except VideoError as error:
                if not request.sparse:
                    return _DecodedVideo.failed(video, error.reason)
                request = replace(request, sparse=False)  # Only a full pass can say what is lost.
            except OSError as error:  # The file went away while it was being read.
                return _DecodedVideo.failed(video, first_line(error))
            except DecoderLost as error:
                reason = f"{error}, in {ATTEMPTS} attempts"
                attempts += 1
        return _DecodedVideo.failed(video, reason)

    def _clips(self, frames: Iterable[np.ndarray]) -> Iterator[_Clip]:
        # Each frame is hashed once, however many clips it is in.
        hashed_frames = ((hashlib.sha1(frame.data).digest(), frame) for frame in frames)
        for window in clip_windows(hashed_frames, self.clip_frames, self.stride_frames):
            picked = [window[index] for index in self.picked_frames]
            frame_digests = b"".join(digest for digest, _ in picked)
            yield _Clip(hashlib.sha1(frame_digests).digest(), [frame for _, frame in picked])


def build_extractor(network: Embeds, recipe: Extracted, work: WorkConfig, first_seconds: float = 0) -> FeatureExtractor:
    """An extractor that follows a recipe. With `first_seconds`, it reads only so much of each video."""
    request = Request(
        fps=recipe.fps,
        resize=recipe.preprocessing.resize,
        decoder=recipe.decoder,
        first_seconds=first_seconds,
        stall_seconds=work.stall_seconds,
        salvage=work.salvage,
        skip_alike=recipe.skip_alike,
        sparse=recipe.skip_alike and recipe.decoder == "pyav",
    )
    return FeatureExtractor(network, request, recipe.clip_frames, recipe.stride_frames, decoders=work.decoders or 1)
