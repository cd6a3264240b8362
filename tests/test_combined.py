"""Conditions that must hold at one time, on pictures and lines whose places are known."""

from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_rows import EVENTS, extract_known_rows
from serving import client_of
from support import cli, cli_json, refusal

import momentloc
from momentloc import Moment
from momentloc.results import LIKELY
from momentloc.retrieval import combined, conditions
from momentloc.retrieval.picture_check import Steps, parts_that_hold
from momentloc.store.reader import Store
from momentloc.tracks import quotes
from momentloc.tracks.base import TrackSearch
from momentloc.tracks.registry import TRACKS

# In "first", red is seen from 100 s and from 400 s, and green from 700 s. In "second", red is seen from 200 s.
LINES = {
    "speech": [
        ("first", 101, 104, "the budget is late"),
        ("first", 250, 253, "the budget again"),
        ("first", 401, 404, "welcome Randy Lennox"),
        ("first", 701, 704, "one more budget"),
        ("first", 800, 803, "thanks Randy Lennox"),
        ("second", 201, 204, "a budget for the year"),
        ("second", 500, 503, "blue suits Ada Byron"),
    ],
    "text": [("first", 60, 300, "Q3 results"), ("first", 690, 720, "Q4 results"), ("second", 205, 230, "Q4 plan")],
}


class ScriptedLines(TrackSearch):
    name: ClassVar[str]

    @classmethod
    def search(cls, store, scorer):
        return cls()

    def candidates(self, request):
        videos = {entry.name.id for entry in request.videos.entries}
        return [line for line in LINES[self.name] if line[0] in videos and request.sentence.strip('"') in line[3]]

    def score(self, request, candidates):
        hits = [Moment(*line[:3], 1, confidence=0.99, track=self.name, line=line[3]) for line in candidates]
        return hits[: request.top]


@pytest.fixture
def library(image_text_model, monkeypatch):
    monkeypatch.setitem(EVENTS, "second", [("red", 200, 0.15), ("green", 200, 0.15)])
    store = extract_known_rows(image_text_model, monkeypatch)
    for name in LINES:
        monkeypatch.setitem(TRACKS, name, type(name, (ScriptedLines,), {"name": name}))
    monkeypatch.setattr(Store, "has_rows", lambda store, track: True)
    return momentloc.open_library(store)


def places(hits):
    assert all(hit.confidence >= LIKELY for hit in hits)
    return sorted((hit.video, hit.start, hit.end) for hit in hits)


def test_every_condition_holds_in_each_hit(library):
    assert places(library.search("red", said="budget")) == [("first", 101, 104), ("second", 201, 204)]
    assert places(library.search("red", said="budget", shown="Q3")) == [("first", 101, 104)]
    assert places(library.search("red", said="budget", without="green")) == [("first", 101, 104)]
    assert places(library.search(said="budget", without=["red", "green"])) == [("first", 250, 253)]
    assert places(library.search(said=["budget", "late"])) == [("first", 101, 104)]
    # The second of these is said just before the slide appears.
    assert places(library.find_all(said="budget", shown="Q4")) == [("first", 701, 704), ("second", 201, 204)]
    assert library.search("red", said="Randy", shown="Q4") == []
    assert len(library.search(said="budget", per_video=1)) == 2
    assert places(library.search(said="budget", where=momentloc.Filter(video="second"))) == [("second", 201, 204)]

    nearest = library.search("green", said="Randy")
    assert len(nearest) == 2 and max(hit.confidence for hit in nearest) < LIKELY
    assert library.find_all("green", said="Randy") == []


def test_text_on_screen_is_cut_to_the_part_in_which_the_pictures_fit(library):
    [hit] = library.search("red", shown="Q3")
    assert (hit.line, hit.start, hit.end) == ("Q3 results", pytest.approx(100, abs=1.5), pytest.approx(106, abs=1.5))
    before, after = places(library.search(shown="Q3", without="red"))
    assert before == ("first", 60, pytest.approx(100, abs=1.5)) and after == ("first", pytest.approx(106, abs=1.5), 300)

    assert "second" in {hit.video for hit in library.find_all("red")}
    for hits in library.find_all("red", without="green"), library.search("red", 10, without="green"):
        assert sorted(hit.video for hit in hits) == ["first", "first", "spare", "taught"]


def test_hits_are_looked_for_behind_those_that_are_left_out(library, monkeypatch):
    monkeypatch.setattr(combined, "DEEPER", 2)
    monkeypatch.setitem(LINES, "speech", [("first", start, start + 1, "red") for start in (101, 103, 401, 403, 500)])
    assert places(library.search("red", 1, track="speech", without="red")) == [("first", 500, 501)]


