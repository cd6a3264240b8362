"""The names of the clips that `--cut` saves, by which `index` also knows to leave them out."""

import re

MAX_PART_BYTES = 80  # of the video's name and of the sentence; file systems take 255 in all
_CLIP = re.compile(r"(.+?)_\d+\.\d\d-\d+\.\d\d(_[\w-]+|-\d+)?\.mp4", re.DOTALL)


def stem(source_stem: str, start_seconds: float, end_seconds: float, sentence: str) -> str:
    """Such as `monday_12.00-19.50_a-van-backs-up`."""
    times = f"{start_seconds:.2f}-{end_seconds:.2f}"
    words = re.sub(r"\W+", "-", sentence)
    return "_".join(filter(None, [shortened(source_stem), times, shortened(words)]))


def source_of(file_name: str) -> str | None:
    """The `shortened` stem of the video that a clip was cut from, or None if this is no clip's name."""
    clip = _CLIP.fullmatch(file_name)
    return clip[1] if clip else None


def shortened(text: str) -> str:
    return text.encode(errors="replace")[:MAX_PART_BYTES].decode(errors="ignore").strip("-")
