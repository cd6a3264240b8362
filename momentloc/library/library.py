"""Sentences about a whole store."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from momentloc import files, moments
from momentloc.batching import batches
from momentloc.errors import explained, require
from momentloc.library.asker import Asker, Footage, best_moments, check_top
from momentloc.library.filters import Filter
from momentloc.library.locator import AnyPath, EncodedVideo, Locator
from momentloc.library.retrieval import Retriever
from momentloc.models.zero_shot import Curve, ZeroShot
from momentloc.moments import Moment
from momentloc.results import QueryResult
from momentloc.scoring.answerer import Answerer
from momentloc.scoring.examples import Labelled, stored_video
from momentloc.store.reader import Entry, Store

BLOCK_ROWS = 100_000
RUN_SHORTLIST = 50  # videos of a large library that a run scores, at least
CACHE_BYTES = 2 << 30
PLAYABLE_VERSION = 2  # raise it when converted copies come to differ


class Library:
    """A store's videos as a scorer sees them. Get one from `momentloc.open_library` or `Locator.open_store`.

    It takes in what `index` adds or removes while it is open.
    """

    def __init__(self, asker: Asker, store: Store) -> None:
        self._asker, self._retriever = asker, Retriever(store)
        self._encoded: dict[str, Footage] = {}
        self._encoded_bytes = 0

    @property
    def locator(self) -> Locator:
        """The same scorer, for videos outside the store."""
        return Locator(self._asker)

    @property
    def durations(self) -> dict[str, float]:
        """Seconds, by video id."""
        return {video: entry.rows.duration for video, entry in self._store().videos.items()}

    def video(self, video: str) -> EncodedVideo:
        store = self._store()
        require(video in store.videos, f"The store has no video '{video[:80]}'.")
        return EncodedVideo(self._asker, self._encode(store, [store.videos[video]])[0], store.files)

    def search(
        self,
        sentence: str,
        top: int = 5,
        *,
        per_video: int | None = None,
        where: Filter | None = None,
        exact: bool = False,
    ) -> list[Moment]:
        """The best moments of all the videos, best first. See `Locator.scores_compare_across_videos`.

        With `exact`, a large library is scanned whole, without its index.
        """
        asker, store = self._asker, self._store()
        probe = None if exact else lambda: asker.picture_query(sentence)
        found = self._search(asker.answerer, asker.embed(sentence), probe, top, per_video, where or Filter())
        return [
            self._asker.with_confidence(hit, stored_video(store, store.videos[hit.video]), sentence) for hit in found
        ]

    @explained()
    def search_image(
        self, image: AnyPath, top: int = 5, *, per_video: int | None = None, where: Filter | None = None
    ) -> list[Moment]:
        """The moments that look most like a picture file. They have no confidence."""
        require(not self._asker.run, "A run reads only sentences. Search by picture with --zero-shot.")
        query, scorer = self._asker.files.picture(Path(image)), ZeroShot(None)
        self._store()
        return self._search(Answerer(scorer), query, lambda: scorer.as_query(query), top, per_video, where or Filter())

    def playable_file(self, video: str) -> Path | None:
        """A file of this video that browsers play, converted once if need be; None if there is no file."""
        from momentloc.extractors.video import writing

        store = self._store()
        source = store.file(store.videos[video].name) if video in store.videos else None
        if source is None or not source.is_file():
            return None
        if writing.plays_in_browsers(source):
            return source
        key = files.fingerprint([PLAYABLE_VERSION, str(source), files.stamp(source)])
        if not (copy := files.cache_folder() / "playable" / f"{key}.mp4").exists():
            writing.transcode(source, copy)
        return copy.absolute()

    def results(self, split: str | None = None) -> list[QueryResult]:
        """Each query of a split (test unless named), worst first: `video`, `sentence`, `truth`, `prediction`, `iou`."""
        examples = Labelled.for_scorer(self._store(), self._asker.run).split(split)
        results: list[QueryResult] = [
            {
                "video": query.video,
                "sentence": query.sentence,
                "truth": [list(span) for span in query.moments],
                "prediction": rows[0, :2].tolist(),
                "iou": float(moments.best_iou(rows[0, :2], np.array(query.moments))),
            }
            for query, rows in zip(examples.queries, self._asker.answerer.answer_examples(examples, 1), strict=True)
        ]
        return sorted(results, key=lambda result: result["iou"])

    def _store(self) -> Store:
        if (store := self._retriever.store).has_changed():
            self._retriever, self._encoded, self._encoded_bytes = Retriever(Store(store.path)), {}, 0
        return self._retriever.store

    def _search(
        self,
        answerer: Answerer,
        query: np.ndarray,
        probe: Callable[[], np.ndarray] | None,
        top: int,
        per_video: int | None,
        where: Filter,
    ) -> list[Moment]:
        """`probe` gives the vector to look up in the index."""
        check_top(top)
        check_top(per_video := top if per_video is None else per_video, "per_video")
        retriever, scorer = self._retriever, answerer.scorer
        entries, keep = retriever.entries(where), CACHE_BYTES
        if probe and retriever.uses_index(where):
            count = top if isinstance(scorer, ZeroShot) else max(top, RUN_SHORTLIST)
            entries, keep = retriever.unindexed(where) + retriever.shortlist(where, probe(), count), CACHE_BYTES // 8
        found: list[Moment] = []
        for block in batches(entries, lambda entry: entry.rows.row_count, BLOCK_ROWS):
            videos = self._encode(retriever.store, block, keep)
            if isinstance(scorer, ZeroShot):  # only these can hold one of the best moments
                vector = scorer.as_query(query)
                videos = sorted(videos, key=lambda each: -Curve(each.windows[0].encoded, vector).peaks.max())[:top]
            found += best_moments(answerer, videos, query, min(top, per_video))
            found = sorted(found, key=lambda moment: -moment.score)[:top]
        return found

    def _encode(self, store: Store, entries: Sequence[Entry], keep_bytes: int = CACHE_BYTES) -> list[Footage]:
        new = [entry for entry in entries if entry.name.id not in self._encoded]
        videos, paths = [stored_video(store, entry) for entry in new], [store.file(entry.name) for entry in new]
        fresh = {footage.video.id: footage for footage in self._asker.encode(videos, paths)}
        for video, footage in fresh.items():
            if self._encoded_bytes < keep_bytes:
                self._encoded[video] = footage
                self._encoded_bytes += footage.size_bytes
        return [fresh.get(entry.name.id) or self._encoded[entry.name.id] for entry in entries]
