"""Check an installation."""

from momentloc.diagnosis import examination
from momentloc.errors import explained
from momentloc.results import Diagnosis


@explained()
def doctor(*, device: str = "auto") -> Diagnosis:
    """Try each stage on generated data, and return what `doctor --json` prints. Nothing is downloaded.

    A stage that fails raises nothing: `ok` is then false, and the stage has a `reason`.

    Args:
        device: "auto", "cpu", "cuda", "cuda:1", "mps" and so on.
    """
    return examination.examine(device)
