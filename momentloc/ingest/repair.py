"""Mend what format 2 got wrong: rows that stop short of a file that grew while it was read, and some dates."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import av

from momentloc.media.container import Header, VideoError, frame_rate, open_video
from momentloc.progress import abridged
from momentloc.store.records import PICTURES, Name, Rows
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
SLACK_SECONDS = 1.0


def drop_short_rows(videos: Iterable[Name], writer: Writer, first_seconds: float) -> None:
    """Each content is checked once. Those whose rows are dropped are then embedded like any new video."""
    unchecked = {content: rows for content, rows in writer.rows(PICTURES).items() if not rows.is_checked}
    if not unchecked:
        return
    known = writer.inventory()
    whole = []
    short = {}
    for name in videos:
        if name.file and name.content in unchecked:
            with suppress(VideoError, av.FFmpegError):  # it is checked when it can be read again
                rows = unchecked[name.content]
                path = known.path_of(name)
                if _may_be_short(rows, path, first_seconds):
                    short[name.id] = rows
                else:
                    whole.append(replace(rows, is_checked=True, recorded=Header.read(path).recorded))
                del unchecked[name.content]
    with writer.transaction():
        writer.put_rows(whole)
        writer.drop_rows(short.values())
    if short:
        log.info("Embedding again, since they may have been read before they were complete: %s", abridged(list(short)))


def _may_be_short(rows: Rows, path: Path, first_seconds: float) -> bool:
    if rows.lost:  # a file that is filled in place looks damaged until it is complete
        return True
    enough_seconds = rows.duration + SLACK_SECONDS
    if first_seconds and enough_seconds > first_seconds:
        return False
    with open_video(path) as (container, stream):
        declared_seconds = Header.of(container).declared_seconds
        if declared_seconds and declared_seconds <= enough_seconds:
            return False
        # The header is absent, or may count sound that outlasts the picture. Packets are read without decoding.
        stamps = [packet.pts for packet in container.demux(stream) if packet.size]
        timed = [stamp for stamp in stamps if stamp is not None]
        if timed and stream.time_base:
            return (max(timed) - min(timed)) * stream.time_base > enough_seconds
        return len(stamps) / frame_rate(stream) > enough_seconds
