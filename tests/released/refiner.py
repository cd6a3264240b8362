"""An adapted run of format 2 with hundreds of labels also has a network. This is what one was asked."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("e2ad874-refiner")
DIM = 8
SECONDS = 90
WORDS = np.eye(DIM, dtype=np.float32)[[1, 0]]


def rows(seed):
    return (np.random.default_rng(seed).normal(0, 0.02, (SECONDS, DIM)).cumsum(0) + 1).astype(np.float32)


def answers(scorer, video_class, rows_class):
    videos = [video_class.of("v", SECONDS, lambda seed=seed: rows_class.regular(rows(seed), 1)) for seed in range(5)]
    return [found.tolist() for found in scorer.predict(scorer.encode(videos), [scorer.as_query(WORDS)] * 5, 3)]
