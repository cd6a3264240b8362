"""The one exception that a caller is expected to handle."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class MomentlocError(Exception):
    """A mistake in the input or the set-up. The message names the cause and the cure."""


class BlankFile(MomentlocError):
    """A file of annotations that holds none."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise MomentlocError(message)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to sit inside one of our messages."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]


@contextmanager
def explained() -> Iterator[None]:
    """Around a public function: what the system refuses, such as an overlong name, is the caller's to mend."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        subject = f"Cannot use {str(error.filename)[:120]}" if error.filename else "The system refused"
        raise MomentlocError(f"{subject}: {first_line(error)}.") from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        raise MomentlocError("Out of memory. Use smaller sizes, or a smaller batch.") from error
