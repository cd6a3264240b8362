"""Search synthesised talks; transcribe sound that has no speech; and time Whisper beside transformers' pipeline.

A query is right if the first hit of an ordinary search, over both tracks, is in the right talk and starts within 2 s of
its sentence. `speech_confidence.py` fits and measures the confidence, and `speech_languages.py` counts word errors
on real speech.
"""

import argparse
import csv
import random
import time
from pathlib import Path

import numpy as np
import talks
from speech_languages import word_errors
from talks import Sentence

import momentloc
from momentloc.encoders.speech import whisper
from momentloc.media import sound
from momentloc.media.lines import words
from momentloc.tracks.speech_settings import SpeechSettings

NEAR_SECONDS = 2
PHRASE_WORDS = 4
TIMED_TALKS = 3  # one for each voice


def phrase_of(sentence: Sentence) -> str:
    spoken = sentence.text.rstrip(".?").split()
    first = random.Random(sentence.text).randrange(len(spoken) - PHRASE_WORDS + 1)
    return f'"{" ".join(spoken[first : first + PHRASE_WORDS])}"'


def is_right(video: str, start: float, sentence: Sentence) -> bool:
    return Path(video).name == sentence.video and abs(start - sentence.start) <= NEAR_SECONDS


def search(library: momentloc.Library, sentences: list[Sentence]) -> None:
    def share(asked: list[tuple[str, Sentence]], track: str | None = None) -> str:
        hits = [(library.search(query, 1, track=track), sentence) for query, sentence in asked]
        right = [any(is_right(hit.video, hit.start, sentence) for hit in found) for found, sentence in hits]
        return f"{np.mean(right):.1%} of {len(right)}"

    phrases = [(phrase_of(sentence), sentence) for sentence in sentences]
    paraphrases = [(sentence.paraphrase, sentence) for sentence in sentences if sentence.paraphrase]
    print(f"phrases {share(phrases)}; paraphrases {share(paraphrases)},", end=" ")
    print(f"or {share(paraphrases, 'speech')} in speech alone", flush=True)


def pictures(library: momentloc.Library, labels: list[dict[str, str]]) -> None:
    for track in "pictures", None:
        firsts = [library.search(row["sentence"], 1, track=track)[0].video for row in labels]
        right = [first == Path(row["video"]).stem for first, row in zip(firsts, labels, strict=True)]
        print(f"picture queries, {track or 'both tracks'}: right video first {np.mean(right):.1%}", flush=True)


def no_speech(footage: Path, scratch: Path, model: str) -> None:
    """Two minutes each of silence, white noise, rumble, a steady tone, and a tune of chords."""
    rng, clock = np.random.default_rng(0), np.arange(120 * talks.RATE) / talks.RATE
    notes = 220 * 2 ** (rng.integers(0, 24, 240) / 12)[(2 * clock).astype(int)]
    tune = sum(np.sin(2 * np.pi * notes * ratio * clock) for ratio in (1, 1.25, 1.5, 2)) * np.exp(-6 * (clock % 0.5))
    noise = rng.normal(0, 0.1, len(clock))
    rumble = np.convolve(noise, np.ones(60) / 8, "same")
    parts = [0 * clock, noise, rumble, 0.3 * np.sin(2 * np.pi * 440 * clock), 0.1 * tune]
    talks.write(path := scratch / "no-speech.mp4", min(footage.glob("*.mp4")), np.concatenate(parts))
    print("lines in ten minutes without speech:", len(transcriber(model).transcribe(path, "")))


def transcriber(model: str) -> whisper.Transcriber:
    import torch

    return whisper.Transcriber(whisper.prepare(model, ""), "cpu", torch.get_num_threads())


def speed(folder: Path, sentences: list[Sentence], model: str) -> None:
    """Talk by talk in turn, with both models loaded. Ours also decodes the sound, and times every word."""
    from transformers import pipeline

    plain, ours = pipeline("automatic-speech-recognition", model, device="cpu"), transcriber(model)
    seconds, errors, total = np.zeros(2), np.zeros(2), 0
    for video in list(dict.fromkeys(sentence.video for sentence in sentences))[:TIMED_TALKS]:
        path, truth = folder / f"{video}.mp4", words(" ".join(s.text for s in sentences if s.video == video))
        samples = np.concatenate([block.mean(0) for block in sound.blocks(path, rate=whisper.RATE)])
        start = time.perf_counter()
        theirs = plain(samples, return_timestamps=True)["text"]
        middle = time.perf_counter()
        lines = ours.transcribe(path, "")
        seconds += middle - start, time.perf_counter() - middle
        errors += [word_errors(truth, words(text)) for text in (theirs, " ".join(line.text for line in lines))]
        total += len(truth)
    print(f"transformers {seconds[0]:.1f} s, ours {seconds[1]:.1f} s, ratio {seconds[0] / seconds[1]:.2f};", end=" ")
    print(f"word errors {errors[0] / total:.1%} and {errors[1] / total:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="real MP4 files to speak over, which are not in the library")
    parser.add_argument("store", type=Path, help="a library that `index` made; the talks are added to it")
    parser.add_argument("annotations", type=Path, help="the library's labels, as CSV")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the videos that are made")
    parser.add_argument("--model", default=SpeechSettings.speech_model)
    parser.add_argument("--only", choices=["search", "pictures", "no-speech", "speed"], action="append")
    arguments = parser.parse_args()
    parts, folder = arguments.only or ["search", "pictures", "no-speech", "speed"], arguments.keep / "talks"
    sentences = talks.make(arguments.footage, folder)
    with arguments.annotations.open(encoding="utf-8-sig") as file:
        labels = list(csv.DictReader(file))
    names = sorted({sentence.video for sentence in sentences})
    if {"search", "pictures"} & set(parts):
        momentloc.index(folder, out=arguments.store, speech=True, settings={"speech_model": arguments.model})
        library = momentloc.open_library(arguments.store)
        print(
            f"{sum(x for video, x in library.durations.items() if Path(video).name in names) / 60:.1f} minutes of talks"
        )
    if "search" in parts:
        search(library, sentences)
    if "pictures" in parts:
        pictures(library, labels)
    if "no-speech" in parts:
        no_speech(arguments.footage, arguments.keep, arguments.model)
    if "speed" in parts:
        speed(folder, sentences, arguments.model)


if __name__ == "__main__":
    main()
