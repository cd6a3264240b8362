"""Give it a video and a sentence, and it finds the moment.

The names here are the public API. Submodules are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from momentloc.errors import MomentlocError

if TYPE_CHECKING:
    from momentloc.api import evaluate, extract, load_run, train
    from momentloc.extractors.video.frames import read_frames
    from momentloc.inference import EncodedVideo, Library, Locator
    from momentloc.moments import Moment

__all__ = [
    "EncodedVideo", "Library", "Locator", "Moment", "MomentlocError",
    "evaluate", "extract", "load_run", "read_frames", "train",
]  # fmt: skip

# Imported on first use, because torch takes seconds and a decoder process never needs it.
_HOMES = {
    **dict.fromkeys(["evaluate", "extract", "load_run", "train"], "api"),
    **dict.fromkeys(["EncodedVideo", "Library", "Locator"], "inference"),
    "Moment": "moments",
    "read_frames": "extractors.video.frames",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'momentloc' has no attribute '{name}'")
    return getattr(import_module(f"momentloc.{_HOMES[name]}"), name)
