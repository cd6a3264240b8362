"""Commands that look after a store."""

from pathlib import Path

import click

import momentloc
from momentloc.cli import options, output
from momentloc.cli.options import PATH, PLACE
from momentloc.progress import abridged, counted


@click.command(cls=options.Command)
@click.argument("store", type=PATH)
def prune(store: Path) -> None:
    """Drop the features of videos whose files are gone. Their labels stay."""
    _say_done("Pruned", momentloc.prune(store))


@click.command(cls=options.Command)
@click.argument("store", type=PATH)
@click.argument("target", required=False, metavar="[FOLDER|VIDEO]")
def forget(store: Path, target: str | None) -> None:
    """Remove footage from a store, with its labels and all that was derived from it.

    No video file is deleted. With no FOLDER or VIDEO, it only erases what is left of earlier deletions.
    """
    forgotten = momentloc.forget(store, target)
    if target is None:
        output.say("Erased what was left of earlier deletions. To remove a folder or a video, name it.")
    else:
        _say_done("Forgot", forgotten)


@click.command(cls=options.Command)
@click.argument("store", type=PATH)
@click.argument("old", type=PLACE)
@click.argument("new", type=PLACE)
def relocate(store: Path, old: Path, new: Path) -> None:
    """Tell a store that the videos in OLD are now in NEW, such as another mount point or a bucket."""
    folders = momentloc.relocate(store, old, new)
    output.say(f"Relocated {counted(len(folders), 'folder')} to {abridged(folders)}")


def _say_done(verb: str, videos: list[str]) -> None:
    output.say(f"{verb} {counted(len(videos), 'video')}{': ' if videos else ''}{abridged(videos)}")


COMMANDS = (prune, forget, relocate)
