"""The text track's stages of a search. Text is found by its spelling, and never by its meaning."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from momentloc.media.spelling import UNSPACED, Spelling, spell
from momentloc.moments import Moment
from momentloc.results import LIKELY
from momentloc.scoring.loaded_scorer import cleaned
from momentloc.store.caching import remembering
from momentloc.store.reader import Store
from momentloc.store.records import TEXT, Entry, Rows, Said
from momentloc.tracks import quotes, text_matching
from momentloc.tracks.base import SearchRequest, TrackSearch
from momentloc.tracks.text_matching import PASSING_WORD, TextMatch

PAGE_LINES = 500
MOST_PIECES = 24  # of a long query, that are counted in the index
# How many of the lines that the index proposes are looked at, if there are that many.
FEWEST_LINES = 4000
LINES_PER_HIT = 40
REMEMBERED_VIDEOS = 256
JOIN_SECONDS = 1  # Matches with no longer a gap between them are one hit.

# Words that are shown for this share of a video of at least this length are a logo or a banner.
PERMANENT_SHARE = 0.8
PERMANENT_SECONDS = 60
PERMANENT_FACTOR = 0.7  # on their confidence


@dataclass(frozen=True)
class Candidate:
    entry: Entry
    match: TextMatch


class TextSearch(TrackSearch):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lines = store.shown_lines()
        self._boxes = remembering(REMEMBERED_VIDEOS, self._read_boxes)

    def candidates(self, request: SearchRequest) -> list[Candidate]:
        """Where the whole query is shown. With quotes, where the quoted phrases are."""
        if request.example is not None:
            return []
        sentence = cleaned(request.sentence)
        quoted = [phrase for phrase in map(spell, quotes.phrases(sentence)) if phrase.letters]
        phrase, *others = sorted(quoted, key=lambda own: -len(own.letters)) or [spell(sentence)]
        if not phrase.letters:
            return []
        entries = {entry.name.content: entry for entry in request.videos.entries}
        lines = islice(self._proposed(phrase, entries), max(FEWEST_LINES, LINES_PER_HIT * request.top))
        found = [match for line in lines for match in self._matches(phrase, line, is_quoted=bool(quoted))]
        for other in others:
            found = list(self._shown_with(other, found))
        if not quoted and len(phrase.words) == 1 and sentence.islower():
            found = [_as_passing_word(match) for match in found]
        return [Candidate(entries[match.lines[0].content], match) for match in found]

    def score(self, request: SearchRequest, candidates: Sequence[Candidate]) -> list[Moment]:
        """A hit's score is its confidence. Of equal hits, the one whose lines say least besides comes first."""
        by_video = defaultdict(list)
        for candidate in candidates:
            by_video[candidate.entry.name.id].append(self._moment(candidate))
        hits = []
        for video, moments in by_video.items():
            hits += _folded(_occurrences(moments), self._store.entry(video).rows.duration)
        taken_from: Counter[str] = Counter()
        best = []
        for hit in sorted(hits, key=_rank):
            taken_from[hit.video] += 1
            if taken_from[hit.video] <= request.per_video:
                best.append(hit)
        return best[: request.top]

    def with_confidence(self, request: SearchRequest, hits: list[Moment]) -> list[Moment]:
        return [replace(hit, confidence=round(hit.score, 4)) for hit in hits]

    def _proposed(self, phrase: Spelling, entries: Mapping[str, Entry]) -> Iterator[Said]:
        """The lines that hold all the phrase's letters, and then those that hold one of its rarest pieces.

        Each error spoils one piece at most, so a match holds one of any pieces that outnumber the errors.
        """
        # Where a script has no spaces, the end of a line may spoil another.
        needed = phrase.allowed_errors + 1 + bool(UNSPACED.search(phrase.letters))
        rarest = sorted(_pieces(phrase, needed), key=self._lines.count_with_letters)[:needed]
        seen: set[int | None] = set()
        for letters in dict.fromkeys([phrase.letters, *rarest]):
            after_id = 0
            while page := self._lines.with_letters(letters, after_id, PAGE_LINES):
                yield from (line for line in page if line.content in entries and line.id not in seen)
                seen.update(line.id for line in page)
                after_id = page[-1].id or 0

    def _matches(self, phrase: Spelling, line: Said, is_quoted: bool) -> list[TextMatch]:
        """Those that the line is a part of."""
        alone = text_matching.in_one_line(phrase, line)
        found = [alone] if alone else []
        is_exact = alone is not None and alone.confidence == text_matching.EXACT
        if is_exact or len(phrase.breaks) <= 2:  # One word is not sought across lines.
            return found
        screen = self._lines.shown_with(line)
        if not text_matching.may_show(phrase, screen):
            return found
        found += text_matching.across_lines(phrase, line, screen, self._place)
        if not (found or is_quoted):
            found = text_matching.in_any_order(phrase.words, line, screen, self._place)
        return found

    def _shown_with(self, phrase: Spelling, matches: Sequence[TextMatch]) -> Iterator[TextMatch]:
        """The matches while the phrase is on screen too."""
        for match in matches:
            for line in self._lines.shown_with(match.lines[0]):
                for other in self._matches(phrase, line, is_quoted=True):
                    yield from text_matching.together([match], [other])

    def _moment(self, candidate: Candidate) -> Moment:
        match = candidate.match
        file = self._store.file(candidate.entry.name)
        return Moment(
            video=candidate.entry.name.id,
            start=match.start,
            end=match.end,
            score=match.confidence,
            path=str(file) if file else None,
            track=TEXT,
            line=match.text,
        )

    def _place(self, line: Said) -> Sequence[float]:
        return self._boxes(line.content)[line.position].tolist()

    def _read_boxes(self, content: str) -> np.ndarray:
        """`[lines, 4]`."""
        return self._store.timed_rows(self._rows[content]).vectors

    @cached_property
    def _rows(self) -> dict[str, Rows]:
        return self._store.rows(TEXT)


