"""The work of `predict`: a scorer answers a file of unlabelled queries about the videos of a store."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from momentloc.datasets import Query, custom
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import require
from momentloc.exports import protection
from momentloc.metrics import predictions
from momentloc.progress import Progress, abridged, counted
from momentloc.scoring.examples import Vocabulary, stored_video
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store

BATCH_QUERIES = 256  # Only the videos of this many queries are encoded and in memory at once.


def predict(scorer: LoadedScorer, store: Store, source: Path, out: Path) -> None:
    """Answer the queries in the file `source`, and write the predictions to `out`."""
    protection.check_text_output(out, [source])
    protection.check_outputs([out], store, scorer.run)
    queries = list(custom.read_questions(source))
    videos = _stored_ids(queries, store)
    vocabulary = Vocabulary.of(scorer.embedder, store)
    answers = []
    with Progress("Answering queries", len(queries)) as progress:
        for first in range(0, len(queries), BATCH_QUERIES):
            batch = slice(first, first + BATCH_QUERIES)
            sentences = [query.sentence for query in queries[batch]]
            answers += _answer(scorer, store, vocabulary, videos[batch], sentences)
            progress.advance(len(sentences))
    durations = [store.videos[video].rows.duration for video in videos]
    predictions.write(out, queries, answers, durations)


def _answer(
    scorer: LoadedScorer, store: Store, vocabulary: Vocabulary, videos: Sequence[str], sentences: Sequence[str]
) -> list[np.ndarray]:
    """Answer each sentence in its video. A video that comes up several times is encoded once."""
    distinct = list(dict.fromkeys(videos))
    stored = [stored_video(store, store.videos[video]) for video in distinct]
    encoded = dict(zip(distinct, scorer.runner.encode(stored), strict=True))
    vocabulary.prepare(sentences)
    words = [vocabulary.words(sentence) for sentence in sentences]
    return scorer.runner.answer([encoded[video] for video in videos], words, store.dataset.convention.depth)


def _stored_ids(queries: Sequence[Query], store: Store) -> list[str]:
    """Return the store's id for each query's video. A missing one is an error: evaluators want every answer."""

    def loose_key(name: str) -> str:
        if not store.dataset.named_by_path:
            name = PurePosixPath(name).name
        return without_video_suffix(store.dataset.video_key(name)).casefold()

    by_loose_key = {loose_key(video): video for video in store.videos}
    ids = []
    missing = []
    for query in queries:
        video = query.video if query.video in store.videos else by_loose_key.get(loose_key(query.video))
        if video:
            ids.append(video)
        else:
            missing.append(query.video)
    missing = list(dict.fromkeys(missing))
    require(
        not missing, f"{store.path} lacks {counted(len(missing), 'video')}: {abridged(missing, 3)}. Add them first."
    )
    return ids
