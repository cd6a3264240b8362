"""The names of the clips that `--cut` saves, by which `index` also recognises them and leaves them out."""

import re
from typing import NamedTuple

# The most that the video's name and the sentence may each take up. File systems allow 255 bytes for a whole name.
MAX_PART_BYTES = 80
# The video's name, the two times, and then perhaps a sentence or a number.
_CLIP = re.compile(
    r"(?P<source>.+?)_(?P<start>\d+\.\d\d)-(?P<end>\d+\.\d\d)(_[\w-]+|-\d+)?\.(mp4|m4a|jpg|png)", re.DOTALL
)
_LEADING_NUMBER = re.compile(r"^\d{2,}_")


def stem(source_stem: str, start_seconds: float, end_seconds: float, sentence: str) -> str:
    """A clip's name without its suffix, such as `monday_12.00-19.50_a-van-backs-up`."""
    times = f"{start_seconds:.2f}-{end_seconds:.2f}"
    words = re.sub(r"\W+", "-", sentence)
    parts = [shortened(source_stem), times, shortened(words)]
    return "_".join(part for part in parts if part)


def numbered(clip_stem: str, number: int, count: int) -> str:
    """The name of one of `count` clips, such as `02_monday_12.00-19.50`. Such names sort by their numbers."""
    digits = max(len(str(count)), 2)
    return f"{number:0{digits}d}_{clip_stem}"


class ClipName(NamedTuple):
    # What the `shortened` stem of its video may be. A number in front may be the clip's, or the video's own.
    sources: frozenset[str]
    seconds: float  # how long it should last, at most


def parse(file_name: str) -> ClipName | None:
    """What a clip's name says about it, or None if this is not a clip's name."""
    clip = _CLIP.fullmatch(file_name)
    if not clip:
        return None
    sources = frozenset([clip["source"], _LEADING_NUMBER.sub("", clip["source"])])
    return ClipName(sources, seconds=float(clip["end"]) - float(clip["start"]))


def shortened(text: str) -> str:
    """The text cut to MAX_PART_BYTES at the end of a character, with no hyphen at either end."""
    kept_bytes = text.encode(errors="replace")[:MAX_PART_BYTES]
    return kept_bytes.decode(errors="ignore").strip("-")
