"""Every internal name that the tests of format 2 need. When one moves, correct it here."""

from momentloc import viewer
from momentloc.cli import main
from momentloc.library import retrieval
from momentloc.pipeline import neighbours


def command_line():
    """The click group."""
    return main


def viewer_app(library):
    """The Flask app that `serve` runs."""
    return viewer.create_app(library.locator, library)


def treat_small_libraries_as_large(monkeypatch):
    """A library of a few videos then gets a search index, and its searches use it."""
    monkeypatch.setattr(neighbours, "SMALL_ROWS", 20)
    monkeypatch.setattr(neighbours, "WAITING_ROWS", 20)
    monkeypatch.setattr(retrieval, "EXACT_ROWS", 20)
