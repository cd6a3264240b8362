"""Moments one after another on an editor's timeline, through OpenTimelineIO."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import opentimelineio as otio
from opentimelineio.opentime import RationalTime, TimeRange

from momentloc.media.container import Header, open_video, sound_track
from momentloc.media.timecode import USUAL_RATES, Timebase
from momentloc.moments import Moment

log = logging.getLogger(__name__)
FALLBACK_RATE = Fraction(25)  # for a source whose rate has no timecode, in formats that count in timecode


@dataclass(frozen=True)
class Shot:
    source: Path
    timebase: Timebase
    first: int  # frames since the source's first
    end: int
    source_frames: int
    has_sound: bool
    is_recounted: bool  # at FALLBACK_RATE
    sentence: str

    @classmethod
    def of(cls, moment: Moment, source: Path, sentence: str, needs_timecode: bool) -> "Shot":
        timebase = Timebase.of(source)
        if is_recounted := needs_timecode and timebase.rate not in USUAL_RATES:
            timebase = Timebase(FALLBACK_RATE)
        with open_video(source) as (container, _):
            declared, has_sound = Header.of(container).declared_seconds or 0, sound_track(container) is not None
        # A header may understate the length; the moment itself shows that the video reaches its start.
        frames = round((declared if declared > moment.start else moment.end) * timebase.rate)
        first = min(math.floor(moment.start * timebase.rate + 0.5), frames - 1)
        end = min(math.floor(moment.end * timebase.rate + 0.5), frames)
        return cls(source, timebase, first, max(end, first + 1), frames, has_sound, is_recounted, _one_line(sentence))

    def clip(self, rate: float) -> otio.schema.Clip:
        def frames(first: int, end: int) -> TimeRange:
            return TimeRange(RationalTime(self.timebase.first_frame + first, rate), RationalTime(end - first, rate))

        media = otio.schema.ExternalReference(self.source.absolute().as_uri(), frames(0, self.source_frames))
        media.name = name = _one_line(self.source.name)
        media.metadata["fcp_xml"] = {"timecode": {"displayformat": "DF" if self.timebase.drops_frames else "NDF"}}
        notes = {"momentloc": {"sentence": self.sentence}}
        return otio.schema.Clip(name, media, frames(self.first, self.end), notes)


def render(moments: Sequence[Moment], sources: Sequence[Path], sentences: Sequence[str], path: Path) -> dict[Path, str]:
    """The text of each file to write."""
    suffix, title = path.suffix.lower(), _one_line(sentences[0] if len(set(sentences)) == 1 else path.stem)
    shots = [Shot.of(*each, suffix != ".otio") for each in zip(moments, sources, sentences, strict=True)]
    for source in dict.fromkeys(shot.source for shot in shots if shot.is_recounted):
        log.warning("%s has no timecode rate; counting it at %s frames a second", source.name, FALLBACK_RATE)
    if suffix == ".edl":
        return _edls(shots, title, path)
    fastest = max(shot.timebase.rate for shot in shots)  # so that no source loses frames
    timeline = otio.schema.Timeline(title, global_start_time=RationalTime(0, float(fastest)))
    timeline.tracks.append(otio.schema.Track("V1", [shot.clip(float(shot.timebase.rate)) for shot in shots]))
    if any(shot.has_sound for shot in shots):
        timeline.tracks.append(_sound_track(shots))
    return {path: otio.adapters.write_to_string(timeline, "otio_json" if suffix == ".otio" else "fcp_xml")}


def _sound_track(shots: Sequence[Shot]) -> otio.schema.Track:
    clips = [shot.clip(float(shot.timebase.rate)) for shot in shots]
    items = [
        clip if shot.has_sound else otio.schema.Gap(duration=clip.duration())
        for shot, clip in zip(shots, clips, strict=True)
    ]
    return otio.schema.Track("A1", items, kind=otio.schema.TrackKind.Audio)


def _edls(shots: Sequence[Shot], title: str, path: Path) -> dict[Path, str]:
    """An EDL has one way of counting frames, so sources that count in another get a file of their own."""
    groups = defaultdict(list)
    for shot in shots:
        groups[shot.timebase.rate, shot.timebase.drops_frames].append(shot)
    texts: dict[Path, str] = {}
    for (rate, drops), members in groups.items():
        # The adapter writes drop-frame whenever the rate allows it; at the whole rate, the same frames are non-drop.
        counting = float(rate if drops else round(rate))
        track = otio.schema.Track("V1", [shot.clip(counting) for shot in members])
        text = otio.adapters.write_to_string(otio.schema.Timeline(title[:70], [track]), "cmx_3600", rate=counting)
        target = path.with_stem(f"{path.stem}-{float(rate):.5g}{'df' if drops else 'fps'}") if texts else path
        texts[target] = text
        if target != path:
            log.warning("An EDL has one frame rate: the moments at %.5g go to %s", float(rate), target)
    return texts


def _one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
