"""Puts moments one after another on a video editor's timeline, through OpenTimelineIO."""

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

FALLBACK_RATE = Fraction(25)  # EDL and XML count a source at this rate if timecode cannot express its own.
EDL_TITLE_CHARACTERS = 70


@dataclass(frozen=True)
class Shot:
    """A moment, counted in the frames of its source."""

    source: Path
    timebase: Timebase
    first_frame: int  # Counted from the source's first frame, not in its timecode.
    end_frame: int  # Exclusive.
    source_frames: int
    has_sound: bool
    uses_fallback_rate: bool
    sentence: str

    @classmethod
    def of(cls, moment: Moment, source: Path, sentence: str, needs_timecode: bool) -> "Shot":
        timebase = Timebase.of(source)
        uses_fallback_rate = needs_timecode and timebase.rate not in USUAL_RATES
        if uses_fallback_rate:
            timebase = Timebase(FALLBACK_RATE)
        with open_video(source) as (container, _):
            declared_seconds = Header.of(container).declared_seconds or 0
            has_sound = sound_track(container) is not None
        # A header may understate the length, but the moment shows that the video reaches at least its start.
        source_seconds = declared_seconds if declared_seconds > moment.start else moment.end
        source_frames = round(source_seconds * timebase.rate)
        first_frame = min(_nearest_frame(moment.start, timebase.rate), source_frames - 1)
        end_frame = min(_nearest_frame(moment.end, timebase.rate), source_frames)
        return cls(
            source=source,
            timebase=timebase,
            first_frame=first_frame,
            end_frame=max(end_frame, first_frame + 1),
            source_frames=source_frames,
            has_sound=has_sound,
            uses_fallback_rate=uses_fallback_rate,
            sentence=_one_line(sentence),
        )

    def clip(self, rate: float) -> otio.schema.Clip:
        name = _one_line(self.source.name)
        whole_source = self._time_range(0, self.source_frames, rate)
        media = otio.schema.ExternalReference(self.source.absolute().as_uri(), whole_source)
        media.name = name
        display_format = "DF" if self.timebase.drops_frames else "NDF"
        media.metadata["fcp_xml"] = {"timecode": {"displayformat": display_format}}
        return otio.schema.Clip(
            name=name,
            media_reference=media,
            source_range=self._time_range(self.first_frame, self.end_frame, rate),
            metadata={"momentloc": {"sentence": self.sentence}},
        )

    def _time_range(self, first_frame: int, end_frame: int, rate: float) -> TimeRange:
        start = RationalTime(self.timebase.first_frame + first_frame, rate)
        duration = RationalTime(end_frame - first_frame, rate)
        return TimeRange(start, duration)


def render(moments: Sequence[Moment], sources: Sequence[Path], sentences: Sequence[str], path: Path) -> dict[Path, str]:
    """Return the text of each file to write, in the format that the suffix of `path` names."""
    suffix = path.suffix.lower()
    title = _one_line(sentences[0] if len(set(sentences)) == 1 else path.stem)
    shots = [
        Shot.of(moment, source, sentence, needs_timecode=suffix != ".otio")
        for moment, source, sentence in zip(moments, sources, sentences, strict=True)
    ]
    for source in dict.fromkeys(shot.source for shot in shots if shot.uses_fallback_rate):
        log.warning("%s has no timecode rate; counting it at %s frames a second", source.name, FALLBACK_RATE)
    if suffix == ".edl":
        return _edls(shots, title, path)
    fastest_rate = max(shot.timebase.rate for shot in shots)  # At this rate, no source loses frames.
    timeline = otio.schema.Timeline(title, global_start_time=RationalTime(0, float(fastest_rate)))
    clips = [shot.clip(float(shot.timebase.rate)) for shot in shots]
    timeline.tracks.append(otio.schema.Track("V1", clips))
    if any(shot.has_sound for shot in shots):
        timeline.tracks.append(_sound_track(shots))
    adapter = "otio_json" if suffix == ".otio" else "fcp_xml"
    return {path: otio.adapters.write_to_string(timeline, adapter)}


def _sound_track(shots: Sequence[Shot]) -> otio.schema.Track:
    items = []
    for shot in shots:
        clip = shot.clip(float(shot.timebase.rate))
        items.append(clip if shot.has_sound else otio.schema.Gap(duration=clip.duration()))
    return otio.schema.Track("A1", items, kind=otio.schema.TrackKind.Audio)


def _edls(shots: Sequence[Shot], title: str, path: Path) -> dict[Path, str]:
    """Return one EDL for each way of counting frames, since an EDL can have only one. The first goes to `path`."""
    groups = defaultdict(list)
    for shot in shots:
        groups[shot.timebase.rate, shot.timebase.drops_frames].append(shot)
    texts: dict[Path, str] = {}
    for (rate, drops_frames), members in groups.items():
        # The adapter writes drop-frame whenever the rate allows it. Rounding the rate makes it write non-drop.
        edl_rate = float(rate if drops_frames else round(rate))
        track = otio.schema.Track("V1", [shot.clip(edl_rate) for shot in members])
        timeline = otio.schema.Timeline(title[:EDL_TITLE_CHARACTERS], [track])
        text = otio.adapters.write_to_string(timeline, "cmx_3600", rate=edl_rate)
        target = path
        if texts:
            unit = "df" if drops_frames else "fps"
            target = path.with_stem(f"{path.stem}-{float(rate):.5g}{unit}")
            log.warning("An EDL has one frame rate: the moments at %.5g go to %s", float(rate), target)
        texts[target] = text
    return texts


def _nearest_frame(seconds: float, rate: Fraction) -> int:
    return math.floor(seconds * rate + 0.5)


def _one_line(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return " ".join(printable.split())
