"""Save moments as clips, tables, subtitles and timelines."""

from collections.abc import Sequence
from pathlib import Path

from momentloc.api.arguments import AnyPath
from momentloc.errors import explained, require
from momentloc.exports import moment_files
from momentloc.moments import Moment


@explained()
def cut(
    moments: Sequence[Moment],
    folder: AnyPath,
    *,
    sentence: str | Sequence[str] = "",
    pad_seconds: float = 0,
    numbered: bool = False,
) -> list[Path]:
    """Save each moment as a file, and return the files. No file is replaced.

    A video gives an MP4 file, a recording an M4A file, and a photo an upright JPEG or PNG.

    Args:
        moments: Each needs its `path`, as the hits of a search have.
        folder: Where to save them. Each is named after its video, its times and its sentence.
        sentence: One for all the moments, or one for each.
        pad_seconds: How much to add at each end.
        numbered: Whether to begin the names with `01_`, `02_` and so on, so that they sort in the moments' order.
    """
    padded = [moment_files.padded(moment, pad_seconds) for moment in moments]
    return moment_files.cut(padded, Path(folder), _one_for_each(sentence, moments), numbered)


@explained()
def export(moments: Sequence[Moment], file: AnyPath, *, sentence: str | Sequence[str] = "") -> list[Path]:
    """Write moments to a file, and return the files that were written. An EDL needs one for each frame rate.

    Args:
        moments: In the order that they are to have.
        file: Its extension chooses the format: .csv, .json, .srt, .edl, .xml, .fcpxml or .otio.
        sentence: One for all the moments, or one for each.
    """
    return moment_files.write(moments, Path(file), _one_for_each(sentence, moments))


def _one_for_each(sentence: str | Sequence[str], moments: Sequence[Moment]) -> list[str]:
    sentences = [sentence] * len(moments) if isinstance(sentence, str) else list(sentence)
    require(len(sentences) == len(moments), "Give one sentence, or one for each moment.")
    return sentences
