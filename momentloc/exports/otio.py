"""Writes a timeline in OpenTimelineIO's own format."""

from opentimelineio import adapters, schema
from opentimelineio.opentime import RationalTime, TimeRange

from momentloc.exports.shots import Shot, Timeline
from momentloc.media.timecode import Timebase


def render(timeline: Timeline) -> str:
    document = schema.Timeline(timeline.title, global_start_time=RationalTime(0, float(timeline.timebase.rate)))
    if any(source.has_picture for source in timeline.sources):
        pictures = [_clip_or_gap(shot, shot.source.has_picture) for shot in timeline.shots]
        document.tracks.append(schema.Track("V1", pictures))
    if any(source.sound for source in timeline.sources):
        sounds = [_clip_or_gap(shot, shot.source.sound is not None) for shot in timeline.shots]
        document.tracks.append(schema.Track("A1", sounds, kind=schema.TrackKind.Audio))
    return adapters.write_to_string(document, "otio_json")


def _clip_or_gap(shot: Shot, is_on_track: bool) -> schema.Clip | schema.Gap:
    clip = _clip(shot)
    return clip if is_on_track else schema.Gap(duration=clip.duration())


def _clip(shot: Shot) -> schema.Clip:
    source = shot.source
    media = schema.ExternalReference(source.url, _time_range(source.timebase, 0, source.frame_count))
    media.name = source.name
    # This is for whoever converts the file to Final Cut 7 XML with OpenTimelineIO.
    media.metadata["fcp_xml"] = {"timecode": {"displayformat": "DF" if source.timebase.drops_frames else "NDF"}}
    moment = shot.moment
    facts = {
        "sentence": shot.sentence,
        "track": moment.track,
        "line": moment.line,
        "score": float(moment.score),
        "confidence": None if moment.confidence is None else float(moment.confidence),
    }
    return schema.Clip(
        name=source.name,
        media_reference=media,
        source_range=_time_range(source.timebase, shot.first_frame, shot.frame_count),
        metadata={"momentloc": facts},
    )


def _time_range(timebase: Timebase, first_frame: int, frame_count: int) -> TimeRange:
    rate = float(timebase.rate)
    return TimeRange(RationalTime(timebase.first_frame + first_frame, rate), RationalTime(frame_count, rate))
