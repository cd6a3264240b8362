"""Find the moments in which several conditions hold. Lines propose the places, and the pictures are checked there."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from momentloc.errors import require
from momentloc.moments import Moment
from momentloc.results import LIKELY
from momentloc.retrieval.conditions import Conditions, WordCondition
from momentloc.retrieval.picture_check import PictureCheck, Proposal
from momentloc.retrieval.search import Search
from momentloc.scoring.confidence import is_match
from momentloc.store.records import PICTURES, SPEECH
from momentloc.tracks import quotes
from momentloc.tracks.base import SearchRequest, Selection

log = logging.getLogger(__name__)
NEAR_SECONDS = 2  # people name a slide just before or after it is shown
MOST_PLACES = 2000  # that are looked at for one condition
LIKELIEST_VIDEOS = 200  # by their pictures, in which too common a word is looked for
DEEPER = 4  # how many times as many of the sentence's hits are tried, while `without` leaves too few


class CombinedSearch:
    def __init__(self, search: Search, request: SearchRequest, conditions: Conditions) -> None:
        self._search = search
        self._request = request
        self._conditions = conditions
        self._picture_check = PictureCheck(search, request.videos, conditions.sentence, conditions.without)
        for track in {*conditions.sentence_tracks, *(track for words in conditions.words for track in words.tracks)}:
            search.require_track(track)
        require(search.has_confidence, f"{search.store.path} gives no confidence, which conditions need. Use `index`.")

    def best(self) -> list[Moment]:
        """The request's `top` moments where all hold. If there are none, the nearest, which are all unlikely."""
        if not self._conditions.words:
            return self._best_of_the_sentence()
        places = self._places_of_words(LIKELY)
        hits = self._best_in(places or self._places_like_the_quotation())
        if places and self._conditions.is_one_sentence and not is_match(hits) and (rest := self._conditions.sentence):
            log.warning("The words in quotes are found, but not with '%s'. Try them alone", rest)
        return hits

    def _best_of_the_sentence(self) -> list[Moment]:
        """Look deeper until enough hits are left, or the sentence has no more that are likely."""
        count = self._request.top
        while True:
            count *= DEEPER
            found = self._search.run(self._wide_request(count), self._only_track())
            hits = self._best_in(self._as_places(found))
            has_enough = len(hits) == self._request.top and is_match(hits)
            may_have_more = len(found) == count and (is_match(found[-count // DEEPER :]) or not hits)
            if has_enough or not may_have_more or count >= MOST_PLACES:
                return hits

    def _best_in(self, places: Sequence[Proposal]) -> list[Moment]:
        hits = self._picture_check.apply(places, LIKELY)
        likely = [hit for hit in hits if _confidence(hit) >= LIKELY]
        return _ranked(likely or hits, self._request.per_video)[: self._request.top]

    def every(self, min_confidence: float) -> list[Moment]:
        if self._conditions.words:
            places = self._places_of_words(min_confidence)
        else:
            request = self._wide_request(self._request.top)
            places = self._as_places(self._search.find_all(request, min_confidence, self._only_track()))
        hits = self._picture_check.apply(places, min_confidence)
        return _ranked([hit for hit in hits if _confidence(hit) >= min_confidence], self._request.per_video)

    def _wide_request(self, top: int) -> SearchRequest:
        return replace(self._request, sentence=self._conditions.sentence, top=top, per_video=sys.maxsize)

    def _only_track(self) -> str | None:
        first, *others = self._conditions.sentence_tracks
        return None if others else first

    @staticmethod
    def _as_places(hits: Sequence[Moment]) -> list[Proposal]:
        return [Proposal(hit, needs_sentence=False) for hit in hits]

    def _places_of_words(self, min_confidence: float) -> list[Proposal]:
        """Where all the words are found together."""
        conditions = self._conditions
        first, *others = conditions.words
        hits = self._hits_of(first, self._request.videos, min_confidence)
        for words in others:
            hits = together(hits, self._hits_of(words, self._videos_of(hits), min_confidence))
        if not conditions.sentence:
            return self._as_places(hits)

        with_lines = tuple(track for track in conditions.sentence_tracks if track != PICTURES)
        in_lines = WordCondition(conditions.sentence, with_lines)
        settled = together(hits, self._hits_of(in_lines, self._videos_of(hits), min_confidence))
        if PICTURES not in conditions.sentence_tracks:
            return self._as_places(settled + [replace(hit, confidence=0.0) for hit in hits])
        return self._as_places(settled) + [Proposal(hit, needs_sentence=True) for hit in hits]

    def _places_like_the_quotation(self) -> list[Proposal]:
        """A sentence may quote a sign that was not read. Its nearest pictures are then listed, but never match."""
        conditions = self._conditions
        if not (conditions.is_one_sentence and conditions.sentence and PICTURES in conditions.sentence_tracks):
            return []
        log.warning("The words in quotes were not found. To have the picture model read them, give --in pictures")
        hits = self._search.run(self._request, PICTURES)
        return self._as_places([replace(hit, confidence=LIKELY * _confidence(hit)) for hit in hits])

    def _hits_of(self, words: WordCondition, videos: Selection, min_confidence: float) -> list[Moment]:
        hits = self._look_for(words, videos, min_confidence)
        if len(hits) < MOST_PLACES:
            return hits
        log.warning("'%s' is found in over %d places, and not all were tried. Add a filter", words.query, MOST_PLACES)
        if self._conditions.sentence and PICTURES in self._conditions.sentence_tracks:
            request = replace(self._wide_request(LIKELIEST_VIDEOS), videos=videos, per_video=1)
            hits += self._look_for(words, self._videos_of(self._search.run(request, PICTURES)), min_confidence)
        return hits

    def _look_for(self, words: WordCondition, videos: Selection, min_confidence: float) -> list[Moment]:
        """Unquoted words count wherever they are found exactly, and also where something like them is."""
        queries = [words.query] if quotes.phrases(words.query) else [quotes.quoted(words.query), words.query]
        hits: list[Moment] = []
        for track in words.tracks if videos.entries else ():
            for query in queries:
                request = replace(self._wide_request(MOST_PLACES), sentence=query, videos=videos)
                hits += self._search.run(request, track)
        return _ranked([hit for hit in hits if _confidence(hit) >= min_confidence], sys.maxsize)

    def _videos_of(self, hits: Iterable[Moment]) -> Selection:
        return Selection([self._search.store.entry(video) for video in sorted({hit.video for hit in hits})])


def together(hits: Sequence[Moment], others: Sequence[Moment]) -> list[Moment]:
    """A moment for each pair that are at one time. It is as likely as the less likely of the two."""
    others_in: dict[str, list[Moment]] = defaultdict(list)
    for other in others:
        others_in[other.video].append(other)
    joined = []
    for hit in hits:
        for other in others_in[hit.video]:
            if shared := _shared_moment(hit, other):
                joined.append(replace(shared, confidence=min(_confidence(hit), _confidence(other))))
    return joined


def _shared_moment(first: Moment, second: Moment) -> Moment | None:
    """A spoken line is kept whole, since half of one makes no sense."""
    start = max(first.start, second.start)
    end = min(first.end, second.end)
    spoken = [hit for hit in (first, second) if hit.track == SPEECH]
    if not spoken:
        return replace(first, start=start, end=end) if start < end else None
    if start - end > NEAR_SECONDS:
        return None
    if len(spoken) == 1:
        return spoken[0]
    earlier, later = sorted(spoken, key=lambda hit: (hit.start, -hit.end))
    if later.end <= earlier.end:
        return earlier
    return replace(earlier, end=later.end, line=f"{earlier.line} {later.line}")


def _ranked(hits: Sequence[Moment], per_video: int) -> list[Moment]:
    """Best first, without any that overlaps a better one of its own track."""
    kept = []
    kept_in: dict[tuple[str, str], list[Moment]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for hit in sorted(hits, key=lambda hit: -_confidence(hit)):
        neighbours = kept_in[hit.video, hit.track]
        overlaps = any(max(other.start, hit.start) < min(other.end, hit.end) for other in neighbours)
        if counts[hit.video] < per_video and not overlaps:
            kept.append(hit)
            neighbours.append(hit)
            counts[hit.video] += 1
    return kept


def _confidence(hit: Moment) -> float:
    return hit.confidence or 0.0
