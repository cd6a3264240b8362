"""Translate a state dict of the 2D-TAN authors' program into ours."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

PREFIXES = {
    "frame_layer.vis_conv.": "clip_projection.",
    "fusion_layer.textual_encoder.": "lstm.",
    "fusion_layer.tex_linear.": "query_projection.",
    "fusion_layer.vis_conv.": "moment_projection.",
    "map_layer.": "map_network.",
    "pred_layer.": "head.",
}
DROP_FINAL_STOP = ("charades", "charades-cd")  # on other datasets, it stays on the last word
FIRST_SCALE_LENGTHS, LATER_SCALE_LENGTHS = 16, 8


def translate(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Raises KeyError for a key that their program does not write."""
    ours = {}
    for key, tensor in theirs.items():
        key = key.removeprefix("module.")
        if chain := re.fullmatch(r"prop_layer\.layers\.(\d+)\.(\d+)\.(\w+)", key):
            scale, position = int(chain[1]), int(chain[2])
            before = FIRST_SCALE_LENGTHS + LATER_SCALE_LENGTHS * (scale - 1) if scale else 0
            ours[f"moment_features.chain.{before + position}.{chain[3]}"] = tensor
            continue
        prefix = next((prefix for prefix in PREFIXES if key.startswith(prefix)), key)
        # Their 1 x 1 convolutions are our linear layers.
        pointwise = tensor.dim() > 2 and prefix != "map_layer."
        ours[PREFIXES[prefix] + key.removeprefix(prefix)] = tensor.flatten(1) if pointwise else tensor
    return ours


def sizes(state: Mapping[str, Tensor]) -> dict[str, Any]:
    """The settings that a translated state dict fixes. Max-pooling has no weights, so it hides N."""

    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, key)) for key in state)

    if "lstm.weight_ih_l0" not in state:
        raise KeyError("textual_encoder")
    found: dict[str, Any] = {
        "hidden": len(state["clip_projection.weight"]),
        "kernel": state["map_network.convs.0.weight"].shape[-1],
        "layers": count(r"map_network\..*\.weight"),
        "lstm_layers": count(r"lstm\.weight_ih.*"),
        "moment_features": "pool",
    }
    if lengths := count(r"moment_features\..*\.weight"):
        doublings = max(lengths - FIRST_SCALE_LENGTHS, 0) // LATER_SCALE_LENGTHS
        found |= {"moment_features": "conv", "clips": min(lengths, FIRST_SCALE_LENGTHS) << doublings}
    return found
