"""Give every GPU figure, on generated data and random weights. It needs no network, and 35 GB of disk in FOLDER.

To try it on a CPU, add `--share 0.01 --set hidden=16 --set layers=2`.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import generated_store
import numpy as np
import tokenizers
import torch
import transformers
from indexing import write

import momentloc
from momentloc import datasets, models, settings
from momentloc.hardware import Hardware
from momentloc.models.scorer import Example, Video
from momentloc.models.tan.model import Tan
from momentloc.models.tensors import to_device
from momentloc.training.config import resolve
from momentloc.training.learner import Learner, Part

PROGRAM = [sys.executable, Path(__file__).parents[1] / "cli.py"]
CHARADES_EPOCHS = 15
WARM_UP_STEPS = 5
TIMED_STEPS = 20
VIDEO_SECONDS = 60
VIDEO_COUNT = 240  # four hours, so that starting up is a small part
FPS = 30
ENCODERS = 4  # each has threads of its own


def command_seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([str(part) for part in (*PROGRAM, *arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def steps(arguments: argparse.Namespace) -> None:
    """Time a 2D-TAN step of Charades' size in each form. `plain` is the dense network."""
    overrides = settings.read(None, arguments.set, "train")
    sixteen_bits = Hardware.choose(arguments.device)
    for hardware in dict.fromkeys([sixteen_bits.in_32_bits(), sixteen_bits]):
        for form in "plain", "cropped", "tiled", "auto":
            print(f"step, {hardware}, {form}: {step_ms(hardware, overrides | {'map_form': form}):.1f} ms", flush=True)


def compiled_steps(arguments: argparse.Namespace) -> None:
    """Time the cropped form under torch.compile with CUDA graphs. This comes last, since it needs a C compiler."""
    overrides = settings.read(None, arguments.set, "train") | {"map_form": "cropped"}
    hardware = Hardware.choose(arguments.device).in_32_bits()
    if hardware.device.type == "cuda":
        print(f"step, {hardware}, cropped and compiled: {step_ms(hardware, overrides, compiled=True):.1f} ms")


def step_ms(hardware: Hardware, overrides: dict, compiled: bool = False) -> float:
    config, training = resolve("2d-tan", datasets.get("charades"), overrides)
    model = Tan(config, generated_store.FEATURE_DIM, generated_store.WORD_DIM)
    learner = Learner(model, training, hardware)
    if compiled:
        model.map_network.compile(mode="reduce-overhead")
    video = Video("v", 30, read=torch.rand(183, generated_store.FEATURE_DIM).detach)
    example = Example(video, torch.randn(10, generated_store.WORD_DIM), np.array([[5.0, 14.0]]))
    inputs = model.collate([example] * training.batch, slice(None), np.random.default_rng(0))
    parts = [Part(to_device(inputs, hardware.device), share=1, seed=0)]

    for step_count in WARM_UP_STEPS, TIMED_STEPS:
        started = time.perf_counter()
        losses = [learner.step(parts) for _ in range(step_count)]
        losses[-1].item()  # waits for the device
    return 1000 * (time.perf_counter() - started) / TIMED_STEPS


def training(arguments: argparse.Namespace) -> None:
    """Time the whole `train` command for 2D-TAN's 15 epochs, and the second epoch of each other model."""
    store = generated_store.make(arguments.folder / f"store-{arguments.share}", arguments.share)
    for model in models.MODELS:
        run = arguments.folder / f"{model}-{time.time_ns()}"
        command = ["train", "--store", store, "--model", model, "--out", run, "--device", arguments.device]
        if model == "2d-tan":
            seconds = command_seconds(*command, f"--epochs={CHARADES_EPOCHS}", *(f"--set={s}" for s in arguments.set))
            print(f"train, {model}: {seconds:.0f} s for {CHARADES_EPOCHS} epochs")
        else:
            command_seconds(*command, "--epochs=2")
        last_epoch = momentloc.inspect(run)["history"][-1]
        print(f"train, {model}: {last_epoch['seconds']} s an epoch in {last_epoch['precision']}", flush=True)


def indexing(arguments: argparse.Namespace) -> None:
    """Time the whole `index` command on moving 1080p H.264, with a network of the default model's size."""
    folder = arguments.folder / f"index-{time.time_ns()}"
    write_random_siglip(folder / "model")
    video_count = max(round(arguments.share * VIDEO_COUNT), 1)

    def write_video(number: int) -> None:
        write(folder / "videos" / f"{number}.mp4", moving_frames(seed=number), FPS, {"preset": "veryfast"})

    with ThreadPoolExecutor(ENCODERS) as pool:
        list(pool.map(write_video, range(video_count)))

    options = ["--backbone", f"hf:{folder / 'model'}", "--out", folder / "store", "--device", arguments.device]
    seconds = command_seconds("index", folder / "videos", *options)
    print(f"index: {video_count * VIDEO_SECONDS / seconds:.0f} times real time", flush=True)


def moving_frames(seed: int) -> Iterator[np.ndarray]:
    """Pan across random blocks. No two frames of any videos are alike, so every sampled one must be embedded."""
    blocks = np.random.default_rng(seed).integers(16, 236, size=(27, 96), dtype=np.uint8)
    scene = blocks.repeat(40, 0).repeat(40, 1)  # [1080, 3840] brightness
    grey = np.full((540, 1920), 128, np.uint8)  # the two colour planes of yuv420p
    for frame in range(VIDEO_SECONDS * FPS):
        yield np.concatenate([scene[:, frame : frame + 1920], grey])


def write_random_siglip(folder: Path) -> None:
    """The default sizes of transformers' SigLIP are those of the base model. `index` does not use the text side."""
    text = {"vocab_size": 2, "num_hidden_layers": 1, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    transformers.SiglipModel(transformers.SiglipConfig(text_config=text)).save_pretrained(folder)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<pad>": 0, "<unk>": 1}, "<unk>"))
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<pad>"}))
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))


def main() -> None:
    parts = {"steps": steps, "train": training, "index": indexing, "compiled": compiled_steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="for the generated data and the runs")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--share", type=float, default=1, help="of the usual amount of data")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for 2D-TAN")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    device = Hardware.choose(arguments.device).device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "not a GPU"
    print(f"{device} ({name}), torch {torch.__version__}", flush=True)
    for part in arguments.only or parts:
        parts[part](arguments)


if __name__ == "__main__":
    main()
