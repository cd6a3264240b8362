"""An embedder turns frames and sentences into vectors. It is a recipe, and where its weights are."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from momentloc import files
from momentloc.encoders.image_text import FILES, ModelFiles
from momentloc.encoders.text import sources
from momentloc.encoders.text.base import Encoder
from momentloc.encoders.text.tower import TOKENIZER, TextTower
from momentloc.errors import require
from momentloc.recipes import Extracted, Recipe

BACKBONE = "backbone.safetensors"
ENCODER = "encoder"
IMAGE_TEXT_MODEL = "model"


@dataclass(frozen=True)
class Embedder:
    recipe: Recipe
    home: Path  # the store or the run; it holds the backbone's weights, unless that is an image-text model
    encoder_folder: Path | None = None
    model_folder: Path | None = None  # of an image-text model that is not from the hub

    @classmethod
    def kept_in(cls, folder: Path, recipe: Recipe) -> "Embedder":
        """Open what `keep_in` left."""
        model = folder / IMAGE_TEXT_MODEL
        return cls(recipe, folder, folder / ENCODER, model if model.is_dir() else None)

    def keep_in(self, folder: Path) -> None:
        """Give `folder` these weights, so that it answers without their present home. The hub keeps its own."""
        shared = {folder / ENCODER / path.name: path for path in self._encoder_files()}
        if self.model_folder:
            shared |= {folder / IMAGE_TEXT_MODEL / name: self.model_folder / name for name in FILES}
        elif isinstance(self.recipe.pictures, Extracted) and not self.recipe.pictures.reads_sentences:
            shared[folder / BACKBONE] = self.home / BACKBONE
        for target, source in shared.items():
            require(source.exists(), f"{source} is missing. Run `extract` again to repair it.")
            # The user may edit their own model in place, which would reach through a link.
            files.share(source, target, link=source.parent != self.model_folder)

    @property
    def pictures(self) -> Extracted:
        """The recipe for raw video."""
        pictures = self.recipe.pictures
        require(
            isinstance(pictures, Extracted),
            f"{self.home} was trained on imported features ({pictures.backbone}), and nothing records how to make "
            "them from raw video.\nUse `search` on a store of such features, or train on a store made with --videos.",
        )
        assert isinstance(pictures, Extracted)
        return pictures

    @cached_property
    def model(self) -> ModelFiles:
        return ModelFiles.of(self.pictures, self.model_folder)

    @cached_property
    def text_tower(self) -> TextTower:
        return TextTower(self.model)

    @cached_property
    def encoder(self) -> Encoder:
        words = self.recipe.words
        if words is None or words.tokenizer == TOKENIZER:
            return self.text_tower
        assert self.encoder_folder
        return sources.open_saved(self.encoder_folder, words.tokenizer)

    def _encoder_files(self) -> list[Path]:
        if self.recipe.words is None or self.recipe.words.tokenizer == TOKENIZER:
            return []
        found = sorted(self.encoder_folder.glob("[!.]*")) if self.encoder_folder else []
        require(found, f"{self.encoder_folder} is missing. Run `extract` again to repair it.")
        return found
