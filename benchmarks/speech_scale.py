"""How a speech search's time grows with the library, and how much of an exact scan's top 10 the index finds.

STORE is any library, and gives only its recipe. The generated stores are made in WORK the first time; 1,000 hours take
2.7 GB. Their words follow Zipf's law, and begin with those of the talks. Each line's vector mixes that of a sentence of
the talks, that of its stretch's topic, and noise. The queries go through the real encoder.
"""

import argparse
import shutil
import statistics
import time
from collections import Counter
from pathlib import Path

import numpy as np
import talks

import momentloc
from momentloc.encoders.speech import meaning
from momentloc.media.lines import Line, words
from momentloc.moments import TimedRows, unit
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, Folder, Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer, writing
from momentloc.tracks import speech_index

VIDEO_SECONDS = 3600
VIDEO_LINES = 750  # 150 words a minute
LINE_WORDS = 12
TOPIC_LINES = 25
VOCABULARY = 100_000
SENTENCE_SHARE, TOPIC_SHARE, NOISE_SHARE = 0.6, 0.55, 0.55
TOP = 10
QUERIES_OF_A_KIND = 20
RECALL_QUERIES = 10  # An exact scan of 1,000 hours takes seconds.
ROUNDS = 3


class Speaker:
    """Makes up the lines of one video after another."""

    def __init__(self, sentences: list[str], vectors: np.ndarray) -> None:
        self._rng = np.random.default_rng(0)
        self._vectors = vectors  # [sentences, H]
        self._noise = unit(self._rng.standard_normal((50_000, vectors.shape[1]), np.float32))
        real = [word for word, _ in Counter(words(" ".join(sentences))).most_common()]
        self.vocabulary = np.array(real + [f"w{rank}" for rank in range(len(real), VOCABULARY)])
        shares = 1 / np.arange(1, VOCABULARY + 1)
        self._cumulative_shares = np.cumsum(shares / shares.sum())[:-1]

    def lines(self) -> list[Line]:
        ranks = self._cumulative_shares.searchsorted(self._rng.random((VIDEO_LINES, LINE_WORDS)))
        texts = [" ".join(own) + "." for own in self.vocabulary[ranks].tolist()]
        seconds = VIDEO_SECONDS / VIDEO_LINES
        return [Line(number * seconds, (number + 0.9) * seconds, text) for number, text in enumerate(texts)]

    def vectors(self) -> np.ndarray:
        """`[VIDEO_LINES, H]`."""
        topic_count = VIDEO_LINES // TOPIC_LINES
        topics = unit(self._some(self._vectors, topic_count) + self._some(self._noise, topic_count))
        mixed = SENTENCE_SHARE * self._some(self._vectors, VIDEO_LINES)
        mixed += TOPIC_SHARE * topics.repeat(TOPIC_LINES, 0)
        mixed += NOISE_SHARE * self._some(self._noise, VIDEO_LINES)
        return unit(mixed)

    def _some(self, rows: np.ndarray, count: int) -> np.ndarray:
        return rows[self._rng.integers(len(rows), size=count)]


def make(path: Path, like: Store, hours: int) -> Path:
    """Unless it is there. A store that was cut short is made again."""
    if path.exists():
        return path
    unfinished = path.with_name(f"{path.name}-unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    model = meaning.pinned()
    sentences = [text for talk in talks.read().values() for text, _ in talk]
    if not (saved := path.with_name("sentences.npy")).exists():
        np.save(saved, meaning.loaded(model).embed(sentences))
    speaker = Speaker(sentences, np.load(saved))
    with writing(unfinished, like.dataset.name, like.pictures) as writer:
        writer.set_facts(source=like.facts.source, model_folder=like.facts.model_folder)
        writer.add_folders([Folder(0, str(path))])
        writer.follow_track(SPEECH, {"meaning": model})
        picture = like.timed_rows(next(iter(like.videos.values())).rows, range(1))
        names = [Name(f"v{n}", f"v{n}", f"v{n}", 0, f"v{n}.mp4", "1:1") for n in range(hours)]
        writer.add_shard(write_shard(unfinished, [Features(x.content, picture, VIDEO_SECONDS) for x in names]), names)
        with writer.transaction():
            for name in names:
                _add_speech(writer, name, speaker)
        speech_index.update(writer)
    return unfinished.rename(path)


def _add_speech(writer: Writer, name: Name, speaker: Speaker) -> None:
    """In a shard of its own, as `index` saves it."""
    lines = speaker.lines()
    seconds = np.array([(line.start, line.end) for line in lines])
    rows = TimedRows(speaker.vectors(), seconds, step_count=len(lines), step_seconds=1)
    writer.replace_rows(write_shard(writer.path, [Features(name.content, rows, VIDEO_SECONDS)], SPEECH))
    writer.lines(SPEECH).replace(name.content, lines)


def queries(library: momentloc.Library) -> dict[str, list[str]]:
    """The same for every size, since every store begins with the same video."""
    paraphrases = [paraphrase for talk in talks.read().values() for _, paraphrase in talk if paraphrase]
    said = [words(line.line) for line in library.transcript("v0")[:QUERIES_OF_A_KIND]]
    common = [word for word, _ in Counter(words(" ".join(paraphrases))).most_common(QUERIES_OF_A_KIND)]
    return {
        "paraphrases": paraphrases[:QUERIES_OF_A_KIND],
        "two words": [" ".join(own[:2]) for own in said],
        "quoted phrases": ['"' + " ".join(own[:4]) + '"' for own in said],
        "quoted common words": [f'"{word}"' for word in common],
    }


def search_seconds(library: momentloc.Library, sentence: str) -> float:
    start = time.perf_counter()
    library.search(sentence, TOP, track=SPEECH)
    return time.perf_counter() - start


def recall(library: momentloc.Library, sentence: str) -> float:
    found, exact = (
        {(hit.video, hit.start) for hit in library.search(sentence, TOP, track=SPEECH, exact=is_exact)}
        for is_exact in (False, True)
    )
    return len(found & exact) / len(exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, metavar="STORE")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--hours", type=int, nargs=2, default=[100, 1000])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    libraries = {}
    for hours in arguments.hours:
        start = time.perf_counter()
        path = make(arguments.work / f"speech-{hours}", Store(arguments.store), hours)
        print(f"{hours} hours: ready in {time.perf_counter() - start:.0f} s", flush=True)
        libraries[hours] = momentloc.open_library(path)
    for hours, library in libraries.items():
        print(f"{hours} hours: the first search takes {search_seconds(library, 'good morning'):.2f} s")

    asked = queries(libraries[arguments.hours[0]])
    for kind, sentences in asked.items():
        # The sizes take turns, so that a busy machine slows both alike.
        timed = [[search_seconds(each, x) for each in libraries.values()] for x in sentences * ROUNDS]
        small, large = map(statistics.median, zip(*timed, strict=True))
        print(
            f"{kind:20} median {1000 * small:.0f} ms and {1000 * large:.0f} ms: {large / small:.2f} times", flush=True
        )
    for hours, library in libraries.items():
        share = statistics.mean(recall(library, sentence) for sentence in asked["paraphrases"][:RECALL_QUERIES])
        print(f"{hours} hours: the index finds {share:.1%} of the exact top {TOP}")


if __name__ == "__main__":
    main()
