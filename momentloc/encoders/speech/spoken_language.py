"""Tells which language each utterance is in. A change of language needs more evidence than a word or a noise gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from momentloc.encoders.speech.utterances import RATE, Utterance, raised

WINDOW_SECONDS = 30  # Whisper was trained to hear this much at once.
# A first guess hears only the middle of an utterance, and is not padded to a whole window, so it costs far less.
MIN_GUESS_SECONDS = 3
MAX_GUESS_SECONDS = 6
# A guess counts by its log probability, once for every EVIDENCE_SECONDS that it heard. A change costs CHANGE_COST.
EVIDENCE_SECONDS = 2
CHANGE_COST = 4
MIN_PROBABILITY = 0.001  # Whisper can be surer of a noise than it has any right to be.
# A new language is checked on a whole window, unless it is guessed this surely from this much speech.
SURE_GUESS = 0.9
SURE_SECONDS = 5
# The language stays as it was if the check is less sure than SURE_CHECK, and gives the old one at least MIN_DOUBT.
SURE_CHECK = 0.7
MIN_DOUBT = 0.02


@dataclass(frozen=True)
class Guess:
    probabilities: Mapping[str, float]  # by language
    seconds: float  # of the sound that it rests on

    def evidence(self, language: str) -> float:
        probability = max(self.probabilities.get(language, 0), MIN_PROBABILITY)
        return math.log(probability) * self.seconds / EVIDENCE_SECONDS


@dataclass(frozen=True)
class LanguageRun:
    """Utterances in a row that are in one language."""

    language: str
    utterances: list[Utterance]


def runs(model: Any, utterances: Sequence[Utterance], language_before: str) -> list[LanguageRun]:
    """`model` is faster-whisper's. `language_before` is that of the speech before these, or empty at the start."""
    if not model.model.is_multilingual:
        return [LanguageRun("en", list(utterances))]
    guesses = [_guess(model, utterance) for utterance in utterances]
    languages = steadiest(guesses, language_before)
    found = []
    for language, group in groupby(range(len(utterances)), key=languages.__getitem__):
        numbers = list(group)
        members = [utterances[number] for number in numbers]
        if language != language_before and not _is_sure([guesses[number] for number in numbers], language):
            language = _checked(model, members, language_before)
        found.append(LanguageRun(language, members))
        language_before = language
    return found


def steadiest(guesses: Sequence[Guess], language_before: str) -> list[str]:
    """A language for each guess, with the most evidence less the cost of the changes. This is Viterbi's algorithm."""
    candidates = sorted({language for guess in guesses for language in guess.probabilities})
    scores = np.zeros(len(candidates))
    if language_before:
        scores -= [0 if language == language_before else CHANGE_COST for language in candidates]
    steps_back = []  # for each guess and each candidate, the best candidate for the guess before
    for guess in guesses:
        after_change = scores.max() - CHANGE_COST
        steps_back.append(np.where(scores >= after_change, np.arange(len(candidates)), scores.argmax()))
        scores = np.maximum(scores, after_change) + [guess.evidence(language) for language in candidates]
    chosen = int(scores.argmax())
    backwards = []
    for step_back in reversed(steps_back):
        backwards.append(candidates[chosen])
        chosen = step_back[chosen]
    return backwards[::-1]


def _guess(model: Any, utterance: Utterance) -> Guess:
    first = max(len(utterance.samples) - MAX_GUESS_SECONDS * RATE, 0) // 2
    middle = raised(utterance.samples[first : first + MAX_GUESS_SECONDS * RATE])
    seconds = len(middle) / RATE
    return Guess(_probabilities(model, middle, max(math.ceil(seconds), MIN_GUESS_SECONDS)), seconds)


def _is_sure(guesses: Sequence[Guess], language: str) -> bool:
    seconds = sum(guess.seconds for guess in guesses)
    mean_probability = sum(guess.probabilities[language] * guess.seconds for guess in guesses) / seconds
    return mean_probability >= SURE_GUESS and seconds >= SURE_SECONDS


def _checked(model: Any, utterances: Sequence[Utterance], language_before: str) -> str:
    speech = np.concatenate([raised(utterance.samples) for utterance in utterances])
    probabilities = _probabilities(model, speech[: WINDOW_SECONDS * RATE], WINDOW_SECONDS)
    language = max(probabilities, key=probabilities.__getitem__)
    # Doubt between two new languages, such as Hindi and Urdu, is no reason to stay with the old one.
    could_be_as_before = probabilities.get(language_before, 0) >= MIN_DOUBT
    return language_before if could_be_as_before and probabilities[language] < SURE_CHECK else language


def _probabilities(model: Any, samples: np.ndarray, window_seconds: int) -> dict[str, float]:
    padded = np.pad(samples, (0, window_seconds * RATE - len(samples)))
    spectrogram = model.feature_extractor(padded)[:, :-1]  # [mels, frames]; the extractor adds one frame
    [ranked] = model.model.detect_language(model.encode(spectrogram))
    return {token.strip("<|>"): probability for token, probability in ranked}
