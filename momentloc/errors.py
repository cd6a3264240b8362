"""The one exception that a caller is expected to handle."""


class MomentlocError(Exception):
    """A mistake in the input or the set-up. The message names the cause and the cure."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise MomentlocError(message)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to sit inside one of our messages."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]
