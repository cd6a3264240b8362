"""What a combined search asks for: words that are said or shown, a sentence, and what must not be seen."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from momentloc.errors import require
from momentloc.scoring.loaded_scorer import cleaned
from momentloc.store.records import PICTURES, SPEECH, TEXT
from momentloc.tracks import quotes

Phrases = str | Sequence[str]
MAX_CONDITIONS = 10
# These only introduce a quotation, as in `who said "never again"`, so they ask for nothing themselves.
FRAMING_WORDS = frozenset(
    """a about an and anyone appear appears are caption did do does find he i in is it mention mentioned mentions of on
    or phrase quote reading reads said say saying says screen she shown shows sign slide someone text that the they
    title was we when where which who with word words written you
    er jemand sagt sagte sie und wann wer wo  alguien cuándo dice dijo dónde quién y  dit elle et il où quand qui
    """.split()
)


@dataclass(frozen=True)
class WordCondition:
    """Words that must be found in the lines of one of some tracks."""

    query: str
    tracks: tuple[str, ...]


@dataclass(frozen=True)
class Conditions:
    """All must hold at one time."""

    sentence: str = ""
    sentence_tracks: tuple[str, ...] = (PICTURES,)  # in any of which the sentence may hold
    words: tuple[WordCondition, ...] = ()
    without: tuple[str, ...] = ()
    is_one_sentence: bool = False  # whether all the words are quotations in the sentence


def of_search(
    sentence: str, said: Phrases, shown: Phrases, without: Phrases, tracks: Collection[str], only_track: str | None
) -> Conditions | None:
    """None if there is only the sentence, which each track can then take whole. `tracks` are the store's."""
    words = _in_track(said, SPEECH) + _in_track(shown, TEXT)
    unwanted = _listed(without)
    require(
        len(words) + len(unwanted) <= MAX_CONDITIONS, f"Give at most {MAX_CONDITIONS} of --said, --shown and --not."
    )
    if words and not sentence:
        return Conditions(words=tuple(words), without=unwanted)
    require(sentence or not unwanted, "--not only leaves moments out. Also give a sentence, --said or --shown.")

    searched = (only_track,) if only_track else tuple(tracks)
    with_lines = tuple(track for track in searched if track != PICTURES)
    quotations = [quotes.quoted(phrase) for phrase in quotes.phrases(cleaned(sentence))]
    rest = _unquoted_part(sentence)
    spans_tracks = len(quotations) > 1 and len(with_lines) > 1  # one phrase may be said, and another shown
    if quotations and with_lines and (rest or words or spans_tracks):
        require(len(quotations) <= MAX_CONDITIONS, f"Give at most {MAX_CONDITIONS} phrases in quotes.")
        quoted_words = [WordCondition(quotation, with_lines) for quotation in quotations]
        return Conditions(rest, searched, (*words, *quoted_words), unwanted, is_one_sentence=not words)
    if words:
        return Conditions(sentence, (only_track or PICTURES,), tuple(words), unwanted)
    return Conditions(sentence, searched, without=unwanted) if unwanted else None


def _in_track(phrases: Phrases, track: str) -> list[WordCondition]:
    """A phrase in quotes and the words beside it are two conditions."""
    queries = []
    for query in _listed(phrases):
        if quoted := quotes.phrases(query):
            queries += [*map(quotes.quoted, quoted), _unquoted_part(query)]
        else:
            queries.append(query)
    return [WordCondition(query, (track,)) for query in queries if query]


def _listed(phrases: Phrases) -> tuple[str, ...]:
    return tuple(map(cleaned, [phrases] if isinstance(phrases, str) else phrases))


def _unquoted_part(sentence: str) -> str:
    """Empty if it asks for nothing."""
    rest = quotes.unquoted_part(sentence)
    return "" if FRAMING_WORDS.issuperset(re.findall(r"\w+", rest.casefold())) else rest
