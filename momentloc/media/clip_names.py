"""The names of the clips that `--cut` saves, by which `index` also knows to leave them out."""

import re
from typing import NamedTuple

MAX_PART_BYTES = 80  # of the video's name and of the sentence; file systems take 255 in all
_CLIP = re.compile(r"(.+?)_(\d+\.\d\d)-(\d+\.\d\d)(_[\w-]+|-\d+)?\.mp4", re.DOTALL)


def stem(source_stem: str, start_seconds: float, end_seconds: float, sentence: str) -> str:
    """Such as `monday_12.00-19.50_a-van-backs-up`."""
    times = f"{start_seconds:.2f}-{end_seconds:.2f}"
    words = re.sub(r"\W+", "-", sentence)
    return "_".join(filter(None, [shortened(source_stem), times, shortened(words)]))


class ClipName(NamedTuple):
    source: str  # the `shortened` stem of the video that it was cut from
    seconds: float  # how long it should last, at most


def parse(file_name: str) -> ClipName | None:
    """None if this is no clip's name."""
    clip = _CLIP.fullmatch(file_name)
    return ClipName(clip[1], float(clip[3]) - float(clip[2])) if clip else None


def shortened(text: str) -> str:
    return text.encode(errors="replace")[:MAX_PART_BYTES].decode(errors="ignore").strip("-")
