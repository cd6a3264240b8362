"""Videos to feature rows: several decoders feed one network, in batches that span videos."""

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

ATTEMPTS = 2


@dataclass(frozen=True)
class WorkConfig:
    """Settings that change how the work is done, but not the features of an undamaged video."""

    decoders: int = 0  # for each worker; 0 to choose
    stall_seconds: float = 60  # a decoder with no frame for this long is stopped
    shard_seconds: float = 60  # a worker starts no more videos after this, and saves
    salvage: bool = False  # keep what decodes of a damaged video

    def __post_init__(self) -> None:
        settings.require_positive(self, "stall_seconds")
        settings.require_positive(self, "decoders", "shard_seconds", or_zero=True)


@dataclass(frozen=True)
class Outcome:
    video: str
    rows: np.ndarray | None = None  # [clips, feature_dim], or None and an error
    findings: Findings = field(default_factory=Findings)
    sha256: str = ""  # of the file
    error: str = ""

    def timed_rows(self, step_seconds: float) -> TimedRows:
        """Without the rows that only stood in for damaged frames."""
        assert self.rows is not None
        return TimedRows.regular(self.rows, step_seconds).without(self.findings.lost_seconds)


@dataclass(frozen=True)
class _Clip:
    digest: bytes
    frames: list[np.ndarray]


@dataclass(frozen=True)
class _Decoded:
    result: Outcome
    digests: list[bytes]


class Embeds(Protocol):
    """A backbone, ready to run."""

    preprocessing: Preprocessing
    precision: str
    batch: int

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """`[B, frames, side, side, 3]` RGB bytes to `[B, feature_dim]`."""


class FeatureExtractor:
    def __init__(
        self, network: Embeds, request: Request, clip_frames: int, stride_frames: Fraction, decoders: int
    ) -> None:
        if network.preprocessing.frames == 1:  # an image model sees each clip's first frame; skip the rest
            request, clip_frames, stride_frames = (
                replace(request, fps=request.fps / stride_frames),
                1,
                Fraction(1),
            )
        self.network, self.request = network, request
        self.clip_frames, self.stride_frames = clip_frames, stride_frames
        self.picks = (np.arange(network.preprocessing.frames) * clip_frames // network.preprocessing.frames).tolist()
        self.decoders = [DecoderProcess() for _ in range(decoders)]
        self._in_hand: dict[DecoderProcess, str] = {}

    def close(self) -> None:
        for decoder in self.decoders:
            decoder.close()

    def shares_done(self) -> dict[str, float]:
        """Of each video in hand."""
        return {video: decoder.share_done for decoder, video in list(self._in_hand.items())}

    def run(
        self, videos: Iterable[tuple[str, Path]], after_batch: Callable[[], None] = lambda: None
    ) -> Iterator[Outcome]:
        """One result for each (id, path), in the order they finish. Videos are taken as decoders come free."""
        rows: dict[bytes, np.ndarray] = {}  # by digest, so that identical clips are computed once
        batch: dict[bytes, list[np.ndarray]] = {}
        waiting: list[_Decoded] = []

        def flush() -> Iterator[Outcome]:
            if batch:
                rows.update(zip(batch, self.network(np.array(list(batch.values()))), strict=True))
                batch.clear()
                after_batch()
            for decoded in waiting:
                features = np.stack([rows[digest] for digest in decoded.digests])
                if np.isfinite(features).all():
                    yield replace(decoded.result, rows=features)
                else:
                    yield Outcome(decoded.result.video, error="its features are not finite; try --precision fp32")
            waiting.clear()

        with closing(self._decode_all(iter(videos))) as items:
            for item in items:
                if isinstance(item, _Clip):
                    if item.digest not in rows:
                        batch[item.digest] = item.frames
                elif item.result.error:
                    yield item.result
                else:
                    waiting.append(item)
                if len(batch) in (0, self.network.batch):
                    yield from flush()
        yield from flush()

    def _decode_all(self, videos: Iterator[tuple[str, Path]]) -> Generator[_Clip | _Decoded, None, None]:
        items: queue.Queue[_Clip | _Decoded | Exception | None] = queue.Queue(2 * self.network.batch)
        turn, abandoned = threading.Lock(), threading.Event()

        def put(item: _Clip | _Decoded | Exception | None) -> None:
            while not abandoned.is_set():
                with suppress(queue.Full):
                    return items.put(item, timeout=0.2)
            raise SystemExit  # ends this thread quietly

        def work(decoder: DecoderProcess) -> None:
            try:
                while True:
                    with turn:
                        video = next(videos, None)
                    if video is None:
                        return put(None)
                    self._in_hand[decoder] = video[0]
                    decoded = self._decode(decoder, *video, put)
                    del self._in_hand[decoder]
                    put(decoded)
            except Exception as error:
                put(error)

        for decoder in self.decoders:
            threading.Thread(target=work, args=(decoder,), daemon=True).start()
        try:
            for _ in self.decoders:
                while (item := items.get()) is not None:
                    if isinstance(item, Exception):
                        raise item
                    yield item
        except BaseException:
            abandoned.set()
            self.close()
            self.decoders = [DecoderProcess() for _ in self.decoders]  # the threads may still hold the old ones
            raise

    def _decode(self, decoder: DecoderProcess, video: str, path: Path, put: Callable[[_Clip], None]) -> _Decoded:
        request, attempts = self.request, 0
        while attempts < ATTEMPTS:
            digests = []
            try:
                frames = ((hashlib.sha1(frame.data).digest(), frame) for frame in decoder.frames(path, request))
                for clip in clip_windows(frames, self.clip_frames, self.stride_frames):
                    digests.append(hashlib.sha1(b"".join(clip[pick][0] for pick in self.picks)).digest())
                    put(_Clip(digests[-1], [clip[pick][1] for pick in self.picks]))
                return _Decoded(Outcome(video, findings=decoder.findings, sha256=files.sha256(path)), digests)
            except VideoError as error:
                if not request.sparse:
                    return _Decoded(Outcome(video, error=error.reason), [])
                request = replace(request, sparse=False)  # only a full pass can say what is lost
            except OSError as error:  # it went away while it was read
                return _Decoded(Outcome(video, error=first_line(error)), [])
            except DecoderLost as error:
                reason, attempts = f"{error}, in {ATTEMPTS} attempts", attempts + 1
        return _Decoded(Outcome(video, error=reason), [])


def build_extractor(network: Embeds, recipe: Extracted, work: WorkConfig, first_seconds: float = 0) -> FeatureExtractor:
    request = Request(
        recipe.fps,
        recipe.preprocessing.resize,
        recipe.decoder,
        first_seconds,
        work.stall_seconds,
        work.salvage,
        skip_alike=recipe.skip_alike,
        sparse=recipe.skip_alike and recipe.decoder == "pyav",
    )
    return FeatureExtractor(network, request, recipe.clip_frames, recipe.stride_frames, work.decoders or 1)
