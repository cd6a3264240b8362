"""Run from this folder with e2ad874 on the path, to write e2ad874-refiner."""

import json

import numpy as np
import refiner
import torch
from momentloc.models.refiner import Refiner

from momentloc.models.adapted import Adapted, Lessons
from momentloc.models.scorer import Video
from momentloc.moments import TimedRows
from momentloc.runs.adapted import save_scorer

torch.manual_seed(0)
network = Refiner(refiner.DIM, window_seconds=40).eval()
for layer in network.boundaries.heads, network.boundaries.length_prior:
    torch.nn.init.normal_(layer.weight)
sentences = refiner.WORDS[-1:]
lessons = Lessons(
    sentences, 0.1 * refiner.WORDS[:1], np.zeros((1, 9)), np.arange(9) == 3, np.array(1), np.array([1, 2])
)
scorer = Adapted(np.zeros(refiner.DIM, np.float32), lessons, network)
save_scorer(scorer, refiner.FOLDER)
answers = refiner.answers(scorer, Video, TimedRows)
assert answers != refiner.answers(Adapted(scorer.background, lessons), Video, TimedRows)
(refiner.FOLDER / "answers.json").write_text(json.dumps(answers))
