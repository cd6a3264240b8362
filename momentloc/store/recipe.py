"""Everything that decides the numbers in a store."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from momentloc.errors import require

VIDEO_FIELDS = (
    "origin", "backbone", "weights_sha256", "layer", "preprocessing", "decoder",
    "fps", "clip_frames", "stride_frames", "rows_per_second", "feature_dim",
)  # fmt: skip
TEXT_FIELDS = ("tokenizer", "words", "words_sha256", "word_dim")


@dataclass(frozen=True)
class Recipe:
    origin: str  # "extracted" or "imported"
    backbone: str  # for an import, the name of the file or folder
    feature_dim: int
    weights: str = ""  # "published", "file" or "random"
    weights_sha256: str = ""
    layer: str = ""
    preprocessing: dict[str, Any] = field(default_factory=dict)
    decoder: str = ""
    fps: str = ""  # an exact fraction, as is the stride
    clip_frames: int = 0
    stride_frames: str = ""
    rows_per_second: float = 0  # of an import; 0 if it follows from each video's duration
    tokenizer: str = ""
    words: str = ""
    words_sha256: str = ""
    word_dim: int = 0

    @property
    def imported(self) -> bool:
        return self.origin == "imported"

    def require_same(self, other: "Recipe", fields: Iterable[str], problem: str, cure: str) -> None:
        differences = [
            f"{name} ({_short(getattr(self, name))} against {_short(getattr(other, name))})"
            for name in fields
            if getattr(self, name) != getattr(other, name)
        ]
        require(not differences, f"{problem}: {', '.join(differences)}.\n{cure}")


def _short(value: object) -> str:
    text = str(value) or "none"
    return text[:12] if len(text) == 64 and text.isalnum() else text
