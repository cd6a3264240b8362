"""Give it a video and a sentence, and it finds the moment.

The names here are the public API. Submodules are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from momentloc import process
from momentloc.errors import MomentlocError

if TYPE_CHECKING:
    from momentloc.api.adaptation import adapt, unadapt
    from momentloc.api.alerts import alert
    from momentloc.api.diagnosis import doctor
    from momentloc.api.evaluation import baselines, compare, evaluate, evaluate_predictions
    from momentloc.api.exports import cut, export
    from momentloc.api.ingestion import extract, index
    from momentloc.api.prediction import predict
    from momentloc.api.questions import locate, search, transcript
    from momentloc.api.scorers import load_run, load_zero_shot, open_library
    from momentloc.api.sweeps import sweep, table
    from momentloc.api.training import check_model, model_class, train
    from momentloc.api.upkeep import forget, inspect, inspect_run, inspect_runs, inspect_store, prune, relocate
    from momentloc.assistant import mcp
    from momentloc.labels.editor import Label
    from momentloc.media.frames import read_frames
    from momentloc.models.base import Model
    from momentloc.models.scorer import Encoded
    from momentloc.moments import Moment
    from momentloc.retrieval.encoded_video import EncodedVideo
    from momentloc.retrieval.filters import Filter
    from momentloc.retrieval.library import Library, Locator
    from momentloc.server import serve
    from momentloc.synthetic_demo import demo

process.stop_telemetry()
process.allow_mps_fallback()

__all__ = [
    "Encoded", "EncodedVideo", "Filter", "Label", "Library", "Locator", "Model", "Moment", "MomentlocError",
    "adapt", "alert", "baselines", "check_model", "compare", "cut", "demo", "doctor", "evaluate",
    "evaluate_predictions", "export", "extract", "forget", "index", "inspect", "inspect_run", "inspect_runs",
    "inspect_store", "load_run", "load_zero_shot", "locate", "mcp", "model_class", "open_library", "predict", "prune",
    "read_frames", "relocate", "search", "serve", "sweep", "table", "train", "transcript", "unadapt",
]  # fmt: skip

# Each name is imported on first use, so that a decoder process or `--help` pays for none of it.
_NAMES_BY_MODULE = {
    "api.adaptation": ["adapt", "unadapt"],
    "api.alerts": ["alert"],
    "api.diagnosis": ["doctor"],
    "api.evaluation": ["baselines", "compare", "evaluate", "evaluate_predictions"],
    "api.exports": ["cut", "export"],
    "api.ingestion": ["extract", "index"],
    "api.prediction": ["predict"],
    "api.questions": ["locate", "search", "transcript"],
    "api.scorers": ["load_run", "load_zero_shot", "open_library"],
    "api.sweeps": ["sweep", "table"],
    "api.training": ["check_model", "model_class", "train"],
    "api.upkeep": ["forget", "inspect", "inspect_run", "inspect_runs", "inspect_store", "prune", "relocate"],
    "assistant": ["mcp"],
    "labels.editor": ["Label"],
    "media.frames": ["read_frames"],
    "models.base": ["Model"],
    "models.scorer": ["Encoded"],
    "moments": ["Moment"],
    "retrieval.encoded_video": ["EncodedVideo"],
    "retrieval.filters": ["Filter"],
    "retrieval.library": ["Library", "Locator"],
    "server": ["serve"],
    "synthetic_demo": ["demo"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"momentloc.{module}"), name)
    raise AttributeError(f"module 'momentloc' has no attribute '{name}'")
