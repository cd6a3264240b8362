"""Real speech in five languages beside a library of pictures: what comes first, and what pictures lose.

DATA holds real-speech and activitynet-library, which are copied into WORK and indexed there. Nothing was tuned on
either set's queries. The paraphrases and the absent topics (archive_absent.txt) are model-written.
"""

import argparse
import csv
import logging
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from search.domains import RememberingScorer

import momentloc
from momentloc import Library, Moment
from momentloc.moments import iou
from momentloc.scoring.confidence import is_match
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, SPEECH

RECORDING_SUFFIXES = ".ogg", ".wav", ".mp3"
ALL = "ALL"


@dataclass(frozen=True)
class Paraphrase:
    kind: str
    language: str  # of the recording
    sentence: str
    file: str

    def is_answered_by(self, hits: Sequence[Moment]) -> bool:
        return bool(hits) and hits[0].track == SPEECH and Path(hits[0].path or "").name == self.file


def build(data: Path, work: Path, pictures: Path | None, subtitles: Path | None) -> Path:
    folder = work / "archive"
    folder.mkdir(parents=True, exist_ok=True)
    sources = list((data / "activitynet-library").glob("*.mp4"))
    sources += [path for path in (data / "real-speech").iterdir() if path.suffix in RECORDING_SUFFIXES]
    sources += subtitles.glob("*.srt") if subtitles else []
    for path in sources:
        if not (folder / path.name).exists():
            shutil.copyfile(path, folder / path.name)
    store = work / "store"
    if pictures and not store.exists():
        shutil.copytree(pictures, store)
    return momentloc.index(folder, out=store, speech=True)


def paraphrases(data: Path) -> list[Paraphrase]:
    found = []
    for row in _rows(data / "real-speech/clips.csv"):
        english = row["paraphrase"] if row["language"] == "en" else row["english_paraphrase"]
        for kind, sentence in ("own language", row["paraphrase"]), ("English", english):
            if sentence:
                found.append(Paraphrase(kind, row["language"], sentence, row["file"]))
    return found


def report_paraphrases(library: Library, asked: Sequence[Paraphrase]) -> None:
    outcomes = defaultdict(list)
    for each in asked:
        hits = library.search(each.sentence)
        is_first = each.is_answered_by(hits)
        is_first_in_speech = each.is_answered_by(library.search(each.sentence, track=SPEECH))
        for language in each.language, ALL:
            outcomes[each.kind, language].append((is_first, is_first and bool(is_match(hits)), is_first_in_speech))
    print(f"\n{'Paraphrases':24}queries        first  and a match  first in speech alone")
    for (kind, language), own in sorted(outcomes.items()):
        print(f"{kind:14}{language:10}{len(own):7}", *(_share(column) for column in zip(*own, strict=True)))


def report_absent(library: Library) -> None:
    outcomes = defaultdict(list)
    for line in Path(__file__).with_name("archive_absent.txt").read_text("utf-8").splitlines():
        own_language, sentence = line.split(" | ")
        verdicts = [not is_match(library.search(sentence, track=track)) for track in (None, SPEECH, PICTURES)]
        for language in own_language, ALL:
            outcomes[language].append(verdicts)
    print(f"\n{'Absent topics':24}queries     no match    in speech  in pictures")
    for language, own in sorted(outcomes.items()):
        print(f"{language:24}{len(own):7}", *(_share(column) for column in zip(*own, strict=True)))


def report_pictures(library: Library, labels: Sequence[dict[str, str]]) -> None:
    print(f"\n{'Picture queries':24}queries  right video       R1@0.5")
    for title, track in ("without speech", PICTURES), ("with speech", None):
        in_video = []
        in_time = []
        for label in labels:
            [hit] = library.search(label["sentence"], 1, track=track)
            overlap = iou(np.array([[hit.start, hit.end]]), np.array([float(label["start"]), float(label["end"])]))
            in_video.append(hit.track == PICTURES and Path(hit.path or "").name == label["video"])
            in_time.append(in_video[-1] and overlap.item() >= 0.5)
        print(f"{title:24}{len(labels):7}", _share(in_video), _share(in_time))


def _share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes):5} {np.mean(outcomes):6.1%}"


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--pictures", type=Path, metavar="STORE", help="start from a copy of this store of the library")
    parser.add_argument("--subtitles", type=Path, metavar="FOLDER", help="SRT files that take Whisper's place")
    arguments = parser.parse_args()
    store = Store(build(arguments.data, arguments.work, arguments.pictures, arguments.subtitles))
    logging.getLogger("momentloc").setLevel(logging.ERROR)
    library = Library(RememberingScorer(store, arguments.work / "sentences.npz"), store)
    print(f"{len(library.videos())} files, of which {len(store.rows(SPEECH))} have speech")
    report_paraphrases(library, paraphrases(arguments.data))
    report_absent(library)
    report_pictures(library, _rows(arguments.data / "activitynet-library/annotations.csv"))


if __name__ == "__main__":
    main()
