"""The one exception that a caller is expected to handle, and the helpers that raise it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class MomentlocError(Exception):
    """A mistake in the input or the set-up. The message names the cause and the cure."""


class BlankFile(MomentlocError):
    """An annotation file holds no annotations."""


class NothingToSearch(MomentlocError):
    """A store lacks the folder, the video or the track that a search names. Another store may have it."""


def require(condition: object, message: str) -> None:
    """Raise `MomentlocError` with the message unless the condition is true."""
    if not condition:
        raise MomentlocError(message)


def first_line(error: BaseException) -> str:
    """Shorten another library's error so that it fits inside one of our messages."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]


@contextmanager
def explained() -> Iterator[None]:
    """Turn system errors that the user can mend, such as an overlong name or a full memory, into `MomentlocError`.

    Every public function is wrapped in this.
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        subject = f"Cannot use {str(error.filename)[:120]}" if error.filename else "The system refused"
        raise MomentlocError(f"{subject}: {first_line(error)}.") from error
    except (MemoryError, RuntimeError) as error:
        # torch reports a lack of memory as a RuntimeError.
        if isinstance(error, RuntimeError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        raise MomentlocError("Out of memory. Use smaller sizes, or a smaller batch.") from error
