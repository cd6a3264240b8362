"""An image-text store of imported rows, in which it is known where each colour shows and how strongly."""

from pathlib import Path

import h5py
import numpy as np
from support import cli

import momentloc
from momentloc.encoders import phrase_bank
from momentloc.encoders.phrase_bank import PhraseBank
from momentloc.encoders.text.tower import TextTower

AXES = np.eye(16, dtype=np.float32)
WORDS = {"red": AXES[0], "green": AXES[1], "blue": AXES[2]}
BANK = PhraseBank(names=np.concatenate([AXES[4:14], -AXES[4:14]]), sentences=AXES[14:15], nonsense=AXES[15:])
LONG_SENTENCE = "blue is a colour that none of these videos shows"
SECONDS = 900
# The colour, the start and the strength of each event. It lasts 6 s.
EVENTS = {
    "first": [("red", 100, 0.16), ("red", 400, 0.14), ("green", 700, 0.15)],
    "second": [("red", 200, 0.13)],
    "spare": [("red", 100, 0.15)],
    "taught": [("red", 100, 0.15)],
}
LABELS = [
    "first,100,106,red,test",
    "first,400,406,red,test",
    "first,700,706,green,test",
    "second,200,206,red,test",
    "second,600,600.01,red,test",
    "taught,100,106,red,train",
]


def extract_known_rows(model, monkeypatch, labels=LABELS, *options):
    """A sentence means the axis of its first word. Returns the store."""

    def embed(_, sentences):
        vectors = np.array([WORDS[sentence.split()[0]] for sentence in sentences])
        return vectors, list(np.arange(len(sentences))[:, None])

    monkeypatch.setattr(TextTower, "embed", embed)
    monkeypatch.setattr(TextTower, "dim", 16)
    monkeypatch.setattr(phrase_bank, "load", lambda _: BANK)
    rng = np.random.default_rng(0)
    with h5py.File("rows.h5", "w") as file:
        for video, events in EVENTS.items():
            rows = AXES[15] + rng.normal(0, 0.02, (SECONDS, 16)) * (np.arange(16) > 3)
            for colour, start, strength in events:
                rows[start : start + 6] += strength * WORDS[colour] + 0.3 * AXES[3]
            file[video] = rows
    # An imported video needs a label to come in. The spare one's is deleted below.
    lines = [f"{label},{SECONDS}" for label in [*labels, "spare,0,1,blue,train"]]
    Path("labels.csv").write_text("\n".join(["video,start,end,sentence,split,duration", *lines]))
    features = "--features", "rows.h5", "--annotations", "labels.csv"
    store = Path("work/stores/known")
    cli("extract", "--dataset", "custom", *features, "--text-model", f"hf:{model}", "--out", store, *options)
    editor = momentloc.open_library(store).labels
    editor.change(delete=[label.id for label in editor.all() if label.sentence == "blue"])
    return store
