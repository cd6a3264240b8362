"""Every internal name that the tests of format 2 need. When one moves, correct it here."""

from momentloc import server
from momentloc.cli import main
from momentloc.tracks import picture_index, picture_index_parts


def command_line():
    """The click group."""
    return main


def viewer_app(library):
    """The Flask app that `serve` runs."""
    return server.create_app(library.locator, library)


def treat_small_libraries_as_large(monkeypatch):
    """A library of a few videos then gets a search index, and its searches use it."""
    monkeypatch.setattr(picture_index_parts, "SMALL_ROWS", 20)
    monkeypatch.setattr(picture_index_parts, "WAITING_ROWS", 20)
    monkeypatch.setattr(picture_index, "EXACT_ROWS", 20)
