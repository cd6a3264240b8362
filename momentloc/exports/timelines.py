"""Puts moments one after another on a video editor's timeline."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from momentloc.exports import edl, fcpxml, xmeml
from momentloc.exports.shots import FALLBACK_RATE, Shot, SourceFile, Timeline, one_line, shared_timebase
from momentloc.kinds import PHOTO, RECORDING, VIDEO
from momentloc.media import recordings
from momentloc.moments import Moment

log = logging.getLogger(__name__)


def render(moments: Sequence[Moment], videos: Sequence[Path], sentences: Sequence[str], path: Path) -> dict[Path, str]:
    """Return the text of each file to write, in the format that the suffix of `path` names."""
    suffix = path.suffix.lower()
    sources = _sources(moments, videos, needs_timecode=suffix != ".otio")
    shots = [
        Shot.of(moment, sources[video], sentence)
        for moment, video, sentence in zip(moments, videos, sentences, strict=True)
    ]
    shared_sentence = one_line(sentences[0]) if len(set(sentences)) == 1 else ""
    timeline = Timeline(shared_sentence or one_line(path.stem), shots)
    if suffix == ".edl":
        return edl.render(timeline, path)
    if suffix == ".xml":
        return {path: xmeml.render(timeline)}
    if suffix == ".fcpxml":
        return {path: fcpxml.render(timeline)}
    from momentloc.exports import otio  # OpenTimelineIO is not installed everywhere.

    return {path: otio.render(timeline)}


def _sources(moments: Sequence[Moment], videos: Sequence[Path], needs_timecode: bool) -> dict[Path, SourceFile]:
    """Read each file once, however many moments lie in it. Recordings and photos take the videos' rate."""
    moments_in = defaultdict(list)
    for moment, video in zip(moments, videos, strict=True):
        moments_in[video].append(moment)
    paths_of = defaultdict(list)
    for path in moments_in:
        paths_of[recordings.kind_of(path)].append(path)

    sources = {}
    for video in paths_of[VIDEO]:
        sources[video] = SourceFile.of(video.absolute(), moments_in[video], needs_timecode)
        if sources[video].uses_fallback_rate:
            log.warning("%s has no timecode rate; counting it at %s frames a second", video.name, FALLBACK_RATE)
    timebase = shared_timebase(sources.values())
    for recording in paths_of[RECORDING]:
        sources[recording] = SourceFile.of_recording(recording.absolute(), timebase)
    for photo in paths_of[PHOTO]:
        sources[photo] = SourceFile.of_photo(photo.absolute(), moments_in[photo], timebase)
    return sources
