"""The Embedder: a recipe together with the places of its weights, from which its encoders are opened."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from momentloc import files
from momentloc.encoders import model_layout
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.text import sources
from momentloc.encoders.text.base import Encoder
from momentloc.encoders.text.tower import TOKENIZER, TextTower
from momentloc.errors import require
from momentloc.recipes import Extracted, Recipe

# The names under which a store or a run keeps the weights.
BACKBONE = "backbone.safetensors"
ENCODER = "encoder"
IMAGE_TEXT_MODEL = "model"


@dataclass(frozen=True)
class Embedder:
    """All that is needed to turn frames and sentences into vectors in the way that a store or a run did."""

    recipe: Recipe
    home: Path  # the store or the run; it holds the backbone's weights, unless that is an image-text model
    encoder_folder: Path | None = None  # of the text encoder or the word vectors
    model_folder: Path | None = None  # of an image-text model that is not from the hub

    @classmethod
    def kept_in(cls, folder: Path, recipe: Recipe) -> "Embedder":
        """The embedder whose weights `keep_in` put in `folder`."""
        model_folder = folder / IMAGE_TEXT_MODEL
        return cls(
            recipe,
            home=folder,
            encoder_folder=folder / ENCODER,
            model_folder=model_folder if model_folder.is_dir() else None,
        )

    def keep_in(self, folder: Path) -> None:
        """Link or copy the weights into `folder`, so that it no longer needs their present home.

        An image-text model from the hub is left in the hub's cache.
        """
        pictures = self.recipe.pictures
        source_of = {folder / ENCODER / path.name: path for path in self._encoder_files()}
        if self.model_folder:
            model_layout.require_whole(self.model_folder, f"The model folder {self.model_folder}")
            for name in model_layout.names(self.model_folder):
                source_of[folder / IMAGE_TEXT_MODEL / name] = self.model_folder / name
        elif isinstance(pictures, Extracted) and not pictures.reads_sentences:
            source_of[folder / BACKBONE] = self.home / BACKBONE
        for target, source in source_of.items():
            require(source.exists(), f"{source} is missing. Run `extract` again to repair it.")
            # The user may edit their own model in place, and that would also change a linked file.
            is_users_own = source.parent == self.model_folder
            files.share(source, target, link=not is_users_own)

    @property
    def pictures(self) -> Extracted:
        """The recipe for raw video. It is an error to ask for it if the features were imported."""
        pictures = self.recipe.pictures
        require(
            isinstance(pictures, Extracted),
            f"{self.home} comes from imported features ({pictures.backbone}), and nothing records how to make "
            "them from raw video.\nUse `search` on a store of such features, or train on a store made with --videos.",
        )
        assert isinstance(pictures, Extracted)
        return pictures

    @cached_property
    def model(self) -> ModelFiles:
        recorded = self.recipe.pictures.image_text_model
        assert recorded
        return ModelFiles.of(recorded, self.model_folder)

    @cached_property
    def text_tower(self) -> TextTower:
        return TextTower(self.model)

    @cached_property
    def encoder(self) -> Encoder:
        """The recipe's text encoder, which is the image-text model's own unless the recipe names another."""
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
