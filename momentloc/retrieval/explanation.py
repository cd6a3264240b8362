"""Why a moment won: the words as the model read them, the score along the video, and the map of candidates."""

import numpy as np

from momentloc.models.zero_shot import ZeroShot
from momentloc.results import Explanation, Word
from momentloc.scoring.loaded_scorer import Footage, LoadedScorer, cleaned, letters

MAP_SIDE = 128
ZOOM_CELLS = 24  # at least, of a map of only the best moment's surroundings
CURVE_POINTS = 600
CURVE_MOMENTS = 200
UNFAMILIAR_PIECES, UNFAMILIAR_PIECE_LETTERS = 3, 2.5


def explain(asker: LoadedScorer, footage: Footage, sentence: str, zoom: bool) -> Explanation:
    runner, vectors, windows = asker.runner, asker.embed(sentence), footage.windows
    bests = runner.answer([[window] for window in windows], [vectors] * len(windows), 1)
    offset, encoded = windows[winner := int(np.argmax([rows[0, 2] for rows in bests]))]
    query, (start, end) = runner.scorer.as_query(vectors), bests[winner][0, :2].tolist()
    with runner.computing():
        spans = runner.scorer.weigh_spans(encoded, query) + np.array([offset, offset, 0])
        attention = runner.scorer.word_attention(encoded, query)
    finest, shown = runner.scorer.finest_seconds(encoded), [offset, offset + encoded.duration_seconds]
    if zoom:
        margin = max(end - start, ZOOM_CELLS * finest / 2)
        shown = [max(shown[0], start - margin), min(shown[1], end + margin)]
        spans = spans[(spans[:, 0] >= shown[0] - 1e-6) & (spans[:, 1] <= shown[1] + 1e-6)]
    cell, tokens = max(finest, (shown[1] - shown[0]) / MAP_SIDE), asker.embedder.encoder.tokens(cleaned(sentence))
    weights = [None] * len(tokens) if attention is None else attention.tolist()
    pieces: list[Word] = [{"token": t, "known": k, "weight": w} for (t, k), w in zip(tokens, weights, strict=False)]
    return {
        "words": whole_words(sentence, pieces) if zoom else pieces,
        "map": _best_in_each_cell(spans - np.array([offset, offset, 0]), cell, offset).round(5).tolist(),
        "map_seconds": shown,
        "cell_seconds": cell,
        "best": [start, end],
        "curve": _curve(asker, footage, vectors).round(3).tolist(),
    }


def whole_words(sentence: str, pieces: list[Word]) -> list[Word]:
    """A word is unknown if a piece of it is, or if the encoder never reached it or could only spell it out."""
    waiting, words = [piece for piece in pieces if letters(piece["token"])], list[Word]()
    for word in cleaned(sentence).split():
        own: list[Word] = []
        while waiting and sum(letters(piece["token"]) for piece in own) < letters(word):
            own.append(waiting.pop(0))
        plain = word.strip(".,;:!?\"'()")
        spelt = (
            plain.isascii()
            and plain.isalpha()
            and UNFAMILIAR_PIECES <= len(own) > len(plain) / UNFAMILIAR_PIECE_LETTERS
        )
        known = not spelt and all(piece["known"] for piece in own) and bool(own or not letters(word))
        weights = [piece["weight"] for piece in own if piece["weight"] is not None]
        words.append({"token": word, "known": known, "weight": sum(weights) if weights else None})
    return words


def _curve(asker: LoadedScorer, footage: Footage, vectors: np.ndarray) -> np.ndarray:
    """From 0 to 1, at even times. For a model, the score of the best of its answers that covers each."""
    scorer, duration = asker.runner.scorer, footage.video.duration_seconds
    if isinstance(scorer, ZeroShot):
        peaks = scorer.curve(footage.windows[0].encoded, scorer.as_query(vectors)).peaks
        parts = np.array_split(np.maximum(peaks, peaks[np.isfinite(peaks)].min()), min(len(peaks), CURVE_POINTS))
        values = np.array([part.max() for part in parts])
    else:
        [rows], edges = (
            asker.runner.answer([footage.windows], [vectors], CURVE_MOMENTS),
            np.linspace(0, duration, CURVE_POINTS + 1),
        )
        covers = (rows[:, :1] < edges[1:]) & (edges[:-1] < rows[:, 1:2])
        values = np.where(covers, rows[:, 2:], rows[:, 2].min()).max(0)
    return (values - values.min()) / max(np.ptp(values), 1e-9)


def _best_in_each_cell(spans: np.ndarray, cell_seconds: float, offset: float) -> np.ndarray:
    ranked = spans[np.argsort(-spans[:, 2])]
    kept = ranked[np.unique((ranked[:, :2] / cell_seconds).round(), axis=0, return_index=True)[1]]
    return kept + np.array([offset, offset, 0])
