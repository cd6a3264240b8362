"""Has Whisper write out utterances of one language. What it cuts off, skips or loops on is heard again in halves."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from momentloc.encoders.speech.spoken_language import WINDOW_SECONDS
from momentloc.encoders.speech.utterances import RATE, Utterance, raised
from momentloc.media.lines import Line

BATCH_CHUNKS = 8
SLOT_SECONDS = WINDOW_SECONDS + 1  # The chunks of a batch are laid this far apart, so that a time tells its chunk.
# CTranslate2 stops at half of the decoder's 448 positions, without a word. Tamil can fill them in ten seconds.
MAX_TOKENS = 224
MAX_WORDLESS_SECONDS = 4  # So much speech without a word means that Whisper has skipped some.
# A chunk is heard again only if it is longer than this, by what went wrong.
MIN_CUT_OFF_SECONDS = 2
MIN_LOOP_SECONDS = 5
MIN_SKIPPED_SECONDS = 8
# After a chunk is cut off, later ones in its language are kept to this share of its length, but not under the least.
SHORTER_SHARE = 0.75
LEAST_LIMIT_SECONDS = 8
# These are Whisper's own thresholds for text that it has invented.
MAX_COMPRESSION_RATIO = 2.4
MAX_NO_SPEECH_PROBABILITY = 0.6
MIN_LOG_PROBABILITY = -1.0


@dataclass(frozen=True)
class Chunk:
    """Utterances that Whisper hears at once, without the pauses between them."""

    utterances: Sequence[Utterance]

    @property
    def seconds(self) -> float:
        return sum(utterance.seconds for utterance in self.utterances)

    def halves(self) -> list["Chunk"]:
        if len(self.utterances) == 1:
            return [Chunk([half]) for half in self.utterances[0].halves()]
        ends_seconds = np.cumsum([utterance.seconds for utterance in self.utterances[:-1]])
        count = 1 + int(np.abs(ends_seconds - self.seconds / 2).argmin())
        return [Chunk(self.utterances[:count]), Chunk(self.utterances[count:])]

    def in_file(self, word: Line) -> Line:
        """Move a word from the chunk's clock to the file's. It stays inside the utterance that holds its middle."""
        middle = (word.start + word.end) / 2
        start_seconds = 0.0
        for utterance in self.utterances:
            if middle < start_seconds + utterance.seconds or utterance is self.utterances[-1]:
                break
            start_seconds += utterance.seconds
        inside = np.clip([word.start - start_seconds, word.end - start_seconds], 0, utterance.seconds)
        start, end = (inside + utterance.start / RATE).round(2).tolist()
        return Line(start, end, word.text)


@dataclass(frozen=True)
class Attempt:
    """What Whisper wrote for a chunk."""

    words: list[Line]  # on the chunk's clock
    is_cut_off: bool
    is_loop: bool

    @classmethod
    def of(cls, segments: Sequence[Any], slot_start_seconds: float) -> "Attempt":
        words = [
            Line(word.start - slot_start_seconds, word.end - slot_start_seconds, word.word)
            for segment in segments
            if not _is_doubtful(segment)
            for word in segment.words
        ]
        is_cut_off = sum(len(segment.tokens) for segment in segments) >= MAX_TOKENS
        return cls(words, is_cut_off, is_repetitive("".join(segment.text for segment in segments)))

    def needs_another_hearing(self, seconds: float) -> bool:
        if self.is_loop:
            return seconds > MIN_LOOP_SECONDS
        if self.is_cut_off:
            return seconds > MIN_CUT_OFF_SECONDS
        wordless_seconds = np.diff([0, *(word.end for word in self.words), seconds]).max()
        return wordless_seconds > MAX_WORDLESS_SECONDS and seconds > MIN_SKIPPED_SECONDS


class Dictation:
    """The writing out of one language in one file. It learns how much of that fits into Whisper's tokens."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.limit_seconds: float = WINDOW_SECONDS

    def words(self, model: Any, utterances: Sequence[Utterance]) -> list[Line]:
        """Each word in order, on the file's clock. `model` is faster-whisper's."""
        waiting = _packed(utterances, self.limit_seconds)
        heard: list[tuple[Chunk, Attempt]] = []
        while waiting:
            waiting = [part for chunk in waiting for part in self._within_limit(chunk)]
            batch = waiting[:BATCH_CHUNKS]
            del waiting[:BATCH_CHUNKS]
            for chunk, draft in zip(batch, self._drafts(model, batch), strict=True):
                if draft.is_cut_off and not draft.is_loop:
                    shorter_seconds = max(SHORTER_SHARE * chunk.seconds, LEAST_LIMIT_SECONDS)
                    self.limit_seconds = min(self.limit_seconds, shorter_seconds)
                if draft.needs_another_hearing(chunk.seconds):
                    waiting += chunk.halves()
                elif not draft.is_loop:
                    heard.append((chunk, draft))
        heard.sort(key=lambda pair: pair[0].utterances[0].start)
        return [chunk.in_file(word) for chunk, draft in heard for word in draft.words]

    def _within_limit(self, chunk: Chunk) -> list[Chunk]:
        if chunk.seconds <= self.limit_seconds:
            return [chunk]
        return [part for half in chunk.halves() for part in self._within_limit(half)]

    def _drafts(self, model: Any, chunks: Sequence[Chunk]) -> list[Attempt]:
        from faster_whisper import BatchedInferencePipeline

        slots = np.zeros((len(chunks), SLOT_SECONDS * RATE), np.float32)
        spans = []
        for number, chunk in enumerate(chunks):
            speech = np.concatenate([raised(utterance.samples) for utterance in chunk.utterances])
            slots[number, : len(speech)] = speech
            spans.append({"start": number * SLOT_SECONDS, "end": number * SLOT_SECONDS + chunk.seconds})
        segments, _ = BatchedInferencePipeline(model).transcribe(
            slots.ravel(),
            self.language,
            beam_size=1,
            temperature=0,
            word_timestamps=True,
            clip_timestamps=spans,
            batch_size=BATCH_CHUNKS,
        )
        by_slot: list[list[Any]] = [[] for _ in chunks]
        for segment in segments:
            by_slot[round(segment.seek / model.frames_per_second / SLOT_SECONDS)].append(segment)
        return [Attempt.of(found, number * SLOT_SECONDS) for number, found in enumerate(by_slot)]


def is_repetitive(text: str) -> bool:
    """Whisper's test for a loop, with one byte for each character.

    In UTF-8, two of the three bytes of every Indic letter are much the same, so ordinary text compresses like a loop.
    """
    codes = {character: number % 256 for number, character in enumerate(dict.fromkeys(text))}
    letters = bytes(codes[character] for character in text)
    return len(letters) > MAX_COMPRESSION_RATIO * len(zlib.compress(letters))


def _is_doubtful(segment: Any) -> bool:
    """Whether this is an unlikely text for sound that is probably not speech."""
    return segment.no_speech_prob > MAX_NO_SPEECH_PROBABILITY and segment.avg_logprob < MIN_LOG_PROBABILITY


def _packed(utterances: Sequence[Utterance], limit_seconds: float) -> list[Chunk]:
    chunks: list[Chunk] = []
    for utterance in utterances:
        if chunks and chunks[-1].seconds + utterance.seconds <= limit_seconds:
            chunks[-1] = Chunk([*chunks[-1].utterances, utterance])
        else:
            chunks.append(Chunk([utterance]))
    return chunks