def _pieces(phrase: Spelling, fewest: int) -> list[str]:
    """Its longest words. If they are too few, the longest are cut in two."""
    pieces = sorted(phrase.words, key=len)
    while len(pieces) < fewest and len(pieces[-1]) > 1:
        longest = pieces.pop()
        middle = len(longest) // 2
        pieces = sorted([*pieces, longest[:middle], longest[middle:]], key=len)
    return pieces[-MOST_PIECES:]


def _as_passing_word(match: TextMatch) -> TextMatch:
    if len(spell(match.text).words) <= 2:
        return match
    return replace(match, confidence=min(match.confidence, PASSING_WORD))


def _rank(hit: Moment) -> tuple[float, int, float]:
    return -hit.score, len(hit.line or ""), hit.start - hit.end


def _occurrences(moments: Sequence[Moment]) -> list[Moment]:
    """Join the matches in one video that touch. A doubtful one never prolongs a likely one."""
    likely = _joined([moment for moment in moments if moment.score >= LIKELY])
    doubtful = _joined([moment for moment in moments if moment.score < LIKELY])
    return likely + [own for own in doubtful if not any(own.start < hit.end and hit.start < own.end for hit in likely)]


def _joined(moments: Sequence[Moment]) -> list[Moment]:
    joined: list[Moment] = []
    for moment in sorted(moments, key=lambda moment: moment.start):
        if joined and moment.start <= joined[-1].end + JOIN_SECONDS:
            joined[-1] = _as_one([joined[-1], moment])
        else:
            joined.append(moment)
    return joined


def _folded(hits: list[Moment], duration_seconds: float) -> list[Moment]:
    """A logo is one hit in its video, and comes after the places where its words are the subject."""
    likely = [hit for hit in hits if hit.score >= LIKELY]
    shown_seconds = sum(hit.end - hit.start for hit in likely)
    if duration_seconds < PERMANENT_SECONDS or shown_seconds < PERMANENT_SHARE * duration_seconds:
        return hits
    whole = _as_one(likely)
    return [replace(whole, score=max(PERMANENT_FACTOR * whole.score, LIKELY), throughout=True)]


def _as_one(moments: Sequence[Moment]) -> Moment:
    """It has the line and the score of the best of them."""
    start = min(moment.start for moment in moments)
    end = max(moment.end for moment in moments)
    return replace(min(moments, key=_rank), start=start, end=end)
