"""Writes a timeline as FCPXML, which is the only XML that today's Final Cut Pro reads."""

from dataclasses import dataclass
from fractions import Fraction
from xml.etree.ElementTree import Element, SubElement

from momentloc.exports import xml_text
from momentloc.exports.shots import Place, SourceFile, Timeline
from momentloc.kinds import PHOTO
from momentloc.media.timecode import Timebase

VERSION = "1.10"
EVENT_NAME = "momentloc"


@dataclass(frozen=True)
class _Asset:
    """The ids by which a clip refers to its source."""

    id: str
    format_id: str | None  # a recording has no format


def render(timeline: Timeline) -> str:
    timebase = timeline.timebase
    root = Element("fcpxml", version=VERSION)
    resources = SubElement(root, "resources")
    format_id = _add_format(resources, timebase.rate, *timeline.size)
    assets = {
        source: _add_still(resources, source) if source.kind == PHOTO else _add_asset(resources, source)
        for source in timeline.sources
    }

    event = SubElement(SubElement(root, "library"), "event", name=EVENT_NAME)
    project = SubElement(event, "project", name=timeline.title)
    sequence = SubElement(
        project,
        "sequence",
        format=format_id,
        duration=_time(timeline.frame_count, timebase.rate),
        tcStart="0s",
        tcFormat=_timecode_format(timebase),
        audioLayout="stereo",
        audioRate="48k",
    )
    spine = SubElement(sequence, "spine")
    for place in timeline.places():
        _add_clip(spine, place, assets[place.shot.source], timebase.rate)
    return xml_text.document(root)


def _add_format(resources: Element, rate: Fraction, width: int, height: int) -> str:
    format_id = _next_id(resources)
    SubElement(resources, "format", id=format_id, frameDuration=_time(1, rate), width=str(width), height=str(height))
    return format_id


def _add_asset(resources: Element, source: SourceFile) -> _Asset:
    timebase = source.timebase
    format_id = _add_format(resources, timebase.rate, source.width, source.height) if source.has_picture else None
    asset_id = _next_id(resources)
    asset = SubElement(
        resources,
        "asset",
        id=asset_id,
        name=source.name,
        start=_time(timebase.first_frame, timebase.rate),
        duration=_time(source.frame_count, timebase.rate),
    )
    if format_id:
        asset.attrib.update(format=format_id, hasVideo="1", videoSources="1")
    if source.sound:
        asset.set("hasAudio", "1")
        asset.set("audioSources", str(source.sound.track_count))
        asset.set("audioChannels", str(source.sound.channel_count))
        asset.set("audioRate", str(source.sound.sample_rate))
    SubElement(asset, "media-rep", kind="original-media", src=source.url)
    return _Asset(asset_id, format_id)


def _add_still(resources: Element, source: SourceFile) -> _Asset:
    """A still has neither a rate nor a length."""
    format_id = _next_id(resources)
    size = {"width": str(source.width), "height": str(source.height)}
    SubElement(resources, "format", size, id=format_id, name="FFVideoFormatRateUndefined")
    asset_id = _next_id(resources)
    asset = SubElement(resources, "asset", id=asset_id, name=source.name, start="0s", duration="0s")
    asset.attrib.update(format=format_id, hasVideo="1", videoSources="1")
    SubElement(asset, "media-rep", kind="original-media", src=source.url)
    return _Asset(asset_id, format_id)


def _add_clip(spine: Element, place: Place, asset: _Asset, sequence_rate: Fraction) -> None:
    """An asset clip holds both picture and sound. `start` is in the source's timecode, and the rest in the sequence."""
    shot = place.shot
    timebase = shot.source.timebase
    clip = SubElement(
        spine,
        "video" if shot.source.kind == PHOTO else "asset-clip",
        ref=asset.id,
        name=shot.source.name,
        offset=_time(place.first_frame, sequence_rate),
        duration=_time(place.end_frame - place.first_frame, sequence_rate),
        start=_time(timebase.first_frame + shot.first_frame, timebase.rate),
    )
    if asset.format_id and shot.source.kind != PHOTO:
        clip.attrib.update(format=asset.format_id, tcFormat=_timecode_format(timebase))
    SubElement(clip, "note").text = " | ".join(shot.notes())
    if timebase.rate != sequence_rate:
        # Otherwise Final Cut changes the speed of a clip whose rate is near the sequence's, such as 24 in 25.
        SubElement(clip, "conform-rate", scaleEnabled="0", srcFrameRate=f"{float(timebase.rate):.4g}")


def _next_id(resources: Element) -> str:
    return f"r{len(resources) + 1}"


def _timecode_format(timebase: Timebase) -> str:
    return "DF" if timebase.drops_frames else "NDF"


def _time(frame_count: int, rate: Fraction) -> str:
    """Seconds as an exact fraction, such as `1001/30000s`."""
    return f"{frame_count * rate.denominator}/{rate.numerator}s"
