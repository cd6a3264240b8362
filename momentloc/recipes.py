"""Recipes: records of everything that decides the vectors in a store.

The flat JSON form of a recipe is public, because `inspect` prints it.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from momentloc.errors import require

Json = dict[str, Any]
# Format 1 wrote every key, with these values for the parts that a recipe lacks.
_ABSENT: Json = {
    "origin": "", "backbone": "", "feature_dim": 0, "weights": "", "weights_sha256": "", "layer": "",
    "preprocessing": {}, "decoder": "", "fps": "", "clip_frames": 0, "stride_frames": "", "rows_per_second": 0,
    "tokenizer": "", "words": "", "words_sha256": "", "word_dim": 0,
}  # fmt: skip


@dataclass(frozen=True)
class Resize:
    """Scale the short side to `height`, or to exactly `height` x `width`, then cut out the centre square."""

    height: int
    crop: int
    width: int = 0
    interpolation: str = "bilinear"


@dataclass(frozen=True)
class Preprocessing:
    """How frames are prepared for a backbone. The fields that it shares with `Resize` mean the same."""

    height: int
    crop: int
    mean: tuple[float, ...]  # On a scale of 0 to 255, in the network's channel order.
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    width: int = 0
    bgr: bool = False
    interpolation: str = "bilinear"
    frames: int = 1  # How many the network takes. They are spread evenly over a clip.

    @property
    def resize(self) -> Resize:
        return Resize(self.height, self.crop, self.width, self.interpolation)

    def normalise(self, frames: np.ndarray) -> np.ndarray:
        """Turn `[B, side, side, 3]` RGB bytes into the network's `[B, 3, side, side]` input."""
        if self.bgr:
            frames = frames[..., ::-1]
        standardised = (frames - np.array(self.mean)) / self.std
        return np.ascontiguousarray(standardised.transpose(0, 3, 1, 2), np.float32)


@dataclass(frozen=True)
class ImageTextModel:
    """The model whose sentence vectors compare directly with a store's rows."""

    name: str  # "hf:NAME"
    weights_sha256: str
    revision: str | None  # Its commit on the hub, or None if it came from a folder.


@dataclass(frozen=True)
class Extracted:
    """The recipe of rows that a backbone made from raw video."""

    backbone: str
    feature_dim: int
    weights: str  # "published", "file" or "random"
    weights_sha256: str
    layer: str
    preprocessing: Preprocessing
    decoder: str
    fps: Fraction
    clip_frames: int
    stride_frames: Fraction
    revision: str | None = None  # The commit of an image-text model on the hub.
    skip_alike: bool = False  # Whether frames that add nothing new were neither decoded nor embedded.

    @property
    def step_seconds(self) -> float:
        return float(self.stride_frames / self.fps)

    @property
    def reads_sentences(self) -> bool:
        """Whether the backbone is an image-text model, whose rows compare directly with a sentence."""
        return self.backbone.startswith("hf:")

    @property
    def image_text_model(self) -> ImageTextModel | None:
        return ImageTextModel(self.backbone, self.weights_sha256, self.revision) if self.reads_sentences else None

    def to_json(self) -> Json:
        statistics = {"mean": list(self.preprocessing.mean), "std": list(self.preprocessing.std)}
        return {
            "origin": "extracted",
            "backbone": self.backbone,
            "feature_dim": self.feature_dim,
            "weights": self.weights,
            "weights_sha256": self.weights_sha256,
            "layer": self.layer,
            "preprocessing": asdict(self.preprocessing) | statistics,
            "decoder": self.decoder,
            "fps": str(self.fps),
            "clip_frames": self.clip_frames,
            "stride_frames": str(self.stride_frames),
        } | _present(revision=self.revision, skip_alike=self.skip_alike or None)

    @classmethod
    def from_json(cls, record: Json) -> "Extracted":
        preprocessing = record["preprocessing"]
        statistics = {"mean": tuple(preprocessing["mean"]), "std": tuple(preprocessing["std"])}
        return cls(
            backbone=record["backbone"],
            feature_dim=record["feature_dim"],
            weights=record["weights"],
            weights_sha256=record["weights_sha256"],
            layer=record["layer"],
            preprocessing=Preprocessing(**(preprocessing | statistics)),
            decoder=record["decoder"],
            fps=Fraction(record["fps"]),
            clip_frames=record["clip_frames"],
            stride_frames=Fraction(record["stride_frames"]),
            revision=record.get("revision"),
            skip_alike=record.get("skip_alike", False),
        )


