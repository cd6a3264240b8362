"""Records that say how a video's pictures are to be embedded. Importing them loads no torch."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from momentloc import settings
from momentloc.errors import require
from momentloc.recipes import Extracted

if TYPE_CHECKING:
    from momentloc.encoders.backbones.base import State


@dataclass(frozen=True)
class ClipConfig:
    """How a video is cut into clips, each of which gives one feature row."""

    fps: Fraction
    clip_frames: int
    overlap: Fraction = Fraction(0)  # the share of a clip that the next one also covers
    image_size: int = 0  # in pixels; 0 for the backbone's own
    skip_alike: bool = False  # a frame that looks like the one before it reuses that frame's row

    def __post_init__(self) -> None:
        settings.require_positive(self, "fps", "clip_frames")
        settings.require_share(self, "overlap")
        require(self.fps <= 1000 and self.clip_frames <= 1024, "The limits are fps=1000 and clip_frames=1024.")
        require(not self.image_size or 32 <= self.image_size <= 1024, "Setting image_size must be from 32 to 1024.")
        require(self.stride_frames >= 1, "Clips would start less than a frame apart. Lower the overlap.")

    @property
    def stride_frames(self) -> Fraction:
        return self.clip_frames * (1 - self.overlap)


@dataclass(frozen=True)
class Choice:
    """The backbone, weights and decoder that the user asked for."""

    backbone: str
    weights: str | None = None  # a file, "random", or None for the published ones
    decoder: str = "pyav"
    stores_recipe: Extracted | None = None  # of the store that is being added to, if there is one

    @property
    def name(self) -> str:
        """The backbone as a recipe names it, which leaves out a model's revision and the path to its folder."""
        family, colon, source = self.backbone.partition(":")
        if family != "hf":
            return self.backbone if colon else self.backbone.lower()
        if Path(source).is_dir():
            return f"hf:{Path(source).resolve().name}"
        repository, _, _revision = source.partition("@")
        return f"hf:{repository}"


@dataclass(frozen=True)
class Plan:
    """A recipe for raw video, with the weights that it needs."""

    recipe: Extracted
    state: "State | None" = None  # the backbone's weights, if the store is to keep them
    model_folder: Path | None = None  # of an image-text model that is not from the hub
