"""Turns interlaced frames into progressive ones, one for one, so that every frame keeps its time."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import av
from av.filter import Graph

from momentloc.media.decoder import Shown

INTERLACED_FIELD_ORDERS = range(2, 6)  # FFmpeg's AVFieldOrder; 0 is unknown and 1 is progressive
SMALLEST_SIDE = 16  # The filter refuses a picture of only a few lines.


def is_declared(codec: av.VideoCodecContext) -> bool:
    """Whether a stream says that it is interlaced."""
    return codec.field_order in INTERLACED_FIELD_ORDERS


def removed(frames: Iterable[Shown]) -> Iterator[Shown]:
    """Frames that are marked as interlaced show their first field. The others pass untouched."""
    # A filter takes only one kind of frame, and a broadcast may change its kind midway.
    for source_options, run in groupby(frames, key=_source_options):
        if source_options:
            yield from _filtered(run, source_options)
        else:
            yield from run


def _source_options(shown: Shown) -> str:
    """A frame's kind, as FFmpeg's buffer source takes it. Empty if the frame needs no filter."""
    frame = shown.frame
    if not frame.interlaced_frame or min(frame.width, frame.height) < SMALLEST_SIDE:
        return ""
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
        f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    )


def _filtered(frames: Iterable[Shown], source_options: str) -> Iterator[Shown]:
    graph = Graph()
    source = graph.add("buffer", source_options)
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
    waiting: deque[Shown] = deque()  # The filter holds a frame until it has seen the next.
    for shown in frames:
        waiting.append(shown)
        graph.push(shown.frame)
        yield from _finished(graph, waiting)
    graph.push(None)
    yield from _finished(graph, waiting)


def _finished(graph: Graph, waiting: deque[Shown]) -> Iterator[Shown]:
    while waiting:
        try:
            frame = graph.pull()
        except av.BlockingIOError:
            return
        assert isinstance(frame, av.VideoFrame)
        yield replace(waiting.popleft(), frame=frame)
