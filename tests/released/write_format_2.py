"""Write e2ad874/ beside this script: synthetic stores and runs of format 2, their answers and the public surface.

It ran once, on the code of e2ad874, and what it wrote is never written again. To repeat it, put this folder's scripts,
as they were first committed, into a checkout of e2ad874:

PYTHONPATH=CHECKOUT:CHECKOUT/tests python CHECKOUT/tests/released/write_format_2.py
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from PIL import Image
from released import format_2, surface
from released.format_2 import FP32_FLAGS, RELEASE, RUNS, WRITTEN_IN
from support import (
    COLOURS,
    TINY_BACKBONE,
    TINY_MODELS,
    cli,
    sets,
    write_footage,
    write_image_text_model,
    write_learnable_features,
    write_video,
)

import momentloc

HOME, TRIPS = Path("footage/home"), Path("footage/trips")
IMAGE_TEXT_MODEL = "momentloc-tests/tiny-siglip"
SENTENCE_ENCODER = "sentence-transformers/all-mpnet-base-v2"  # the name that `index --speech` asks for
REVISION = "0123456789" * 4
# Enough learning to pull scores apart, so that rounding does not decide their order.
SETTINGS = {"span": {"lr": 0.01, "batch": 4}, "2d-tan": {"lr": 0.03, "batch": 2, "hidden": 16}}
SAID = {
    "talk.srt": ["Welcome, all.", "The invoice is", "due on Friday.", "Ask Zoë about it."],
    "cook.en.srt": ["Friday is due for rain.", "Stir the soup.", "Add salt and pepper."],
}


def hub_folder(name):
    """Where the hub's cache keeps the files of a model."""
    model = Path("hub", "models--" + name.replace("/", "--"))
    (model / "refs").mkdir(parents=True)
    (model / "refs" / "main").write_text(REVISION)
    return model / "snapshots" / REVISION


def write_sentence_encoder(folder):
    text = " ".join(line for lines in SAID.values() for line in lines)
    words = sorted({word.strip(".,") for word in text.lower().split()})
    vocabulary = {word: n for n, word in enumerate(["<pad>", "<unk>", ".", ",", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    sizes = {"hidden_size": 48, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.MPNetConfig(vocab_size=len(vocabulary), max_position_embeddings=130, **sizes)
    model = transformers.MPNetModel(config)
    model.embeddings.word_embeddings.weight.data *= 10  # or all sentences are alike, and speech wins every search
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))


def write_subtitles(path, lines):
    cues = [f"{n + 1}\n00:00:{2 * n:02},000 --> 00:00:{2 * n + 2:02},000\n{line}\n" for n, line in enumerate(lines)]
    path.write_text("\n".join(cues))


def index(folder, *options, out="library"):
    format_2.set_times()
    cli("index", folder, "--out", out, "--workers", 1, *FP32_FLAGS, *options)


def write_library():
    write_image_text_model(hub_folder(IMAGE_TEXT_MODEL))
    write_sentence_encoder(hub_folder(SENTENCE_ENCODER))

    write_footage(HOME, 14, seconds=12)
    index(HOME, "--backbone", f"hf:{IMAGE_TEXT_MODEL}")

    [(colour, _, _), *_] = write_video(TRIPS / "talk.mp4", 20, seconds=30)
    write_video(TRIPS / "cook.mp4", 21, seconds=12)
    for name, lines in SAID.items():
        write_subtitles(TRIPS / name, lines)
    shutil.copy(HOME / "v01.mp4", TRIPS / "copy.mp4")
    (TRIPS / "broken.mp4").write_text("not a video")
    index(TRIPS, "--speech")

    labels = momentloc.open_library("library").labels
    [first, second, _] = [label for label in labels.all() if label.video == "v03"]
    labels.add("trips/talk", 0, 10, f"the light is {colour}")
    labels.add("v03", 0.5, 4, first.sentence)
    labels.add("v03", 1, 3, second.sentence, "rejected")
    labels.add("trips/talk", 2, 6, "the invoice", "collected")
    labels.add("v03", 4, 8, "", "collected")
    mistake = labels.add("v00", 0, 2, "a blue light")
    from_file = labels.all()[1]
    labels.change(delete=[from_file.id, mistake.id])

    (HOME / "kitchen").mkdir()
    (HOME / "v03.mp4").rename(HOME / "kitchen" / "renamed.mp4")
    (HOME / "v05.mp4").unlink()
    write_video(HOME / "late.mp4", 22)  # too little for the search index to take it in
    index(HOME)

    assert momentloc.adapt("library")["adapted"]
    Image.new("RGB", (48, 32), COLOURS["green"]).save("picture.png")
    Path("queries.csv").write_text("video,sentence\nkitchen/renamed,the light is blue\ntrips/talk,a red light\n")


def write_own_library():
    write_image_text_model(Path("own-model"), "clip")
    Path("few.csv").write_text("video,start,end,sentence\nv00,0,2,a red light\n")
    index("footage/clips", "--backbone", "hf:own-model", out="own-library")
    assert not momentloc.adapt("own-library", annotations="few.csv")["adapted"]
    Path("few.csv").unlink()


def write_trained():
    features = write_learnable_features(Path("features"), 8)
    videos = "--dataset", "custom", "--videos", "footage/clips", "--words", "features/words.txt"
    cli("extract", *videos, *TINY_BACKBONE, "--workers", 1, "--out", "store")
    cli("extract", *features, "--out", "imported")
    for run, store in RUNS.items():
        model = Path(run).name
        settings = sets(TINY_MODELS[model] | SETTINGS[model])
        cli("train", "--store", store, "--model", model, "--out", run, "--epochs", 2, *settings, *FP32_FLAGS)
        shutil.rmtree(Path(run, "tensorboard"))  # its files are named after the host


def in_a_copy(function):
    """As the tests will call it."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), pytest.MonkeyPatch.context() as monkeypatch:
        format_2.unpack(monkeypatch)
        return format_2.plain(function())


def write_record(name, record):
    """One line for each entry of each part."""
    parts = []
    for part, entries in record.items():
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
        parts.append(f" {json.dumps(part)}: {{\n" + ",\n".join(lines) + "\n }")
    (RELEASE / name).write_text("{\n" + ",\n".join(parts) + "\n}\n")


def write_stores_and_runs():
    Path(WRITTEN_IN).mkdir()
    with chdir(WRITTEN_IN), pytest.MonkeyPatch.context() as monkeypatch:
        format_2.prepare(monkeypatch)
        write_footage(Path("footage/clips"), 5)
        write_library()
        write_own_library()
        write_trained()
    shutil.copytree(WRITTEN_IN, RELEASE)
    shutil.rmtree(WRITTEN_IN)


def write_answers():
    questions = format_2.QUESTIONS | format_2.WRITES
    write_record("answers.json", {name: in_a_copy(ask) for name, ask in questions.items()})
    write_record("surface.json", in_a_copy(surface.describe))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MOMENTLOC_CACHE"] = cache
        write_stores_and_runs()
        write_answers()
