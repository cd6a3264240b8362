"""The files of an image-text model, such as SigLIP 2 or CLIP, on the Hugging Face hub or in a folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from momentloc import downloads, files
from momentloc.errors import require
from momentloc.recipes import ImageTextModel, Preprocessing

DEFAULT = "hf:google/siglip2-base-patch16-224"
DEFAULT_SHA256 = "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"  # of its weights
CLIPS = {"image": {"fps": 1, "clip_frames": 1, "skip_alike": True}}  # how a library's videos are sampled
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
FILES = (CONFIG, "preprocessor_config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS)
CURE = "Give --backbone hf:FOLDER a copy of the model, or hf:NAME a SigLIP or CLIP model with safetensors weights."
# A config.json leaves out whatever equals transformers' defaults for the family.
TEXT_DEFAULTS: dict[str, dict[str, Any]] = {
    "siglip": {"num_attention_heads": 12, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6},
    "clip": {"num_attention_heads": 8, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5},
}
TEXT_DEFAULTS["xclip"] = TEXT_DEFAULTS["clip"]  # X-CLIP keeps CLIP's text side unchanged.
DEFAULT_IMAGE_SIDE = 224  # in pixels


@dataclass(frozen=True)
class ModelFiles:
    """The folder that holds an image-text model, and what its files say about the model."""

    folder: Path
    name: str  # as a recipe gives it
    revision: str | None = None  # its commit on the hub; None for the user's own folder

    @classmethod
    def find(cls, backbone: str) -> "ModelFiles":
        """Find `hf:FOLDER`, `hf:NAME` or `hf:NAME@REVISION`, and download whatever the hub's cache lacks."""
        source = backbone.removeprefix("hf:")
        if Path(source).is_dir():
            folder = Path(source).resolve()
            return cls(folder, f"hf:{folder.name}")._checked()
        repository, _, revision = source.partition("@")
        folder = downloads.from_hub(repository, CONFIG, CURE, revision or None).parent
        # The hub's cache names a snapshot's folder after its commit.
        model = cls(folder, f"hf:{repository}", revision=folder.name)
        model._require_known_family()
        for name in FILES:
            if not (folder / name).exists():
                downloads.from_hub(repository, name, CURE, model.revision)
        return model

    @classmethod
    def of(cls, recorded: ImageTextModel, folder: Path | None) -> "ModelFiles":
        """The exact model that made a recipe's rows: the one in `folder`, or else at its revision on the hub."""
        if folder is None:
            return cls.find(f"{recorded.name}@{recorded.revision}")
        model = cls(folder, recorded.name)._checked()
        require(
            model.weights_sha256 == recorded.weights_sha256,
            f"The weights in {folder} are no longer those that made the features. Restore them, or index anew.",
        )
        return model

    def record(self) -> ImageTextModel:
        return ImageTextModel(self.name, self.weights_sha256, self.revision)

    @cached_property
    def config(self) -> dict[str, Any]:
        return files.read_json(self.folder / CONFIG)

    @property
    def family(self) -> str:
        return self.config.get("model_type", "")

    @property
    def text_config(self) -> dict[str, Any]:
        return TEXT_DEFAULTS[self.family] | self.config.get("text_config", {})

    @property
    def weights_sha256(self) -> str:
        return files.remembered_sha256(self.folder / WEIGHTS)

    @property
    def preprocessing(self) -> Preprocessing:
        """The whole frame is squashed to a square, since a centre crop would hide almost half of a 16:9 picture."""
        side = self.config.get("vision_config", {}).get("image_size", DEFAULT_IMAGE_SIDE)
        preprocessor = files.read_json(self.folder / "preprocessor_config.json")
        mean = tuple(round(255 * value, 4) for value in preprocessor["image_mean"])
        std = tuple(round(255 * value, 4) for value in preprocessor["image_std"])
        return Preprocessing(height=side, width=side, crop=side, mean=mean, std=std)

    def _checked(self) -> "ModelFiles":
        missing = [name for name in FILES if not (self.folder / name).is_file()]
        require(not missing, f"The model folder {self.folder} lacks {', '.join(missing)}.\n{CURE}")
        self._require_known_family()
        return self

    def _require_known_family(self) -> None:
        require(self.family in TEXT_DEFAULTS, f"{self.name} is a '{self.family}' model, not SigLIP or CLIP.\n{CURE}")
