"""Writes a timeline as Final Cut Pro 7 XML, whose own name is XMEML."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

from momentloc.exports import xml_text
from momentloc.exports.shots import Place, Shot, SourceFile, Timeline
from momentloc.kinds import PHOTO
from momentloc.media.timecode import Timebase

SAMPLE_BITS = 16
SEQUENCE_SAMPLE_RATE = 48_000


@dataclass(frozen=True)
class _Item:
    """A shot's picture, or one channel of its sound, on a track. Every number counts from 1."""

    media_type: str  # "video" or "audio"
    track_number: int  # among the tracks of its type
    clip_number: int  # among the items on its track
    source_channel: int = 1

    @property
    def id(self) -> str:
        return f"{self.media_type}-{self.track_number}-{self.clip_number}"


def render(timeline: Timeline) -> str:
    root = Element("xmeml", version="4")
    sequence = SubElement(root, "sequence", id="sequence-1")
    _add_values(sequence, name=timeline.title, duration=timeline.frame_count)
    _add_rate(sequence, timeline.timebase)
    _add_timecode(sequence, timeline.timebase)
    media = SubElement(sequence, "media")

    video = SubElement(media, "video")
    _add_picture_format(SubElement(video, "format"), timeline.timebase, *timeline.size)
    tracks = {"video": [SubElement(video, "track")]}

    sounds = [source.sound for source in timeline.sources if source.sound]
    if sounds:
        audio = SubElement(media, "audio")
        _add_sound_format(SubElement(audio, "format"), SEQUENCE_SAMPLE_RATE)
        most_channels = max(len(sound.played_channels) for sound in sounds)
        tracks["audio"] = [SubElement(audio, "track") for _ in range(most_channels)]

    file_ids: dict[SourceFile, str] = {}
    for place in timeline.places():
        items = _next_items(place.shot.source, tracks)
        for item in items:
            track = tracks[item.media_type][item.track_number - 1]
            clip = _add_clip(track, item, place)
            _add_file(clip, place.shot.source, file_ids)
            if item is items[0]:
                _add_marker(clip, place.shot)
            if item.media_type == "audio":
                _add_values(SubElement(clip, "sourcetrack"), mediatype="audio", trackindex=item.source_channel)
            if len(items) > 1:
                _add_links(clip, items)
    return xml_text.document(root)


def _next_items(source: SourceFile, tracks: dict[str, list[Element]]) -> list[_Item]:
    """The items that a shot of this source adds to the ends of the tracks. A track holds one channel."""
    items = [_Item("video", 1, len(tracks["video"][0]) + 1)] if source.has_picture else []
    if source.sound:
        for index, channel in enumerate(source.sound.played_channels):
            items.append(_Item("audio", index + 1, len(tracks["audio"][index]) + 1, channel))
    return items


def _add_clip(track: Element, item: _Item, place: Place) -> Element:
    """`start` and `end` count the sequence's frames. `duration`, `in` and `out` count the source's."""
    shot = place.shot
    clip = SubElement(track, "clipitem", id=item.id)
    _add_values(clip, name=shot.source.name, enabled="TRUE", duration=shot.source.frame_count)
    _add_rate(clip, shot.source.timebase)
    _add_values(clip, start=place.first_frame, end=place.end_frame)
    _add_values(clip, **{"in": shot.first_frame, "out": shot.end_frame})
    if shot.source.kind == PHOTO:
        _add_values(clip, stillframe="TRUE")
    return clip


def _add_file(clip: Element, source: SourceFile, file_ids: dict[SourceFile, str]) -> None:
    """Describe a file where it is first used, and only refer to it after that."""
    if source in file_ids:
        SubElement(clip, "file", id=file_ids[source])
        return
    file_ids[source] = f"file-{len(file_ids) + 1}"
    file = SubElement(clip, "file", id=file_ids[source])
    _add_values(file, name=source.name, pathurl=source.url)
    _add_rate(file, source.timebase)
    _add_values(file, duration=source.frame_count)
    _add_timecode(file, source.timebase)
    media = SubElement(file, "media")
    if source.has_picture:
        _add_picture_format(SubElement(media, "video"), source.timebase, source.width, source.height)
    if source.sound:
        audio = SubElement(media, "audio")
        _add_sound_format(audio, source.sound.sample_rate)
        _add_values(audio, channelcount=source.sound.channel_count)


def _add_marker(clip: Element, shot: Shot) -> None:
    """A marker belongs to one shot, whereas a clip's logging fields are shared by all the shots of its file."""
    marker = SubElement(clip, "marker")
    _add_values(marker, name=shot.sentence or shot.source.name, comment=" | ".join(shot.notes()))
    _add_values(marker, **{"in": shot.first_frame, "out": -1})  # -1 marks a point and not a range.


def _add_links(clip: Element, items: Sequence[_Item]) -> None:
    """Each of a shot's items lists them all, itself too, so that they move together."""
    is_stereo = sum(item.media_type == "audio" for item in items) == 2
    for item in items:
        link = SubElement(clip, "link")
        _add_values(link, linkclipref=item.id, mediatype=item.media_type)
        _add_values(link, trackindex=item.track_number, clipindex=item.clip_number)
        if is_stereo and item.media_type == "audio":
            _add_values(link, groupindex=1)  # This makes the two channels a stereo pair.


def _add_picture_format(parent: Element, timebase: Timebase, width: int, height: int) -> None:
    characteristics = SubElement(parent, "samplecharacteristics")
    _add_rate(characteristics, timebase)
    _add_values(characteristics, width=width, height=height, pixelaspectratio="square")


def _add_sound_format(parent: Element, sample_rate: int) -> None:
    _add_values(SubElement(parent, "samplecharacteristics"), depth=SAMPLE_BITS, samplerate=sample_rate)


def _add_timecode(parent: Element, timebase: Timebase) -> None:
    timecode = SubElement(parent, "timecode")
    _add_rate(timecode, timebase)
    _add_values(timecode, string=timebase.timecode(timebase.first_frame), frame=timebase.first_frame)
    _add_values(timecode, displayformat="DF" if timebase.drops_frames else "NDF")


def _add_rate(parent: Element, timebase: Timebase) -> None:
    is_ntsc = timebase.rate != timebase.nominal_fps
    _add_values(SubElement(parent, "rate"), timebase=timebase.nominal_fps, ntsc="TRUE" if is_ntsc else "FALSE")


def _add_values(parent: Element, **values: str | int) -> None:
    for tag, value in values.items():
        SubElement(parent, tag).text = str(value)
