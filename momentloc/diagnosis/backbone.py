"""Check a backbone on the device against plain torch on the CPU, and time it."""

import numpy as np
import torch

from momentloc.diagnosis.measurement import Measurement, calls_per_second, relative_difference
from momentloc.encoders import backbones
from momentloc.encoders.network import Network
from momentloc.hardware import Hardware

BACKBONE = "timm:vit_base_patch16_siglip_224"  # has the layers of the picture side of `index`'s default model
COMPARED_FRAMES = 2
CPU_FRAMES = 4  # in a timed batch; a full one would take a small CPU many seconds
BLOCKS = 8  # along each side of a frame
TOLERANCES = {"fp32": 0.001, "fp16": 0.05, "bf16": 0.05}


def check(device: str) -> Measurement:
    hardware = Hardware.for_backbone(device)
    module, preprocessing = backbones.load(backbones.get(BACKBONE), "random")
    compared = _clips(COMPARED_FRAMES, preprocessing.crop)
    with torch.inference_mode():  # This comes first, because a `Network` changes its module.
        expected = module(torch.from_numpy(preprocessing.normalise(compared[:, 0]))).numpy()

    network = Network(module, preprocessing, hardware)
    frame_count = CPU_FRAMES if hardware.device.type == "cpu" else network.batch
    clips = _clips(frame_count, preprocessing.crop)
    clips[:COMPARED_FRAMES] = compared
    found = network(clips)[:COMPARED_FRAMES]
    return Measurement(
        work=f"a network like SigLIP 2 base with random weights, {frame_count} frames at a time",
        device=str(hardware.device),
        precision=hardware.precision,
        difference=relative_difference(found, expected),
        speed=frame_count * calls_per_second(lambda: network(clips)),
        unit="frames a second",
        tolerance=TOLERANCES[hardware.precision],
        reference="plain fp32 on the CPU",
    )


def _clips(count: int, side: int) -> np.ndarray:
    """`[count, 1, side, side, 3]` bytes of coloured blocks. A network would give fine noise nearly one row."""
    colours = np.random.default_rng(0).integers(256, size=(count, 1, BLOCKS, BLOCKS, 3), dtype=np.uint8)
    return colours.repeat(side // BLOCKS, 2).repeat(side // BLOCKS, 3)
