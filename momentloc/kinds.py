"""The three kinds of file that a library holds. The API calls each of them a video."""

from collections import Counter
from collections.abc import Iterable

from momentloc.progress import counted

VIDEO = "video"
RECORDING = "recording"  # sound with no picture
PHOTO = "photo"
KINDS = (VIDEO, RECORDING, PHOTO)

# A photo is treated as a video that stands still for this long, so that it has a span to label and to export.
PHOTO_SECONDS = 5.0

PHOTO_SUFFIXES = frozenset(".heic .heif .jpeg .jpg .png .webp".split())
RECORDING_SUFFIXES = frozenset(".aac .aif .aiff .amr .caf .flac .m4a .m4b .mka .mp3 .oga .ogg .opus .wav .wma".split())


def count_each(kinds: Iterable[str]) -> str:
    """Such as "3 videos and 1 photo"."""
    counts = Counter(kinds)
    return " and ".join(counted(counts[kind], kind) for kind in KINDS if counts[kind])
