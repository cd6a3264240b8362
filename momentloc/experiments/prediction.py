"""`predict`: answer queries that have no answers."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from momentloc.batches import batches
from momentloc.datasets import Query, custom
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import require
from momentloc.exports import protection
from momentloc.metrics import predictions
from momentloc.progress import Progress, abridged, counted
from momentloc.scoring.examples import Vocabulary, stored_video
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store

BATCH = 256


def predict(asker: LoadedScorer, store: Store, source: Path, out: Path) -> None:
    protection.check_text_output(out, [source])
    protection.check_outputs([out], store, asker.run)
    queries = list(custom.read_questions(source))
    ids, words, answers = _ids(queries, store), Vocabulary.of(asker.embedder, store), []
    with Progress("Answering queries", len(queries)) as progress:
        for batch in batches(range(len(queries)), lambda _: 1, BATCH):
            videos = list(dict.fromkeys(ids[n] for n in batch))
            stored = [stored_video(store, store.videos[video]) for video in videos]
            encoded = dict(zip(videos, asker.runner.encode(stored), strict=True))
            words.prepare(queries[n].sentence for n in batch)
            vectors = [words.words(queries[n].sentence) for n in batch]
            answers += asker.runner.answer([encoded[ids[n]] for n in batch], vectors, store.dataset.convention.depth)
            progress.advance(len(batch))
    predictions.write(out, queries, answers, [store.videos[video].rows.duration for video in ids])


def _ids(queries: Sequence[Query], store: Store) -> list[str]:
    """An official evaluator wants every query answered, so a missing video is an error."""

    def key(name: str) -> str:
        name = name if store.dataset.named_by_path else PurePosixPath(name).name
        return without_video_suffix(store.dataset.video_key(name)).casefold()

    loosely = {key(video): video for video in store.videos}
    ids = [query.video if query.video in store.videos else loosely.get(key(query.video), "") for query in queries]
    missing = list(dict.fromkeys(query.video for query, video in zip(queries, ids, strict=True) if not video))
    require(
        not missing, f"{store.path} lacks {counted(len(missing), 'video')}: {abridged(missing, 3)}. Add them first."
    )
    return ids
