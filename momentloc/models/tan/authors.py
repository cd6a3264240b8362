"""Translating a state dict of the 2D-TAN authors' program into ours."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

# The start of each of their keys, and the start of ours.
PREFIXES = {
    "frame_layer.vis_conv.": "clip_projection.",
    "fusion_layer.textual_encoder.": "lstm.",
    "fusion_layer.tex_linear.": "query_projection.",
    "fusion_layer.vis_conv.": "moment_projection.",
    "map_layer.": "map_network.",
    "pred_layer.": "head.",
}
# On these datasets their program drops a sentence's full stop. On the others, it stays on the last word.
DROP_FINAL_STOP = ("charades", "charades-cd")
# They group the convolutions of the moment features by scale, where we have one chain. These are the groups' sizes.
FIRST_SCALE_LENGTHS = 16
LATER_SCALE_LENGTHS = 8
CHAIN_KEY = re.compile(r"prop_layer\.layers\.(?P<scale>\d+)\.(?P<position>\d+)\.(?P<name>\w+)")


def translate(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return their weights under our keys. Raise KeyError for a key that their program does not write."""
    ours = {}
    for key, tensor in theirs.items():
        key = key.removeprefix("module.")  # added by DataParallel
        in_chain = CHAIN_KEY.fullmatch(key)
        if in_chain:
            index = _lengths_before(int(in_chain["scale"])) + int(in_chain["position"])
            ours[f"moment_features.chain.{index}.{in_chain['name']}"] = tensor
            continue

        prefix = _prefix_of(key)
        # Outside the map network, their convolutions are 1 x 1, and are our linear layers.
        if tensor.dim() > 2 and prefix != "map_layer.":
            tensor = tensor.flatten(1)
        ours[PREFIXES[prefix] + key.removeprefix(prefix)] = tensor
    return ours


def sizes(state: Mapping[str, Tensor]) -> dict[str, Any]:
    """Return the settings that a translated state dict fixes. Max-pooling has no weights, so it leaves `clips` open."""
    if "lstm.weight_ih_l0" not in state:
        raise KeyError("textual_encoder")
    found: dict[str, Any] = {
        "hidden": len(state["clip_projection.weight"]),
        "kernel": state["map_network.convs.0.weight"].shape[-1],
        "layers": _count_keys(state, r"map_network\..*\.weight"),
        "lstm_layers": _count_keys(state, r"lstm\.weight_ih.*"),
        "moment_features": "pool",
    }
    chain_length = _count_keys(state, r"moment_features\..*\.weight")
    if chain_length:
        later_scales = max(chain_length - FIRST_SCALE_LENGTHS, 0) // LATER_SCALE_LENGTHS
        found["moment_features"] = "conv"
        found["clips"] = min(chain_length, FIRST_SCALE_LENGTHS) * 2**later_scales
    return found


def _lengths_before(scale: int) -> int:
    if scale == 0:
        return 0
    return FIRST_SCALE_LENGTHS + LATER_SCALE_LENGTHS * (scale - 1)


def _prefix_of(key: str) -> str:
    for prefix in PREFIXES:
        if key.startswith(prefix):
            return prefix
    raise KeyError(key)


def _count_keys(state: Mapping[str, Tensor], pattern: str) -> int:
    return len([key for key in state if re.fullmatch(pattern, key)])
