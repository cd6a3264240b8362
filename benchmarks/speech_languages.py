"""Transcribe real speech, with its language detected, and count word errors by language.

The folder's `clips.csv` has the columns `file`, `language` and `text`. Case, accents and punctuation are ignored, and
nothing else is normalised: "25" for "twenty-five" is wrong, and so is a missing "uh". Japanese and Chinese are counted
by character. Files named `call-*` are spontaneous speech, and are reported apart. Last, the first sentences of three
languages are joined, each as loud as it was recorded and with no pause added, and each part is scored.
"""

import argparse
import csv
import tempfile
import time
import wave
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysubs2

from momentloc.encoders.speech import whisper
from momentloc.media import sound
from momentloc.media.lines import Line, words
from momentloc.tracks.speech_settings import SpeechSettings

BY_CHARACTER = ("ja", "zh")
JOINED_LANGUAGES = ("en", "es", "zh")


@dataclass(frozen=True)
class Clip:
    path: Path
    language: str
    text: str

    @property
    def group(self) -> str:
        return f"{self.language}, calls" if self.path.name.startswith("call-") else self.language

    def units(self, text: str) -> list[str]:
        return list("".join(words(text))) if self.language in BY_CHARACTER else words(text)

    def errors(self, lines: list[Line]) -> int:
        return word_errors(self.units(self.text), self.units(" ".join(line.text for line in lines)))


def word_errors(truth: list[str], heard: list[str]) -> int:
    row = list(range(len(heard) + 1))
    for count, word in enumerate(truth, 1):
        above, row = row, [count]
        for column, other in enumerate(heard):
            row.append(min(above[column] + (word != other), above[column + 1] + 1, row[-1] + 1))
    return row[-1]


def by_language(transcriber: whisper.Transcriber, clips: list[Clip], keep: Path | None) -> None:
    errors: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    for clip in clips:
        lines = transcriber.transcribe(clip.path, "")
        errors[clip.group] += clip.errors(lines)
        totals[clip.group] += len(clip.units(clip.text))
        if keep:
            save(lines, keep / f"{clip.path.stem}.srt")
    for group, total in totals.items():
        unit = "characters" if group in BY_CHARACTER else "words"
        print(f"{group}: {errors[group]} errors in {total} {unit}, {errors[group] / total:.1%}", flush=True)


def save(lines: list[Line], path: Path) -> None:
    subtitles = pysubs2.SSAFile()
    for line in lines:
        subtitles.append(pysubs2.SSAEvent(round(1000 * line.start), round(1000 * line.end), line.text))
    path.parent.mkdir(parents=True, exist_ok=True)
    subtitles.save(str(path))


def joined(transcriber: whisper.Transcriber, clips: list[Clip]) -> None:
    parts = [next(clip for clip in clips if clip.language == language) for language in JOINED_LANGUAGES]
    sounds = [np.concatenate([block.mean(0) for block in sound.blocks(clip.path, rate=whisper.RATE)]) for clip in parts]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "joined.wav"
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, whisper.RATE, 0, "NONE", ""))
            file.writeframes((32767 * np.concatenate(sounds)).astype("<i2").tobytes())
        lines = transcriber.transcribe(path, "")
    start = 0.0
    for clip, samples in zip(parts, sounds, strict=True):
        end = start + len(samples) / whisper.RATE
        inside = [line for line in lines if start <= (line.start + line.end) / 2 < end]
        print(f"joined, {clip.language}: {clip.errors(inside)} errors in {len(clip.units(clip.text))}:", end=" ")
        print(*(line.text for line in inside))
        start = end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="sound files, and their clips.csv")
    parser.add_argument("--model", default=SpeechSettings.speech_model)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for each file's lines, as SRT")
    parser.add_argument("--only", choices=["languages", "joined"])
    arguments = parser.parse_args()
    with (arguments.folder / "clips.csv").open(encoding="utf-8-sig") as file:
        clips = [Clip(arguments.folder / row["file"], row["language"], row["text"]) for row in csv.DictReader(file)]
    transcriber = whisper.Transcriber(whisper.prepare(arguments.model, ""), "cpu", arguments.threads)
    if arguments.only != "joined":
        by_language(transcriber, clips, arguments.keep)
    if arguments.only != "languages":
        joined(transcriber, clips)
    print(f"{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
