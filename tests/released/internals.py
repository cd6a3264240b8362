"""Every internal name that the tests of format 2 need. When one moves, correct it here."""

from functools import cache

from momentloc import files, server
from momentloc.cli import main
from momentloc.encoders import phrase_bank
from momentloc.models.format_2.adapted import BACKGROUND_SHARE, Format2Query
from momentloc.models.format_2.boundaries import Format2Curve, Format2Rules
from momentloc.models.zero_shot import CurveScorer
from momentloc.moments import unit
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.tracks import picture_index, picture_index_parts, picture_search
from momentloc.tracks.speech_evidence import Passage


def command_line():
    """The click group."""
    return main


def viewer_app(library):
    """The app that `serve` runs."""
    return server.create_app(library.locator, library)


def treat_small_libraries_as_large(monkeypatch):
    """A library of a few videos then gets a search index, and its searches use it."""
    monkeypatch.setattr(picture_index_parts, "SMALL_ROWS", 20)
    monkeypatch.setattr(picture_index_parts, "WAITING_ROWS", 20)
    monkeypatch.setattr(picture_index, "EXACT_ROWS", 20)


def score_as_released(monkeypatch):
    """Zero-shot's rules and both confidences have been corrected since. With that release's own, its answers hold.

    An adapted run of format 2 still uses those rules. That release gave its tiny models no confidence.
    """

    def released_zero_shot(loaded):
        sentences = files.read_text(phrase_bank.FOLDER / "sentences.txt").splitlines()
        vectors, rows = loaded.embedder.text_tower.embed(sentences)
        background = unit(vectors[[own[-1] for own in rows]]).mean(0)
        return ReleasedZeroShot(background)

    monkeypatch.setattr(LoadedScorer, "_zero_shot", property(cache(released_zero_shot)))
    monkeypatch.setattr(LoadedScorer, "has_confidence", False)
    monkeypatch.setattr(picture_search, "ZeroShot", ReleasedZeroShot)
    monkeypatch.setattr(Passage, "odds", property(released_speech_odds))


def released_speech_odds(passage):
    odds = -11.7 + 33.1 * passage.cosine + 11.2 * passage.words_share
    return 6 + max(odds, 0) + passage.cosine if passage.is_exact else odds


class ReleasedZeroShot(CurveScorer):
    def __init__(self, background):
        self.background = 0 if background is None else background

    def as_query(self, vectors):
        return Format2Query(unit(vectors[-1]) - BACKGROUND_SHARE * self.background, Format2Rules())

    def score_curve(self, video, query):
        return Format2Curve(video, query.vector, query.rules)
