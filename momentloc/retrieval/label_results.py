"""How a scorer answers each of a store's labels."""

import numpy as np

from momentloc import moments
from momentloc.results import QueryResult
from momentloc.scoring.examples import Labelled
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store


def answer(scorer: LoadedScorer, store: Store, split: str | None, words: dict[str, np.ndarray]) -> list[QueryResult]:
    """Worst first. `words` caches the vectors of sentences that the store lacks, and is added to."""
    split = split or store.dataset.default_split(store.annotated)
    labelled = Labelled.for_scorer(store, scorer.run)
    labelled.fresh = words
    examples = labelled.split(split)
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
                "split": split,
            }
        )
    return sorted(results, key=lambda result: result["iou"])
