"""Turns videos into feature rows. Several decoders feed one network, in batches that may span videos."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import numpy as np

from momentloc import settings
from momentloc.encoders.clip_batches import Batch, Batcher, Embeds, new_buffers
from momentloc.errors import first_line
from momentloc.media.clip_windows import clip_windows
from momentloc.media.container import VideoError
from momentloc.media.decoder_process import DecoderLost, DecoderProcess, Findings, Frame, Reading, Request
from momentloc.media.decoder_team import DecoderTeam
from momentloc.moments import TimedRows
from momentloc.recipes import Extracted

ATTEMPTS = 2  # how often a video is tried, if its decoder hangs or crashes
FEWEST_DECODERS = 2  # unless the user asks for fewer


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
class _DecodedVideo:
    """A video that its decoder has finished with. Its outcome has no rows yet."""

    outcome: Outcome
    digests: list[bytes]  # of its clips, in order

    @classmethod
    def failed(cls, video: str, error: str) -> "_DecodedVideo":
        return cls(Outcome(video, error=error), [])

    def with_rows(self, row_by_digest: dict[bytes, np.ndarray]) -> Outcome:
        if self.outcome.error:
            return self.outcome
        rows = np.stack([row_by_digest[digest] for digest in self.digests])
        if not np.isfinite(rows).all():
            return Outcome(self.outcome.video, error="its features are not finite; try --precision fp32")
        return replace(self.outcome, rows=rows)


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
        self.team = DecoderTeam(decoders)
        self.waiting_seconds = 0.0  # for which the network has had no batch, over all the runs
        self.network_seconds = 0.0  # for which it has worked
        self._buffers: list[np.ndarray] = []
        self._reading_by_video: dict[str, Reading] = {}

    def close(self) -> None:
        self.team.close()
        self._buffers = []

    def shares_done(self) -> dict[str, float]:
        """For each video that is being decoded, the share of it that is done."""
        busy = list(self._reading_by_video.items())  # The threads change the dict as we read it.
        return {video: reading.share_done for video, reading in busy}

    def run(
        self, videos: Iterable[tuple[str, Path]], after_batch: Callable[[], None] = lambda: None
    ) -> Iterator[Outcome]:
        """Yield an outcome for each (id, path), in the order they finish. Videos are taken as decoders come free."""
        # Clips are known by their digests, so that identical ones are embedded only once.
        row_by_digest: dict[bytes, np.ndarray] = {}
        with closing(self._batches(iter(videos))) as batches:
            for batch in batches:
                if batch.digests:
                    started = time.monotonic()
                    rows = np.array(self.network(batch.clips))  # [B, feature_dim]; a copy, as the batch is used again
                    self.network_seconds += time.monotonic() - started
                    row_by_digest.update(zip(batch.digests, rows, strict=True))
                    after_batch()
                for decoded in batch.completes:
                    yield decoded.with_rows(row_by_digest)

    def _batches(self, videos: Iterator[tuple[str, Path]]) -> Generator[Batch[_DecodedVideo], None, None]:
        """Yield the clips of all the videos as they are decoded. A batch is valid until the next is asked for."""
        team = self.team
        first_videos = list(islice(videos, len(team.decoders)))
        if not first_videos:
            return
        self._buffers = self._buffers or new_buffers(self.network, self.request.resize.crop)
        batcher: Batcher[_DecodedVideo] = Batcher(self.network, self._buffers, producers=len(first_videos))
        videos_lock = threading.Lock()

        def next_video() -> tuple[str, Path] | None:
            with videos_lock:
                batcher.require_wanted()
                return next(videos, None)

        def work(decoder: DecoderProcess, first_video: tuple[str, Path]) -> None:
            try:
                for video, path in chain([first_video], iter(next_video, None)):
                    batcher.add_video(self._decode(team, decoder, video, path, batcher))
                team.declare_spare(decoder)
                batcher.producer_done()
            except Exception as error:
                decoder.close()
                batcher.ready.put(error)

        for decoder, first_video in zip(team.assign(len(first_videos)), first_videos, strict=True):
            threading.Thread(target=work, args=(decoder, first_video), daemon=True).start()
        try:
            while batch := self._await_batch(batcher):
                yield batch
                batcher.release(batch)
        except BaseException:
            batcher.is_abandoned = True
            self.close()
            self.team = DecoderTeam(len(team.decoders))  # The threads may still hold the old one.
            raise

    def _await_batch(self, batcher: Batcher[_DecodedVideo]) -> Batch[_DecodedVideo] | None:
        started = time.monotonic()
        batch = batcher.ready.get()
        self.waiting_seconds += time.monotonic() - started
        if isinstance(batch, Exception):
            raise batch
        return batch

    def _decode(
        self, team: DecoderTeam, decoder: DecoderProcess, video: str, path: Path, batcher: Batcher[_DecodedVideo]
    ) -> _DecodedVideo:
        """Add each of a video's clips to the batches, and start again where a second try may succeed."""
        request = self.request
        may_cut = True
        attempts = 0
        while attempts < ATTEMPTS:
            batcher.require_wanted()
            reading = Reading()
            self._reading_by_video[video] = reading
            cuts = []
            try:
                if may_cut:
                    cuts = team.cuts(decoder, path, request)
                with closing(team.frames(decoder, path, request, cuts, reading)) as frames:
                    digests = self._add_clips(frames, batcher)
                outcome = Outcome(video, findings=reading.findings, sha256=decoder.sha256(path, request))
                return _DecodedVideo(outcome, digests)
            except VideoError as error:
                may_cut = False  # Only one pass from the start can say what is wrong.
                if cuts:
                    continue
                if not request.sparse:
                    return _DecodedVideo.failed(video, error.reason)
                request = replace(request, sparse=False)  # Only a full pass can say what is lost.
            except OSError as error:  # The child could not be started.
                return _DecodedVideo.failed(video, first_line(error))
            except DecoderLost as error:
                reason = f"{error}, in {ATTEMPTS} attempts"
                attempts += 1
            finally:
                self._reading_by_video.pop(video, None)
        return _DecodedVideo.failed(video, reason)

    def _add_clips(self, frames: Iterable[Frame], batcher: Batcher[_DecodedVideo]) -> list[bytes]:
        """Returns the digests of the clips, in order."""
        digests = []
        for window in clip_windows(frames, self.clip_frames, self.stride_frames):
            picked = [window[index] for index in self.picked_frames]
            digest = b"".join([frame.digest for frame in picked])
            batcher.add_clip(digest, [frame.pixels for frame in picked])
            digests.append(digest)
        return digests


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