@dataclass(frozen=True)
class Imported:
    """The recipe of rows that another program made."""

    backbone: str  # The name of the imported file or folder.
    feature_dim: int
    rows_per_second: float | None  # None if it follows from each video's duration
    image_text_model: ImageTextModel | None = None  # If the user has said whose picture embeddings the rows are.

    @property
    def reads_sentences(self) -> bool:
        return self.image_text_model is not None

    def to_json(self) -> Json:
        record = {
            "origin": "imported",
            "backbone": self.backbone,
            "feature_dim": self.feature_dim,
            "rows_per_second": self.rows_per_second or 0,
        }
        if self.image_text_model:
            record["text_model"] = asdict(self.image_text_model)
        return record

    @classmethod
    def from_json(cls, record: Json) -> "Imported":
        model = ImageTextModel(**record["text_model"]) if "text_model" in record else None
        return cls(record["backbone"], record["feature_dim"], record["rows_per_second"] or None, model)


Pictures = Extracted | Imported


@dataclass(frozen=True)
class Words:
    """How a sentence becomes vectors."""

    name: str
    tokenizer: str
    sha256: str  # Of the vector file, or of the encoder's weights.
    dim: int
    tokenizer_sha256: str | None = None  # Of an encoder's own tokenizer. Format 1 did not record it.
    revision: str | None = None

    def to_json(self) -> Json:
        named = {"tokenizer": self.tokenizer, "words": self.name, "words_sha256": self.sha256, "word_dim": self.dim}
        return named | _present(tokenizer_sha256=self.tokenizer_sha256, words_revision=self.revision)

    @classmethod
    def from_json(cls, record: Json) -> "Words":
        return cls(
            name=record["words"],
            tokenizer=record["tokenizer"],
            sha256=record["words_sha256"],
            dim=record["word_dim"],
            tokenizer_sha256=record.get("tokenizer_sha256"),
            revision=record.get("words_revision"),
        )


@dataclass(frozen=True)
class Recipe:
    """How a video becomes vectors and, if that is known, how a sentence does."""

    pictures: Pictures
    words: Words | None = None

    def to_json(self) -> Json:
        record = _ABSENT | self.pictures.to_json()
        if self.words:
            record |= self.words.to_json()
        return record

    @classmethod
    def from_json(cls, record: Json) -> "Recipe":
        pictures = Imported.from_json(record) if record["origin"] == "imported" else Extracted.from_json(record)
        words = Words.from_json(record) if record.get("words") else None
        return cls(pictures, words)


# These keys only say where the weights came from. If the hashes agree, the vectors are the same whatever they say.
# An imported store's text model decides none of its rows, and is compared as a part of `Words`.
_PROVENANCE = ("weights", "words", "revision", "words_revision", "text_model")


def differences(first: Pictures | Words, second: Pictures | Words, ignored: Collection[str] = ()) -> list[str]:
    """Describe each setting that would make two recipes' vectors differ. A key that only one records is skipped."""
    first_record = first.to_json()
    second_record = second.to_json()
    found = []
    for key, value in first_record.items():
        if key not in second_record or key in _PROVENANCE or key in ignored:
            continue
        if value != second_record[key]:
            found.append(f"{key} ({_short(value)} against {_short(second_record[key])})")
    return found


def require_no(found: list[str], problem: str, cure: str) -> None:
    """Raise an error that lists the differences that were found, if there are any."""
    require(not found, f"{problem}: {', '.join(found)}.\n{cure}")


def _present(**values: object) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def _short(value: object) -> str:
    text = str(value) or "none"
    is_sha256 = len(text) == 64 and text.isalnum()
    return text[:12] if is_sha256 else text
