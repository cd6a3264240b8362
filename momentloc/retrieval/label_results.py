"""How a scorer answers each of a store's labels."""

import numpy as np

from momentloc import moments
from momentloc.results import QueryResult
from momentloc.runs import leaks
from momentloc.scoring.examples import Examples, Labelled
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store


def answer(scorer: LoadedScorer, store: Store, split: str | None, words: dict[str, np.ndarray]) -> list[QueryResult]:
    """Worst first. `words` caches the vectors of sentences that the store lacks, and is added to."""
    labelled = Labelled.for_scorer(store, scorer.run)
    labelled.fresh = words
    examples = labelled.split(split) if split else _default_examples(labelled)
    seen_videos = leaks.seen_videos(scorer.run, store, examples.videos) if scorer.run else set()
    results: list[QueryResult] = []
    for query, rows in zip(examples.queries, scorer.runner.answer_examples(examples, top=1), strict=True):
        best_span = rows[0, :2]
        results.append(
            {
                "video": query.video,
                "sentence": query.sentence,
                "truth": [list(span) for span in query.moments],
                "prediction": best_span.tolist(),
                "iou": float(moments.best_iou(best_span, np.array(query.moments))),
                "split": split or query.split,
                "seen_in_training": None if seen_videos is None else query.video in seen_videos,
            }
        )
    return sorted(results, key=lambda result: result["iou"])


def _default_examples(labelled: Labelled) -> Examples:
    """The test split, or every label if it has none, as when only one video has been labelled."""
    store = labelled.store
    split = store.dataset.default_split(store.annotated)
    keys = [key for key, query in store.queries.items() if query.split == split]
    return Examples(labelled, keys or list(store.queries))
