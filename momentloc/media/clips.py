"""Saves a moment of any kind of file: as a clip of video, a clip of sound, or an upright picture."""

from pathlib import Path

from momentloc.kinds import PHOTO, RECORDING
from momentloc.media import photos, recordings, transcoder


def suffix_for(source: Path, kind: str) -> str:
    """A PNG stays one, since it is often a screenshot or a drawing, which JPEG would smear."""
    if kind == PHOTO:
        return ".png" if source.suffix.lower() == ".png" else ".jpg"
    return ".m4a" if kind == RECORDING else ".mp4"


def write(source: Path, kind: str, target: Path, start_seconds: float, end_seconds: float) -> None:
    if kind == PHOTO:
        photos.save(source, target)
    elif kind == RECORDING:
        recordings.cut(source, target, start_seconds, end_seconds)
    else:
        transcoder.transcode(source, target, start_seconds, end_seconds)
