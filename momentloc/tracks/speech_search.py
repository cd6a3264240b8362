"""The speech track's stages of a search, by the words that were said and by their meaning."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from momentloc.encoders.speech import meaning, topics
from momentloc.encoders.speech.meaning import SentenceEncoder
from momentloc.media import lines
from momentloc.moments import Moment
from momentloc.scoring.confidence import chance_of
from momentloc.scoring.loaded_scorer import cleaned
from momentloc.store.caching import remembering
from momentloc.store.line_table import LinePlace
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, Entry, Said
from momentloc.tracks import quotes, speech_evidence, speech_words
from momentloc.tracks.base import SearchRequest, TrackSearch
from momentloc.tracks.speech_evidence import EXACT_ODDS, Passage
from momentloc.tracks.speech_index import SpeechIndex, Spoken

PHRASE_WORDS = 3  # a query this long that was said word for word needs no quotes

# How many passages each way of looking proposes.
FEWEST_CANDIDATES = 60
CANDIDATES_PER_HIT = 4


class SpeechSearch(TrackSearch):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lines = store.lines(SPEECH)
        self._query = remembering(1, self._embed)

    def candidates(self, request: SearchRequest) -> list[Passage]:
        """Passages that hold the phrase, are near in meaning, or hold the words. With quotes, only the first."""
        sentence = cleaned(request.sentence)
        words = lines.words(sentence)
        spoken = self._index.spoken(request.videos)
        if not (spoken.entries and words):
            return []
        count = max(FEWEST_CANDIDATES, CANDIDATES_PER_HIT * request.top)
        query = self._query(sentence)  # [H]
        terms = speech_words.Terms(sentence, self._lines, self._index.line_count)

        exact = []
        nearest = {}
        inexact = []
        if quoted := [phrase for phrase in map(lines.words, quotes.phrases(sentence)) if phrase]:
            exact = self._saying(quoted, spoken, count, request)
        else:
            if lines.word_count(words) >= PHRASE_WORDS:
                exact = self._saying([words], spoken, count, request)
            if query.any():
                nearest = self._index.nearest(spoken, query, count, request.exact)
            places = dict.fromkeys([*nearest, *terms.places(spoken.entries, count)])
            inexact = [said for said in map(self._passage_at, places) if said]

        def weigh(said: list[Said], is_exact: bool) -> Passage:
            place = LinePlace(said[0].content, said[0].position)
            cosine = 0.0
            if self._encoder.reads(" ".join(line.text for line in said)):
                cosine = nearest[place] if place in nearest else self._index.cosine(place, query)
            return Passage(spoken.entries[place.content], said, cosine, terms.share_in(said), is_exact)

        passages = [weigh(said, True) for said in exact] + [weigh(said, False) for said in inexact]
        return speech_evidence.compared(passages, nearest.values(), self._index.model, request.doubt_of_speech)

    def score(self, request: SearchRequest, candidates: Sequence[Passage]) -> list[Moment]:
        """A hit's score is its log-odds. One that overlaps a better hit is left out."""
        hits: list[Moment] = []
        for passage in sorted(candidates, key=lambda passage: -passage.odds):
            if len(hits) == request.top:
                break
            hit = as_moment(self._store, passage.entry, passage.said, passage.odds)
            in_video = [other for other in hits if other.video == hit.video]
            overlaps = any(max(other.start, hit.start) < min(other.end, hit.end) for other in in_video)
            if len(in_video) < request.per_video and not overlaps:
                hits.append(hit)
        return hits

    def with_confidence(self, request: SearchRequest, hits: list[Moment]) -> list[Moment]:
        return [replace(hit, confidence=chance_of(hit.score)) for hit in hits]

    def topicality(self, request: SearchRequest) -> float:
        if meaning.knows_only_english(self._index.model) or not self._index.spoken(request.videos).entries:
            return 0
        return topics.topicality(self._query(cleaned(request.sentence)))

    def standing(self, hit: Moment) -> float:
        """A phrase that was said word for word comes before any other track's hit."""
        return math.inf if hit.score >= EXACT_ODDS else super().standing(hit)

    @cached_property
    def _index(self) -> SpeechIndex:
        """Opened only for a search of speech, since a large library has many rows."""
        return SpeechIndex(self._store)

    @cached_property
    def _encoder(self) -> SentenceEncoder:
        return meaning.loaded(self._index.model)

    def _embed(self, sentence: str) -> np.ndarray:
        return self._encoder.embed_query(sentence)

    def _saying(
        self, phrases: Sequence[list[str]], spoken: Spoken, count: int, request: SearchRequest
    ) -> list[list[Said]]:
        per_content = count if request.per_video >= request.top else CANDIDATES_PER_HIT * request.per_video
        return list(islice(speech_words.saying(phrases, self._lines, spoken.entries, per_content), count))

    def _passage_at(self, place: LinePlace) -> list[Said]:
        """No lines, if a writer has just removed them."""
        said = self._lines.read(place.content, place.position, 1)
        if said and said[0].last > place.position:
            return self._lines.read(place.content, place.position, said[0].last - place.position + 1)
        return said


def as_moment(store: Store, entry: Entry, said: Sequence[Said], score: float) -> Moment:
    file = store.file(entry.name)
    return Moment(
        video=entry.name.id,
        start=said[0].start,
        end=max(line.end for line in said),
        score=score,
        path=str(file) if file else None,
        track=SPEECH,
        line=" ".join(line.text for line in said),
    )
