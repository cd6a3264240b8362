"""Finds the video or the folder that a user means, from a name typed as a card shows it."""

import re
from collections.abc import Collection

from momentloc.errors import require
from momentloc.progress import abridged

QUOTED_CHARACTERS = 80  # An error message repeats this much of a name.
LISTED_CHOICES = 3  # An error message offers this many of the names that fit.
FILE_EXTENSION = re.compile(r"\.(3gp|[a-z][a-z0-9]{1,3})$")


def videos_called(name: str, videos: Collection[str]) -> list[str]:
    """Return the ids that a name fits. It may lack outer folders, have the file's extension, or be in another case."""
    if name in videos:
        return [name]
    spellings = {name.casefold(), FILE_EXTENSION.sub("", name.casefold())}
    # A card shows the folder after the file's name, and copying it gives both.
    as_copied = "".join(name.casefold().split())

    def fits(video: str) -> bool:
        folder, slash, file_name = video.casefold().rpartition("/")
        as_on_card = "".join(f"{file_name}{folder}{slash}".split())
        return as_copied == as_on_card or any(_ends_with(video, spelling) for spelling in spellings)

    return list(filter(fits, videos))


def one_video(name: str, videos: Collection[str]) -> str:
    """Return the id that a name means. One that fits none is left to the library, which also knows copies' ids."""
    fitting = videos_called(name, videos)
    _require_no_choice("videos", name, fitting)
    return fitting[0] if fitting else name


def one_folder(name: str, videos: Collection[str]) -> str:
    """Return the folder that a name means. It begins some video's id, so it cannot be a place on the server's disk."""
    folders: set[str] = set()
    for video in videos:
        parts = video.split("/")
        folders.update("/".join(parts[:depth]) for depth in range(1, len(parts)))

    wanted = name.rstrip("/")
    if wanted in folders:
        return wanted
    fitting = sorted(folder for folder in folders if _ends_with(folder, wanted.casefold()))
    require(fitting, f"No video is in the folder '{name[:QUOTED_CHARACTERS]}'.")
    _require_no_choice("folders", name, fitting)
    return fitting[0]


def _ends_with(path: str, folded_tail: str) -> bool:
    return f"/{path.casefold()}".endswith(f"/{folded_tail}")


def _require_no_choice(things: str, name: str, fitting: list[str]) -> None:
    choices = abridged(fitting, LISTED_CHOICES)
    require(len(fitting) <= 1, f"Several {things} are called '{name[:QUOTED_CHARACTERS]}'. Choose one: {choices}.")
