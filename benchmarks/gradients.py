"""Compare 2D-TAN's gradient in 16 bits with that in fp32, layer by layer, on one batch of a run's training queries.

Each figure is the length of the difference, as a percentage of the fp32 gradient's length.
"""

import argparse
from pathlib import Path

import numpy as np
from torch import Tensor

from momentloc.hardware import Hardware
from momentloc.models.base import Inputs, Model
from momentloc.models.tensors import to_device
from momentloc.runs import lookup, weights
from momentloc.runs.run import Run
from momentloc.scoring.examples import Labelled

BATCH = 32
FP16_LOSS_SCALE = 2**16  # where the scaler starts
# The precision of all but the map network, that of the map network, and its form.
VARIANTS = {
    "bf16 tiled": ("bf16", "bf16", "tiled"),
    "bf16 dense": ("bf16", "bf16", "cropped"),
    "bf16 map only": ("fp32", "bf16", "tiled"),
    "bf16 but map": ("bf16", "fp32", "tiled"),
    "fp16 tiled": ("fp16", "fp16", "tiled"),
    "fp32 dense": ("fp32", "fp32", "cropped"),
}


def gradients(model: Model, inputs: Inputs, precision: str, map_precision: str, form: str) -> dict[str, Tensor]:
    """Return the gradient of each layer's weights."""
    network = model.map_network
    outer = Hardware(model.device, precision)
    inner = Hardware(model.device, map_precision)

    def forward(features: Tensor) -> Tensor:
        with inner.autocast():
            return getattr(network, form)(features)

    network.forward = forward
    scale = FP16_LOSS_SCALE if precision == "fp16" else 1
    model.zero_grad()
    with outer.autocast():
        loss = model.loss(inputs)
    with outer.rounding():
        (scale * loss).backward()
    layers = {name: weight for name, weight in model.named_parameters() if name.endswith((".weight", "weight_ih_l0"))}
    return {name: weight.grad.double() / scale for name, weight in layers.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="of 2D-TAN; train with --epochs 0 for the first weights")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    run = Run.load(arguments.run)
    model = weights.load_best(run).to(Hardware.choose(arguments.device).device).train()
    examples = Labelled.for_scorer(lookup.store_for(run, None), run).split("train")
    rng = np.random.default_rng(0)
    batch = [examples[index] for index in rng.choice(len(examples), BATCH, replace=False)]
    inputs = to_device(model.collate(batch, slice(None), rng), model.device)

    exact = gradients(model, inputs, "fp32", "fp32", "tiled")
    others = [gradients(model, inputs, *variant) for variant in VARIANTS.values()]
    print(f"{'':32}{'length':>9}", *(f"{name:>14}" for name in VARIANTS))
    for layer, gradient in exact.items():
        errors = [100 * (other[layer] - gradient).norm() / gradient.norm() for other in others]
        print(f"{layer:32}{gradient.norm():9.1e}", *(f"{error:14.2f}" for error in errors))


if __name__ == "__main__":
    main()
