"""Searching text on screen, in a store whose lines are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, write_video

import momentloc
from momentloc.media.lines import Line
from momentloc.media.spelling import errors_in, spell
from momentloc.moments import TimedRows
from momentloc.store.reader import Store
from momentloc.store.records import TEXT
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import writing
from momentloc.tracks import text_matching

# Start, end, text, and the left and the top of a box that is 20 pixels high.
LINES = {
    "talk": [
        (0, 40, "Harbour TV", 500, 0),
        (0, 10, "Revenue in Q3 2023", 0, 50),
        (10, 20, "Revenue in Q4 2023", 0, 50),
        (20, 25, "Niagara Falls", 0, 50),
        (25, 28, "NIAGARAFALIS", 0, 50),
        (28, 30, "Niagara Falls", 0, 50),
        (30, 40, "Next stop: Owen", 0, 50),
        (30, 40, "Parry Island", 400, 52),
        (32, 40, "Sound, by ferry", 0, 75),
        (44, 70, "Harbour TV", 500, 0),
        (50, 55, "Red alert for the coast", 0, 50),
        (50, 55, "東京都の天気", 0, 200),
        (60, 65, "Niagara Falls", 0, 50),
    ],
    "clip": [(1, 3, "Inside Harbour TV", 0, 0), (3, 5, "São", 0, 0), (3, 5, "Paulo", 45, 1)],
}


@pytest.fixture(scope="module")
def library(tmp_path_factory, scheduler, image_text_model):
    folder = tmp_path_factory.mktemp("shown")
    (folder / "raw").mkdir()
    write_video(folder / "raw/talk.mp4", seconds=70, fps=1)
    write_video(folder / "raw/clip.mp4", seed=1)
    options = "--backbone", f"hf:{image_text_model}", "--scheduler", scheduler, "--precision", "fp32"
    cli("index", folder / "raw", "--out", folder / "store", *options)
    store = Store(folder / "store")
    with writing(store.path, store.dataset.name, store.pictures) as writer:
        for video, rows in LINES.items():
            content = store.videos[video].name.content
            boxes = np.array([(left, top, left + 10 * len(text), top + 20) for *_, text, left, top in rows])
            timed = TimedRows(boxes, np.array([row[:2] for row in rows]), len(rows), 1)
            writer.replace_rows(write_shard(store.path, [Features(content, timed, 1)], TEXT))
            writer.lines(TEXT).replace(content, [Line(*row[:3]) for row in rows])
    return momentloc.open_library(store.path)


@pytest.mark.parametrize(
    "query, spans",
    [
        ("Q3", [(0, 10)]),
        ("2023", [(0, 20)]),
        ("niagara falls", [(20, 30), (60, 65)]),
        ("Miagara Falls", [(20, 30), (60, 65)]),
        ("Owen Sound", [(32, 40)]),
        ('"Owen Sound"', [(32, 40)]),
        ("Sao Paulo", [(3, 5)]),
        ("天気", [(50, 55)]),
        ("Q3 revenue", [(0, 10)]),
        ('a slide with "Q4" and "revenue"', [(10, 20)]),
        ('"Q3 revenue"', []),
        ('"Q3" "Niagara"', []),
        ("Revenue in Q3 2024", []),
        ("Q5", []),
        ("202", []),
        ("Parry Sound", []),
        ("a man in a red shirt", []),
        ('NEAR(" OR * -', []),
        ("?!", []),
    ],
)
def test_a_query_finds_the_spans_in_which_it_is_shown(library, query, spans):
    assert sorted((hit.start, hit.end) for hit in library.find_all(query, track="text")) == spans


def test_a_shown_name_comes_first_with_its_words_and_a_description_gets_no_text(library):
    first = library.search("Owen Sound")[0]
    assert (first.video, first.track, first.line) == ("talk", "text", "Next stop: Owen Sound, by ferry")
    assert {hit.track for hit in library.search("a man in a red shirt", top=50)} == {"pictures"}
    assert library.search("coast", track="text")[0].confidence < library.search('"coast"', track="text")[0].confidence


def test_a_logo_is_one_hit_and_comes_last(library):
    hits = library.search("Harbour TV", track="text")
    assert [(hit.video, hit.start, hit.end, hit.throughout) for hit in hits] == [
        ("clip", 1, 3, False),
        ("talk", 0, 70, True),
    ]
    assert len(library.search("Niagara Falls", track="text", per_video=1)) == 1


def test_a_search_looks_only_at_lines_that_the_index_proposes(library, monkeypatch):
    looked_at = []
    monkeypatch.setattr(text_matching, "in_one_line", lambda phrase, line: looked_at.append(line.text))
    library.search("Revenue", track="text")
    assert looked_at == ["Revenue in Q3 2023", "Revenue in Q4 2023"]


@pytest.mark.parametrize(
    "query, text, errors",
    [
        ("Parry Sound", "PARRYSOUND", 0),
        ("Toronto", "T0RONTO", 1),
        ("Toronto", "CURRENTLYTORONTO", 1),
        ("Q3", "Q3Revenue", 0),
        ("1000", "1,000 km", 0),
        ("Q3", "Q30", None),
        ("budget 2023", "budget 2024", None),
        ("budget 2023", "budget 20231", None),
        ("growth of 35", "growth of 3.5", None),
        ("21", "2-1", None),
        ("art", "party", None),
        ("press", "impressive", None),
    ],
)
def test_errors_are_counted_and_no_number_passes_for_another(query, text, errors):
    assert errors_in(spell(query), spell(text)) == errors


@given(st.text("abcdefg", min_size=5, max_size=20), st.integers(0), st.sampled_from(["", "x", "xy"]))
def test_any_one_letter_may_be_wrong_lost_or_added(word, place, letters):
    place %= len(word)
    middle = letters.replace("y", word[place])
    assert errors_in(spell(word), spell(f"zzz {word[:place]}{middle}{word[place + 1 :]} zzz")) in (0, 1)