def test_a_quotation_mark_in_a_condition_is_no_syntax():
    asked = conditions.of_search("", 'budget "next year"', '27" monitor', (), ["pictures", "speech", "text"], None)
    assert [words.query for words in asked.words] == ['"next year"', "budget", '27" monitor']
    assert quotes.phrases(quotes.quoted('27" monitor')) == ["27  monitor"]


def test_a_quoted_phrase_and_the_words_around_it_hold_together(library):
    assert places(library.search('red "Randy Lennox"')) == [("first", 401, 404)]
    assert places(library.search('blue "Ada Byron"')) == [("second", 500, 503)]  # both are said
    assert places(library.search('green "Q4 results"'))[0][0] == "first"
    nearest = library.search('red "Nobody Known"')
    assert nearest == library.search("red", track="pictures") and nearest[0].confidence < LIKELY
    assert library.find_all('red "Nobody Known"') == []
    assert library.find_all('red "Randy Lennox"', track="speech") == []
    assert places(library.search('"budget" "Q4 results"')) == [("first", 701, 704)]


def test_a_slide_that_both_tracks_find_is_listed_once(library, monkeypatch):
    monkeypatch.setitem(LINES, "text", [("first", 100, 106, "red alert")])
    for hits in library.search("red", 10), library.find_all("red"):
        assert [hit.track for hit in hits if hit.video == "first" and hit.start < 106 and hit.end > 100] == ["text"]


def test_too_common_a_word_is_also_looked_for_where_the_pictures_fit(library, monkeypatch, caplog):
    monkeypatch.setattr(combined, "MOST_PLACES", 2)
    monkeypatch.setattr(combined, "LIKELIEST_VIDEOS", 1)
    monkeypatch.setitem(LINES, "speech", [("spare", 1, 2, "so"), ("spare", 5, 6, "so"), ("first", 101, 102, "so")])
    assert places(library.search("red", said="so")) == [("first", 101, 102)]
    assert "not all were tried" in caplog.text


def test_the_command_and_the_route_take_the_conditions(library, monkeypatch):
    from momentloc.server import create_app

    found = cli_json("search", "red", "--said", "budget", "--shown", "results", "--not", "green")
    assert [(hit["start"], hit["line"]) for hit in found["moments"]] == [(101, "the budget is late")] and found["match"]
    client = client_of(create_app(library.locator, library))
    answer = client.get("/api/search?sentence=red&said=budget&shown=results&without=green").json()
    assert [hit["start"] for hit in answer["moments"]] == [101]
    assert client.get("/api/search?said=budget&said=late").json()["count"] == 1
    assert "only leaves moments out" in client.get("/api/search?without=red").json()["error"]

    cli("search", "green", "--said", "Randy", "--strict", status=1)
    cli("search", "--not", "red", status=2)
    assert "at most 10" in refusal("search", *["--said", "budget"] * 11)
    monkeypatch.setattr(Store, "has_rows", lambda store, track: False)
    assert "index --text" in refusal("search", "red", "--shown", "Q3")


@pytest.mark.parametrize(
    "sentence",
    [
        "a van",
        '"never again"',
        'Who said "never again"?',
        '"one" and "two"',
        'a 5" nail and a 7" one',
        'where did she say "no"',
        'a sign that says "stop"',
    ],
)
def test_a_sentence_with_one_condition_is_left_whole(sentence):
    assert conditions.of_search(sentence, (), (), (), ["pictures", "speech"], None) is None


def test_quotes_are_no_condition_where_no_lines_are_searched():
    assert conditions.of_search('a van with "stop"', (), (), (), ["pictures"], None) is None
    assert conditions.of_search('a van with "stop"', (), (), (), ["pictures", "text"], "pictures") is None


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0.1, 0.9])), min_size=1, max_size=12))
def test_the_parts_of_a_hit_are_exactly_the_steps_that_hold(steps):
    is_allowed, chances = map(np.array, zip(*steps, strict=True))
    hit = Moment("v", 0, len(steps), 1, track="text")
    parts = parts_that_hold(hit, Steps(np.arange(len(steps) + 1), chances, is_allowed), chances, LIKELY)
    covered = [step for part in parts if part.confidence >= LIKELY for step in range(int(part.start), int(part.end))]
    assert covered == [number for number, step in enumerate(steps) if step == (True, 0.9)]
    assert all(is_allowed[int(part.start) : int(part.end)].all() for part in parts)
