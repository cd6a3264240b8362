"""Is a photo's confidence like a video's? Asks the same queries of some videos, and of their frames taken as photos.

    python benchmarks/photo_confidence.py STORE DOMAIN

STORE is a library of videos of a domain of search/queries.csv, such as web or broadcast. A query counts as present if
one of the store's videos holds it, although the frames that are taken may miss it.
"""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from momentloc.encoders import phrase_bank
from momentloc.kinds import PHOTO_SECONDS
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import ZeroShot, encode_rows
from momentloc.moments import TimedRows
from momentloc.results import LIKELY
from momentloc.scoring.confidence import Scale, Yardstick
from momentloc.store.reader import Store

PHOTO_EVERY_STEPS = (20, 5)


def best_confidences(
    footage: Sequence[Encoded], sentences: Sequence[np.ndarray], bank: phrase_bank.PhraseBank
) -> np.ndarray:
    """The first hit's confidence, for each sentence's word vectors."""
    yardstick = Yardstick.measure(bank, np.concatenate([video.tensors["rows"] for video in footage]))
    confidences = []
    for words in sentences:
        probe = ZeroShot(bank.background).as_query(words)
        best = max(float(probe.curve(video).peaks.max()) for video in footage)
        confidences.append(Scale.of(bank, yardstick, words, probe, best).confidence(best))
    return np.array(confidences)


def main(path: Path, domain: str) -> None:
    store = Store(path)
    with (Path(__file__).with_name("search") / "queries.csv").open() as file:
        queries = [row for row in csv.DictReader(file) if row["domain"] == domain and row["language"] == "en"]
    named = {video for query in queries for video in query["videos"].split()}
    entries = {stem: entry for video, entry in store.videos.items() if (stem := PurePosixPath(video).name) in named}
    is_present = np.array([not entries.keys().isdisjoint(query["videos"].split()) for query in queries])
    vectors, rows_of = store.embedder().text_tower.embed([query["sentence"] for query in queries])
    sentences = [vectors[rows] for rows in rows_of]

    videos = [(store.timed_rows(entry.rows), entry.rows.duration) for entry in entries.values()]
    libraries = {"videos": [encode_rows(rows, seconds) for rows, seconds in videos]}
    for steps in PHOTO_EVERY_STEPS:
        frames = np.concatenate([rows.evenly()[steps // 2 :: steps] for rows, _ in videos])
        libraries[f"photos, one in {steps} steps"] = [
            encode_rows(TimedRows.regular(frame[None], 1), PHOTO_SECONDS) for frame in frames
        ]

    bank = phrase_bank.load(store.embedder())
    print(f"{is_present.sum()} present and {(~is_present).sum()} absent queries")
    for name, footage in libraries.items():
        confidences = best_confidences(footage, sentences, bank)
        present = confidences[is_present]
        absent = confidences[~is_present]
        print(
            f"{len(footage):5} {name:25} present match {np.mean(present >= LIKELY):4.0%} (mean {present.mean():.2f}), "
            f"absent do not {np.mean(absent < LIKELY):4.0%} (mean {absent.mean():.2f})"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
