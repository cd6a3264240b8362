"""The models: torch only, no files."""

from momentloc import settings
from momentloc.models.base import Encoded, Example, Model, Video
from momentloc.models.role import Role
from momentloc.models.span import Span
from momentloc.models.tan.model import Tan

__all__ = ["MODELS", "Encoded", "Example", "Model", "Video", "get"]

MODELS: dict[str, type[Model]] = {"2d-tan": Tan, "role": Role, "span": Span}


def get(name: str) -> type[Model]:
    return settings.choose("model", name, MODELS)
