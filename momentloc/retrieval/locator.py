"""Sentences about one video."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from momentloc import outputs, recipes
from momentloc.errors import explained, require
from momentloc.models.scorer import Video
from momentloc.moments import Moment
from momentloc.results import Explanation
from momentloc.retrieval import explanation
from momentloc.runs import lookup
from momentloc.scoring.loaded_scorer import Footage, LoadedScorer, best_moments, check_top, cleaned
from momentloc.store.reader import Store

if TYPE_CHECKING:
    from momentloc.retrieval.library import Library

AnyPath = str | os.PathLike[str]


class Locator:
    """A scorer, ready for any video. Get one from `momentloc.load_run`, `load_zero_shot` or `Library.locator`."""

    def __init__(self, asker: LoadedScorer) -> None:
        self._asker = asker

    @property
    def model(self) -> str:
        """A run's model, or "zero-shot"."""
        return self._asker.name

    @property
    def run(self) -> Path | None:
        return self._asker.run.path if self._asker.run else None

    def unknown_words(self, sentence: str) -> list[str]:
        """Those that the text encoder lacks, can only spell out, or does not reach."""
        tokens = self._asker.embedder.encoder.tokens(cleaned(sentence))
        words = explanation.whole_words(sentence, [{"token": t, "known": known, "weight": None} for t, known in tokens])
        return [word["token"] for word in words if not word["known"]]

    @property
    def scores_compare_across_videos(self) -> bool:
        return self._asker.runner.scorer.comparable_scores

    @explained()
    def encode(self, video: AnyPath) -> "EncodedVideo":
        """Do all the work on a video file that does not depend on the sentence."""
        path = Path(video)
        rows, duration = self._asker.files.video(path)
        [footage] = self._asker.encode([Video.of(path.stem, duration, lambda: rows)], [path.absolute()])
        return EncodedVideo(self._asker, footage)

    @explained()
    def locate(self, video: AnyPath, sentence: str, top: int = 5) -> list[Moment]:
        """The best moments of a video file, best first."""
        # Whatever can be refused is, before the slow part.
        check_top(top)
        self._asker.files.check_video(Path(video))
        self._asker.embed(sentence)
        return self.encode(video).locate(sentence, top)

    @explained()
    def open_store(self, store: AnyPath | None = None) -> "Library":
        """The videos of a store: a run's own, or else the latest, unless another is named."""
        from momentloc.retrieval.library import Library

        path, run = Path(store) if store else None, self._asker.run
        if run:
            return Library(self._asker, lookup.store_for(run, path))
        opened = Store.open(path)
        differences = recipes.differences(self._asker.embedder.pictures, opened.pictures)
        recipes.require_no(
            differences, f"{opened.path} has another recipe", "Use `open_library`, which takes the store's."
        )
        return Library(self._asker, opened)


class EncodedVideo:
    """A video ready for many sentences. Get one from `Locator.encode` or `Library.video`."""

    def __init__(
        self, asker: LoadedScorer, footage: Footage, other_files: Callable[[], Iterable[Path]] = tuple
    ) -> None:
        self._asker, self._footage, self._other_files = asker, footage, other_files
        self.id, self.duration_seconds = footage.video.id, footage.video.duration_seconds

    def __repr__(self) -> str:
        return f"EncodedVideo(id={self.id!r}, duration_seconds={self.duration_seconds!r})"

    def locate(self, sentence: str, top: int = 5) -> list[Moment]:
        """The best moments, best first."""
        check_top(top)
        found = best_moments(self._asker.runner, [self._footage], self._asker.embed(sentence), top)
        return [self._asker.with_confidence(moment, self._footage.video, sentence) for moment in found]

    @explained()
    def cut(self, moment: Moment, target: AnyPath) -> None:
        """Save a moment as an MP4 file."""
        from momentloc.media import transcoder

        require(file := self._footage.file, f"The store has no video file for {self.id}.")
        assert file
        outputs.check(Path(target), self._other_files())
        transcoder.transcode(file, Path(target), moment.start, moment.end)

    def explain(self, sentence: str, *, zoom: bool = False) -> Explanation:
        """Why the best moment won.

        `words`: each token, whether it is `known`, and its `weight` (None unless the model attends).
        `map`: rows of (start, end, score) for the candidates, the best in each cell of `cell_seconds`.
        `best`: its start and end. `curve`: the score along the whole video, from 0 to 1.
        With `zoom`, the map holds only the best moment's surroundings, and `words` are whole words.
        """
        return explanation.explain(self._asker, self._footage, sentence, zoom)
