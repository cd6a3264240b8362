"""The files of an image-text model, such as SigLIP 2 or CLIP, on the Hugging Face hub or in a folder."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from momentloc import downloads, files
from momentloc.encoders import model_layout
from momentloc.encoders.model_layout import CONFIG, CURE
from momentloc.errors import require
from momentloc.recipes import ImageTextModel

DEFAULT = "hf:google/siglip2-base-patch16-224"
DEFAULT_SHA256 = "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"  # of its weights
CLIPS = {"image": {"fps": 1, "clip_frames": 1, "skip_alike": True}}  # how a library's videos are sampled
# We know these values of `model_type` without asking transformers. SigLIP 2 is "siglip" unless it is a NaFlex model.
KNOWN_FAMILIES = ("siglip", "siglip2", "clip", "xclip")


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
            model = cls(folder, f"hf:{folder.name}")
            if (folder / CONFIG).is_file():  # The wrong kind of model explains any files that it lacks.
                model._require_image_text()
        else:
            repository, _, revision = source.partition("@")
            model = cls._snapshot(repository, revision or None)
            model._require_image_text()
        return model._whole()

    @classmethod
    def of(cls, recorded: ImageTextModel, folder: Path | None) -> "ModelFiles":
        """The exact model that made a recipe's rows: the one in `folder`, or else at its revision on the hub."""
        if folder is None:
            require(recorded.revision, f"The copy of the model {recorded.name} is missing. Copy the whole run folder.")
            return cls._snapshot(recorded.name.removeprefix("hf:"), recorded.revision)._whole()
        model = cls(folder, recorded.name)._whole()
        require(
            model.weights_sha256 == recorded.weights_sha256,
            f"The weights in {folder} are no longer those that made the features. Restore them, or index anew.",
        )
        return model

    def record(self) -> ImageTextModel:
        return ImageTextModel(self.name, self.weights_sha256, self.revision)

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.settings(CONFIG)

    def settings(self, name: str) -> dict[str, Any]:
        """What one of the model's JSON files holds, which is nothing if the model has no such file."""
        path = self.folder / name
        found = files.read_json(path) if path.is_file() else {}
        require(isinstance(found, dict), f"{path} holds no settings.\n{CURE}")
        return found

    @property
    def family(self) -> str:
        return self.config.get("model_type", "")

    @property
    def weight_paths(self) -> list[Path]:
        return [self.folder / name for name in model_layout.weight_names(self.folder)]

    @property
    def weights_sha256(self) -> str:
        return _sha256(self.weight_paths)

    @property
    def tokenizer_sha256(self) -> str:
        if (self.folder / model_layout.TOKENIZER).is_file():
            return _sha256([self.folder / model_layout.TOKENIZER])
        paths = [self.folder / name for name in (*model_layout.VOCABULARIES, model_layout.MERGES)]
        return _sha256([path for path in paths if path.is_file()])

    @classmethod
    def _snapshot(cls, repository: str, revision: str | None) -> "ModelFiles":
        """A model in the hub's cache, where it may have only its config so far."""
        folder = downloads.from_hub(repository, CONFIG, CURE, revision).parent
        # The hub's cache names a snapshot's folder after its commit.
        return cls(folder, f"hf:{repository}", revision=folder.name)

    def _whole(self) -> "ModelFiles":
        if self.revision:
            model_layout.download_rest(self.name.removeprefix("hf:"), self.folder)
        else:
            model_layout.require_whole(self.folder, f"The model folder {self.folder}")
        return self

    def _require_image_text(self) -> None:
        # transformers would put a class of its own in the place of the model's, and the vectors might be wrong.
        has_own_code = "AutoModel" in (self.config.get("auto_map") or {})
        require(not has_own_code, f"{self.name} comes with its own code, which momentloc never runs.\n{CURE}")
        if self.family in KNOWN_FAMILIES:
            return
        require(self.family, f"{self.name} is not a transformers model: its {CONFIG} has no model_type.\n{CURE}")
        from momentloc.encoders import pretrained  # It loads torch.

        require(
            pretrained.is_dual_encoder(self.folder, self.name),
            f"{self.name} is a '{self.family}' model, not SigLIP or CLIP or another image-text model.\n{CURE}",
        )


def _sha256(paths: list[Path]) -> str:
    """One file's own hash, or the hash of several files' hashes."""
    hashes = [files.remembered_sha256(path) for path in paths]
    if len(hashes) == 1:
        return hashes[0]
    return hashlib.sha256("".join(hashes).encode()).hexdigest()
