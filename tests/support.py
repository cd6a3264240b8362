"""Small real files for tests, and a way to run the command line."""

import json
import socket
import sys
import time
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import torch
from click.testing import CliRunner

import momentloc
from momentloc.cli import main
from momentloc.downloads import DownloadError
from momentloc.media import transcoder
from momentloc.models.scorer import Example, Video
from momentloc.store.reader import Store

ROOT = Path(__file__).parents[1]
PROGRAM = [sys.executable, str(ROOT / "cli.py")]
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
WORDS = ["the", "a", "light", "is", *COLOURS]
TINY_BACKBONE = [
    "--backbone",
    "timm:test_resnet",
    "--weights",
    "random",
    "--set",
    "image_size=32",
    "--precision",
    "fp32",
]
TINY_MODELS = {
    "2d-tan": {"hidden": 8, "layers": 2, "kernel": 3},
    "role": {"hidden": 8, "attention_size": 8, "mlp_size": 16},
    "span": {"hidden": 16, "members": 2},
    "mcn": {"hidden": 8, "mlp_size": 16, "embedding_size": 8},
    "ctrl": {"hidden": 8, "mlp_size": 16},
}
# Enough to solve `write_learnable_features` in seconds.
LEARNERS = {
    "2d-tan": {"hidden": 24, "kernel": 1, "layers": 1, "lstm_layers": 1, "min_iou": 0.3, "batch": 4, "epochs": 25},
    "role": TINY_MODELS["role"] | {"mlp_size": 64, "batch": 8, "epochs": 15},
    "span": {"hidden": 32, "members": 1, "feature_dropout": 0.1, "batch": 8, "epochs": 12},
    "mcn": {"hidden": 16, "mlp_size": 64, "embedding_size": 8, "window_seconds": (6, 12), "batch": 8, "epochs": 15},
    "ctrl": {"hidden": 16, "mlp_size": 32, "batch": 8, "epochs": 12},
}


def learn(store, model, out=None):
    return momentloc.train(
        store, model=model, out=out, precision="fp32", settings=LEARNERS[model] | {"lr": 1e-2, "patience": 0}
    )


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    torch.set_flush_denormal(False)  # the command line set it for this whole process
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def refusal(*arguments):
    """The error message, which must be short."""
    message = cli(*arguments, status=1).stderr.partition("Error: ")[2]
    assert 1 <= len(message.splitlines()) <= 2
    return message


@contextmanager
def skip_without_download():
    """Around the loading of a real model. Any other error is a failure."""
    import pytest  # not at the top, since the check of the wheel uses this module without it

    try:
        yield
    except DownloadError as error:
        pytest.skip(str(error))


def sets(values):
    return [part for key, value in values.items() for part in ("--set", f"{key}={value}")]


def write_video(path, seed=0, seconds=6, fps=5):
    """Three colours in turn, over a texture that makes every frame different. Returns them with their spans."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(list(COLOURS)).tolist()
    count = round(seconds * fps)
    textures = rng.integers(0, 30, (count, 4, 6, 1)).repeat(8, 1).repeat(8, 2)
    frames = [(textures[n] + COLOURS[order[3 * n // count]]).astype(np.uint8) for n in range(count)]
    transcoder.write(path, frames, Fraction(fps))
    return [(colour, index * seconds / 3, (index + 1) * seconds / 3) for index, colour in enumerate(order)]


def write_footage(folder, count, seconds=6):
    """Videos and their annotations.csv; the last two are the test split."""
    rows = ["video,start,end,sentence,split"]
    for n in range(count):
        for colour, start, end in write_video(folder / f"v{n:02d}.mp4", n, seconds):
            rows.append(f"v{n:02d},{start},{end},the light is {colour},{'test' if n >= count - 2 else 'train'}")
    (folder / "annotations.csv").write_text("\n".join(rows))
    return folder


def write_vectors(path, seed=0):
    rng = np.random.default_rng(seed)
    path.write_text("".join(f"{word} {' '.join(f'{x:.4f}' for x in rng.normal(size=8))}\n" for word in WORDS))
    return path


def write_learnable_features(folder, videos=40):
    """Features in which a colour's channel is high during its moment. Returns extract's arguments."""
    rng = np.random.default_rng(0)
    rows = ["video,start,end,sentence,split,duration"]
    folder.mkdir(exist_ok=True)
    with h5py.File(folder / "features.h5", "w") as file:
        for n in range(videos):
            features = rng.normal(0, 0.2, (24, 6))
            for slot, colour in zip(rng.permutation(4), COLOURS, strict=False):
                features[6 * slot : 6 * slot + 6, list(COLOURS).index(colour)] += 2
                split = "test" if n % 4 == 0 else "train"
                rows.append(f"v{n},{6 * slot},{6 * slot + 6},the light is {colour},{split},24")
            file[f"v{n}"] = features
    (folder / "annotations.csv").write_text("\n".join(rows))
    return ["--dataset", "custom", "--features", folder / "features.h5", "--words", write_vectors(folder / "words.txt")]


def random_example(seed, seconds=30.0, words=4):
    generator = torch.Generator().manual_seed(seed)
    rows = torch.randn(round(seconds), 6, generator=generator)
    start = float(torch.rand((), generator=generator)) * seconds / 2
    moment = np.array([[start, start + min(seconds / 3, 8)]])
    return Example(Video(f"v{seed}", seconds, lambda: rows), torch.randn(words, 5, generator=generator), moment)


def features_of(path):
    store = Store(path)
    return {video: store.features(video) for video in store.videos}


def assert_same_features(path, expected):
    found = features_of(path)
    assert found.keys() == expected.keys()
    for video, rows in expected.items():
        np.testing.assert_allclose(found[video], rows, atol=1e-5, rtol=1e-4)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write_image_text_model(folder, family="siglip"):
    """A tiny model with random weights, in the real files of its family."""
    import tokenizers
    import transformers

    vocabulary = {word: n for n, word in enumerate(["<pad>", "<unk>", *WORDS, "<eos>"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    end = [("<eos>", vocabulary["<eos>"])]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A <eos>", special_tokens=end)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {"vocab_size": len(vocabulary), "pad_token_id": 0, "bos_token_id": None, "eos_token_id": end[0][1]}
    parts = {
        "text_config": sizes | ids | {"max_position_embeddings": 8},
        "vision_config": sizes | {"image_size": 32, "patch_size": 16},
    }
    torch.manual_seed(0)
    if family == "clip":
        model = transformers.CLIPModel(transformers.CLIPConfig(**parts, projection_dim=12))
    else:
        model = transformers.SiglipModel(transformers.SiglipConfig(**parts))
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<pad>"}))
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return model.eval()
