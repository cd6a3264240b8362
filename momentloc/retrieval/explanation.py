"""Why a moment won: the words as the model read them, the score along the video, and the map of candidates."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from momentloc.results import Explanation, Word
from momentloc.scoring.loaded_scorer import LoadedScorer, cleaned, letter_count
from momentloc.scoring.runner import Footage, ScorerRunner

MAP_SIDE = 128  # the most cells along a side of the map
ZOOM_CELLS = 24  # the fewest cells around the best moment, in a map of only its surroundings
CURVE_POINTS = 600
CURVE_MOMENTS = 200  # how many of a model's answers its curve is drawn from
ROUNDING_SECONDS = 1e-6

# An encoder only spells out a word that it cuts into at least this many pieces, of fewer letters than this on average.
SPELT_PIECES = 3
SPELT_PIECE_LETTERS = 2.5


def explain(scorer: LoadedScorer, footage: Footage, sentence: str, zoom: bool) -> Explanation:
    runner = scorer.runner
    words = scorer.words_of(sentence)
    query = runner.scorer.as_query(words)

    # The map is of the window that holds the best moment.
    bests = runner.answer([[window] for window in footage.windows], [words] * len(footage.windows), top=1)
    winner = int(np.argmax([rows[0, 2] for rows in bests]))
    window = footage.windows[winner]
    start, end = bests[winner][0, :2].tolist()
    offset = np.array([window.start_seconds, window.start_seconds, 0])
    with runner.computing():
        spans = runner.scorer.weigh_spans(window.encoded, query) + offset  # [C, 3]
        attention = runner.scorer.word_attention(window.encoded, query)

    finest_seconds = runner.scorer.finest_seconds(window.encoded)
    shown_from = window.start_seconds
    shown_to = window.start_seconds + window.encoded.duration_seconds
    if zoom:
        margin_seconds = max(end - start, ZOOM_CELLS * finest_seconds / 2)
        shown_from = max(shown_from, start - margin_seconds)
        shown_to = min(shown_to, end + margin_seconds)
        spans = spans[(spans[:, 0] >= shown_from - ROUNDING_SECONDS) & (spans[:, 1] <= shown_to + ROUNDING_SECONDS)]
    cell_seconds = max(finest_seconds, (shown_to - shown_from) / MAP_SIDE)

    tokens = _tokens(scorer, sentence, None if attention is None else attention.tolist())
    return {
        "words": _whole_words(sentence, tokens) if zoom else tokens,
        "map": (_best_in_each_cell(spans - offset, cell_seconds) + offset).round(5).tolist(),
        "map_seconds": [shown_from, shown_to],
        "cell_seconds": cell_seconds,
        "best": [start, end],
        "curve": _curve(runner, footage, words).round(3).tolist(),
    }


def unknown_words(scorer: LoadedScorer, sentence: str) -> list[str]:
    words = _whole_words(sentence, _tokens(scorer, sentence, None))
    return [word["token"] for word in words if not word["known"]]


def unread_words(scorer: LoadedScorer, sentence: str) -> list[str]:
    words = _pieces_of_words(sentence, _tokens(scorer, sentence, None))
    return [word for word, pieces in words if _is_unread(word, pieces)]


def _tokens(scorer: LoadedScorer, sentence: str, weights: list[float] | None) -> list[Word]:
    tokens = scorer.embedder.encoder.tokens(cleaned(sentence))
    weighed = zip(tokens, [None] * len(tokens) if weights is None else weights, strict=False)
    return [{"token": token, "known": is_known, "weight": weight} for (token, is_known), weight in weighed]


def _pieces_of_words(sentence: str, tokens: list[Word]) -> Iterator[tuple[str, list[Word]]]:
    """Give each of the sentence's own words its tokens, by counting letters."""
    waiting = deque(token for token in tokens if letter_count(token["token"]))
    for word in cleaned(sentence).split():
        pieces: list[Word] = []
        while waiting and sum(letter_count(piece["token"]) for piece in pieces) < letter_count(word):
            pieces.append(waiting.popleft())
        yield word, pieces


def _whole_words(sentence: str, tokens: list[Word]) -> list[Word]:
    words: list[Word] = []
    for word, pieces in _pieces_of_words(sentence, tokens):
        weights = [piece["weight"] for piece in pieces if piece["weight"] is not None]
        words.append({"token": word, "known": _is_known(word, pieces), "weight": sum(weights) if weights else None})
    return words


def _is_unread(word: str, pieces: list[Word]) -> bool:
    """Whether the encoder stopped before the word."""
    return letter_count(word) > 0 and not pieces


def _is_known(word: str, pieces: list[Word]) -> bool:
    if _is_unread(word, pieces):
        return False
    plain = word.strip(".,;:!?\"'()")
    is_in_small_pieces = len(pieces) >= SPELT_PIECES and len(pieces) > len(plain) / SPELT_PIECE_LETTERS
    is_spelt_out = plain.isascii() and plain.isalpha() and is_in_small_pieces
    return not is_spelt_out and all(piece["known"] for piece in pieces)


def _best_in_each_cell(spans: np.ndarray, cell_seconds: float) -> np.ndarray:
    """Of `[C, 3]` rows of (start, end, score)."""
    ranked = spans[np.argsort(-spans[:, 2])]
    cells = (ranked[:, :2] / cell_seconds).round()
    _, first_in_each_cell = np.unique(cells, axis=0, return_index=True)
    return ranked[first_in_each_cell]


def _curve(runner: ScorerRunner, footage: Footage, words: np.ndarray) -> np.ndarray:
    """The score at even times along the video, scaled to run from 0 to 1."""
    scores = _peak_scores if runner.scorer.has_score_curve else _answer_scores
    values = scores(runner, footage, words)
    return (values - values.min()) / max(np.ptp(values), 1e-9)


def _peak_scores(runner: ScorerRunner, footage: Footage, words: np.ndarray) -> np.ndarray:
    peaks = runner.scorer.score_curve(footage.windows[0].encoded, runner.scorer.as_query(words)).peaks
    lowest = peaks[np.isfinite(peaks)].min()  # stands in where the video is damaged
    parts = np.array_split(np.maximum(peaks, lowest), min(len(peaks), CURVE_POINTS))
    return np.array([part.max() for part in parts])


def _answer_scores(runner: ScorerRunner, footage: Footage, words: np.ndarray) -> np.ndarray:
    """At each point, the score of the best of a model's answers that covers it."""
    [answers] = runner.answer([footage.windows], [words], CURVE_MOMENTS)
    starts, ends, scores = np.hsplit(answers, 3)  # each [answers, 1]
    edges = np.linspace(0, footage.video.duration_seconds, CURVE_POINTS + 1)
    covers = (starts < edges[1:]) & (edges[:-1] < ends)  # [answers, points]
    return np.where(covers, scores, scores.min()).max(0)
