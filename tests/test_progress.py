import pytest

from momentloc.progress import counted


@pytest.mark.parametrize(
    ("number", "noun", "words"),
    [(0, "video", "0 videos"), (1, "epoch", "1 epoch"), (1, "query", "1 query"), (2259, "query", "2,259 queries")],
)
def test_a_count_agrees_with_its_noun(number, noun, words):
    assert counted(number, noun) == words
