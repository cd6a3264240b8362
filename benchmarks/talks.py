"""Make the speech benchmark's videos: Piper voices read `talks.txt` over real footage. Needs `pip install piper-tts`.

The talks and their queries are model-written. A line is a sentence, and after a bar, a paraphrase to search for.
"""

import itertools
import json
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download

VOICES = "en_US/ljspeech/medium", "en_US/john/medium", "en_GB/cori/high"
RATE = 22_050
PAUSE_SECONDS = 0.6, 3.6
NOISE = 0.003  # of full scale, as in a quiet room


@dataclass(frozen=True)
class Sentence:
    video: str
    start: float
    text: str
    paraphrase: str


def read() -> dict[str, list[tuple[str, str]]]:
    """Each talk's sentences, with their paraphrases. Most have an empty one."""
    talks = [talk.splitlines() for talk in Path(__file__).with_suffix(".txt").read_text().split("# ")[1:]]
    return {name: [line.partition(" | ")[::2] for line in lines] for name, *lines in talks}


def make(footage: Path, folder: Path) -> list[Sentence]:
    """Once; a later call reads what the first one made."""
    if not (record := folder / "sentences.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        sentences = []
        talks = zip(read().items(), sorted(footage.glob("*.mp4")), strict=False)
        for number, ((name, lines), pictures) in enumerate(talks):
            said, samples = speak(f"talk-{name}", lines, VOICES[number % len(VOICES)], np.random.default_rng(number))
            write(folder / f"talk-{name}.mp4", pictures, samples)
            sentences += said
        record.write_text(json.dumps([asdict(sentence) for sentence in sentences]))
    return [Sentence(**fields) for fields in json.loads(record.read_text())]


def speak(
    video: str, lines: list[tuple[str, str]], voice: str, rng: np.random.Generator
) -> tuple[list[Sentence], np.ndarray]:
    from piper import PiperVoice

    stem = f"en/{voice}/{voice.replace('/', '-')}"
    speaker = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", stem + x) for x in (".onnx", ".onnx.json")))
    parts, sentences = [], []
    for text, paraphrase in lines:
        parts.append(np.zeros(round(rng.uniform(*PAUSE_SECONDS) * RATE)))
        sentences.append(Sentence(video, sum(map(len, parts)) / RATE, text, paraphrase))
        parts += [0.5 * chunk.audio_float_array for chunk in speaker.synthesize(text)]
    samples = np.concatenate([*parts, np.zeros(RATE)])
    return sentences, samples + rng.normal(0, NOISE, len(samples))


def write(path: Path, pictures: Path, samples: np.ndarray) -> None:
    """A frame a second of `pictures`, looped for as long as the sound lasts."""
    with av.open(pictures) as source:
        each_second = {int(frame.time): frame.reformat(320, 240, "yuv420p") for frame in source.decode(video=0)}
    with av.open(path, "w") as output:
        video, audio = output.add_stream("libx264", 1), output.add_stream("aac", RATE, layout="mono")
        video.width, video.height = 320, 240
        for second, frame in zip(range(-(-len(samples) // RATE)), itertools.cycle(each_second.values())):
            picture = av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")
            sound = av.AudioFrame.from_ndarray(samples[None, second * RATE :][:, :RATE].astype("f4"), "fltp", "mono")
            sound.sample_rate, sound.time_base, sound.pts = RATE, Fraction(1, RATE), second * RATE
            output.mux(video.encode(picture) + audio.encode(sound))
        output.mux(video.encode() + audio.encode())
