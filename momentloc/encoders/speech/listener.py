"""Turns one programme's sound into lines, a stretch at a time: who speaks where, in which language, and what."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

import numpy as np

from momentloc.encoders.speech import spoken_language, utterances
from momentloc.encoders.speech.dictation import Dictation
from momentloc.encoders.speech.spoken_language import LanguageRun
from momentloc.media.lines import Line, sentences, words

REPEATED_SHARE = 0.6  # A line is left out if another channel has this much of its words at the same time.


class Listener:
    """Holds the words that have been heard so far."""

    def __init__(self, channel_counts: Sequence[int], language: str) -> None:
        """`channel_counts` has one for each track. If `language` is empty, it is detected."""
        self.channel_counts = channel_counts
        self.language = language
        self._dictations: dict[str, Dictation] = {}  # by language
        self._last_languages: dict[int, str] = {}  # by channel
        self._words: dict[int, list[tuple[str, Line]]] = defaultdict(list)  # by channel, each with its language

    def hear(self, model: Any, start: int, stretch: np.ndarray) -> None:
        """`stretch` is `[channels, samples]`, from sample `start`. If `model` fails, the call can be made again."""
        heard = []
        for channel, found in utterances.find(start, stretch, self.channel_counts).items():
            if self.language:
                runs = [LanguageRun(self.language, found)]
            else:
                runs = spoken_language.runs(model, found, self._last_languages.get(channel, ""))
            for language, same in groupby(runs, key=lambda run: run.language):
                dictation = self._dictations.setdefault(language, Dictation(language))
                spoken = [utterance for run in same for utterance in run.utterances]
                heard.append((channel, language, dictation.words(model, spoken)))
        for channel, language, timed_words in heard:
            self._last_languages[channel] = language
            self._words[channel] += [(language, word) for word in timed_words]

    def lines(self) -> list[Line]:
        """The sentences of all the channels, in order of time. None spans two channels or two languages."""
        kept: list[Line] = []
        for heard in self._words.values():
            said: list[Line] = []
            for _, run in groupby(heard, key=lambda pair: pair[0]):
                said += sentences(word for _, word in run)
            kept += [line for line in said if line.text and not is_repeated(line, kept)]
        return sorted(kept, key=lambda line: line.start)


def is_repeated(line: Line, others: Sequence[Line]) -> bool:
    """Whether other channels say the same at the same time. Noise can hide that from a comparison of their sound."""
    ours = words(line.text)
    meanwhile = [other for other in others if other.start < line.end and line.start < other.end]
    theirs = [word for other in meanwhile for word in words(other.text)]
    shared = sum(match.size for match in SequenceMatcher(None, ours, theirs).get_matching_blocks())
    return shared > REPEATED_SHARE * len(ours)
