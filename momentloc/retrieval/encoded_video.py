"""One video, ready for many sentences."""

import os
from pathlib import Path

from momentloc import outputs
from momentloc.errors import MomentlocError, explained
from momentloc.moments import Moment
from momentloc.results import Explanation
from momentloc.retrieval import explanation
from momentloc.retrieval.hit_kinds import with_kinds
from momentloc.retrieval.search import check_count, check_length
from momentloc.scoring.confidence import Yardstick
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.scoring.runner import Footage, Wanted
from momentloc.store.caching import remembering
from momentloc.store.reader import Store


class EncodedVideo:
    """A video with all the work done that does not depend on the sentence.

    Get one from `Locator.encode` or `Library.video`.

    Attributes:
        id: Its id in the store, or its file's name without the extension.
        duration_seconds: Its length.
    """

    def __init__(self, scorer: LoadedScorer, footage: Footage, store: Store | None = None) -> None:
        self.id = footage.video.id
        self.duration_seconds = footage.video.duration_seconds
        self._scorer = scorer
        self._footage = footage
        self._store = store
        self._yardstick = remembering(1, self._measure_yardstick)

    def __repr__(self) -> str:
        return f"EncodedVideo(id={self.id!r}, duration_seconds={self.duration_seconds!r})"

    def locate(self, sentence: str, top: int = 5, *, seconds: float | None = None) -> list[Moment]:
        """The best moments, best first.

        Args:
            sentence: What to find.
            top: How many moments to return, from 1 to 1,000.
            seconds: How long each moment is to be. By default, the scorer chooses.
        """
        check_count(top)
        check_length(seconds)
        words = self._scorer.words_of(sentence)
        hits = self._scorer.runner.best_moments([[self._footage]], words, Wanted(top, top, seconds))
        judged = self._scorer.judged(hits, sentence, self._yardstick, lambda _: self._footage.video)
        return with_kinds(judged, self._store) if self._store else judged

    @explained()
    def cut(self, moment: Moment, target: str | os.PathLike[str]) -> None:
        """Save a moment as an MP4 file, or a photo as a JPEG or a PNG.

        Args:
            moment: Gives the start and the end.
            target: The file to write. It may not be one of the store's videos.
        """
        from momentloc.media import clips, recordings  # imports PyAV

        if not self._footage.file:
            raise MomentlocError(f"The store has no video file for {self.id}.")
        outputs.check(Path(target), self._store.files() if self._store else [])
        clips.write(self._footage.file, recordings.kind_of(self._footage.file), Path(target), moment.start, moment.end)

    def explain(self, sentence: str, *, zoom: bool = False) -> Explanation:
        """Why the best moment won.

        Args:
            sentence: What to find.
            zoom: Whether the map holds only the best moment's surroundings, and `words` are whole words.

        Returns:
            `words` has each token, whether it is `known`, and its `weight`, which is None unless the model attends.
            `map` has rows of (start, end, score) for the candidates, the best in each cell of `cell_seconds`.
            `best` is the moment's start and end. `curve` is the score along the whole video, from 0 to 1.
        """
        return explanation.explain(self._scorer, self._footage, sentence, zoom)

    def _measure_yardstick(self) -> Yardstick:
        assert self._footage.video.read_timed
        return self._scorer.yardstick(self._footage.video.read_timed().vectors)
