"""Give it a video and a sentence, and it finds the moment.

The names here are the public API. Submodules are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from momentloc.errors import MomentlocError
from momentloc.process import stop_telemetry as _stop_telemetry

if TYPE_CHECKING:
    from momentloc.api import (
        adapt,
        baselines,
        check_model,
        compare,
        cut,
        evaluate,
        evaluate_predictions,
        export,
        extract,
        index,
        inspect_run,
        inspect_runs,
        inspect_store,
        load_run,
        load_zero_shot,
        model_class,
        open_library,
        predict,
        prune,
        sweep,
        table,
        train,
        unadapt,
    )
    from momentloc.labels.editor import Label
    from momentloc.media.frames import read_frames
    from momentloc.models.base import Model
    from momentloc.models.scorer import Encoded
    from momentloc.moments import Moment
    from momentloc.retrieval.filters import Filter
    from momentloc.retrieval.library import Library
    from momentloc.retrieval.locator import EncodedVideo, Locator

__all__ = [
    "Encoded", "EncodedVideo", "Filter", "Label", "Library", "Locator", "Model", "Moment", "MomentlocError",
    "adapt", "baselines", "check_model", "compare", "cut", "evaluate", "evaluate_predictions", "export", "extract",
    "index", "inspect_run", "inspect_runs", "inspect_store", "load_run", "load_zero_shot", "model_class",
    "open_library", "predict", "prune", "read_frames", "sweep", "table", "train", "unadapt",
]  # fmt: skip

_stop_telemetry()

# Imported on first use, so that a decoder process or `--help` pays for none of it. The rest are in `api`.
_HOMES = {
    "EncodedVideo": "retrieval.locator",
    "Filter": "retrieval.filters",
    "Label": "labels.editor",
    "Library": "retrieval.library",
    "Locator": "retrieval.locator",
    "Encoded": "models.scorer",
    "Model": "models.base",
    "Moment": "moments",
    "read_frames": "media.frames",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'momentloc' has no attribute '{name}'")
    return getattr(import_module(f"momentloc.{_HOMES.get(name, 'api')}"), name)
