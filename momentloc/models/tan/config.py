"""The settings of 2D-TAN, and their values for each benchmark."""

from dataclasses import dataclass
from typing import Any, Literal

from momentloc import settings
from momentloc.errors import require

MapForm = Literal["auto", "plain", "cropped", "tiled"]
MAX_CLIPS = 1024

_CHARADES = {"clips": 16, "kernel": 5, "layers": 8, "nms": 0.45, "epochs": 15}
PRESETS: dict[str, dict[str, Any]] = {
    "charades": _CHARADES,
    "charades-cd": _CHARADES,
    "activitynet": {"clips": 64, "kernel": 9, "layers": 4, "epochs": 10},
    "tacos": {"clips": 128, "kernel": 5, "layers": 8, "min_iou": 0.3, "max_iou": 0.7, "nms": 0.4, "epochs": 40},
    "didemo": {"clips": 6, "kernel": 3, "layers": 4, "nms": 1.0, "epochs": 10},  # one clip for each chunk
    "qvhighlights": {"clips": 64, "kernel": 9, "layers": 4, "epochs": 20},
}


@dataclass(frozen=True)
class TanConfig:
    hidden: int = 512
    clips: int = 16  # the paper's N
    kernel: int = 5  # the paper's K, the side of a convolution over the map
    layers: int = 8  # the paper's L, the number of those convolutions
    moment_features: Literal["pool", "conv"] = "pool"
    candidates: Literal["sparse", "enumerated"] = "sparse"
    # A candidate's target rises from 0 to 1 as its IoU with the label goes from the first of these to the second.
    min_iou: float = 0.5
    max_iou: float = 1.0
    lstm_layers: int = 3
    nms: float = 0.5
    map_form: MapForm = "auto"  # how the convolutions are computed; every form gives the same function

    def __post_init__(self) -> None:
        settings.require_positive(self, "hidden", "clips", "kernel", "layers", "lstm_layers", "nms")
        require(self.kernel % 2 == 1, f"Setting kernel must be odd, not {self.kernel}.")
        require(self.clips <= MAX_CLIPS, f"Setting clips is limited to {MAX_CLIPS}, not {self.clips}.")
        require(0 <= self.min_iou < self.max_iou <= 1, "Settings need 0 <= min_iou < max_iou <= 1.")
