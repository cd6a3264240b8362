"""Make a store of Charades-STA's training size and VGG's shapes from random numbers. It takes 16 GB of disk."""

import tempfile
from pathlib import Path

import h5py
import numpy as np

import momentloc

VIDEOS = 5338
QUERIES = 12408
ROWS_PER_SECOND = 6
FEATURE_DIM = 4096
WORD_DIM = 300
VOCABULARY = 1000
POOL_ROWS = 20_000  # each video is another stretch of these rows, so that the file to import is small


def make(store: Path, share: float = 1) -> Path:
    """Return the store, which is made unless it exists. `share` scales the numbers of videos and queries."""
    if store.exists():
        return store
    rng = np.random.default_rng(0)
    durations_seconds = rng.normal(30.5, 7, round(share * VIDEOS)).clip(6, 120)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_features(folder / "features.h5", durations_seconds, rng)
        _write_labels(folder / "annotations.csv", durations_seconds, round(share * QUERIES), rng)
        _write_words(folder / "words.txt", rng)
        momentloc.extract("custom", features=folder / "features.h5", words=str(folder / "words.txt"), out=store)
    return store


def _write_features(path: Path, durations_seconds: np.ndarray, rng: np.random.Generator) -> None:
    with h5py.File(path.with_name("pool.hdf"), "w") as file:
        file["pool"] = rng.random((POOL_ROWS, FEATURE_DIM), np.float32)
        pool = h5py.VirtualSource(file["pool"])
    with h5py.File(path, "w") as file:
        for video, seconds in enumerate(durations_seconds):
            row_count = round(seconds * ROWS_PER_SECOND)
            layout = h5py.VirtualLayout((row_count, FEATURE_DIM), np.float32)
            layout[:] = pool[video : video + row_count]
            file.create_virtual_dataset(f"v{video}", layout)


def _write_labels(path: Path, durations_seconds: np.ndarray, count: int, rng: np.random.Generator) -> None:
    lines = ["video,start,end,sentence,split,duration"]
    for query in range(count):
        video = query % len(durations_seconds)
        seconds = durations_seconds[video]
        start = rng.uniform(0, 0.7 * seconds)
        sentence = " ".join(f"w{word}" for word in rng.integers(VOCABULARY, size=rng.integers(4, 11)))
        lines.append(f"v{video},{start:.1f},{start + 0.27 * seconds:.1f},{sentence},train,{seconds:.2f}")
    path.write_text("\n".join(lines))


def _write_words(path: Path, rng: np.random.Generator) -> None:
    with path.open("w") as file:
        for word in range(VOCABULARY):
            print(f"w{word}", *rng.normal(0, 0.4, WORD_DIM).round(4), file=file)
