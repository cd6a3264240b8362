"""Files that the user names as outputs: never an input, and written through links and pipes."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError, first_line, require

NOT_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|[\d\s.,:/%eE+-]*\d[\d\s.,:/%+-]*$")


def check(path: Path, inputs: Iterable[Path]) -> None:
    """Call this before the work, so that a bad name costs none."""
    require(not os.path.isdir(path), f"{path} is a folder. Name a file to write.")
    if os.path.isfile(path):
        for source in inputs:
            with suppress(OSError):
                require(not path.samefile(source), refusal(path))


def refusal(path: Path) -> str:
    return f"{path} is an input, and would be lost. Name another file to write."


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a scratch file whose bytes reach `path` once the block has finished."""
    check(path, [])
    if not _must_be_written_in_place(path):
        with files.atomic(target := Path(os.path.realpath(path))) as scratch:
            yield scratch
            with suppress(OSError):
                shutil.copymode(target, scratch)
        return
    try:
        with tempfile.NamedTemporaryFile() as finished:
            yield Path(finished.name)
            # Standard output may be a file that the shell opened, with other output in it.
            with path.open("ab" if _is_descriptor(path) else "wb") as sink:
                shutil.copyfileobj(finished, sink)
    except OSError as error:
        raise MomentlocError(f"Cannot write {path}: {first_line(error)}. Name another file.") from error


def write_text(path: Path, text: str) -> None:
    with writing(path) as scratch:
        scratch.write_bytes(text.encode(errors="replace"))


def _is_descriptor(path: Path) -> bool:
    return os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def _must_be_written_in_place(path: Path) -> bool:
    """A rename would replace a pipe or a device, and part a file from its other names."""
    return os.path.exists(path) and (_is_descriptor(path) or not path.is_file() or path.stat().st_nlink > 1)


def as_text(cell: str) -> str:
    """A spreadsheet would run a formula, and turn a name such as 007 or 1-2 into a number or a date."""
    return f"'{cell}" if NOT_TEXT.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and NOT_TEXT.match(cell[1:]) else cell
