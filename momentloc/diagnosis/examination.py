"""Run every stage's check, whatever becomes of the others."""

import logging
import math
from collections.abc import Callable
from functools import partial

import torch

from momentloc.diagnosis import advice, backbone, decoding, inventory, search, speech, training
from momentloc.diagnosis.measurement import Measurement, Unavailable
from momentloc.errors import MomentlocError, first_line
from momentloc.results import Diagnosis, StageCheck

log = logging.getLogger(__name__)


def examine(device: str) -> Diagnosis:
    checks: dict[str, Callable[[], Measurement]] = {
        "decoding": decoding.check,
        "backbone": partial(backbone.check, device),
        "training": partial(training.check, device),
        "search": search.check,
        "speech": partial(speech.check, device),
    }
    stages = {}
    with torch.random.fork_rng([]):  # leaves the caller's random state on the CPU as it was
        for name, check in checks.items():
            log.info("Checking %s", name)
            stages[name] = _outcome(check)
    found = Diagnosis(
        ok=all(stage["status"] != "failed" for stage in stages.values()),
        versions=inventory.versions(),
        devices=inventory.devices(),
        cores=inventory.cores(),
        threads=torch.get_num_threads(),
        decoders=inventory.decoders(),
        models=inventory.cached_models(),
        stages=stages,
        advice=[],
    )
    found["advice"] = advice.advise(found)
    return found


def _outcome(check: Callable[[], Measurement]) -> StageCheck:
    try:
        measured = check()
    except Unavailable as absence:
        return StageCheck(status="skipped", reason=str(absence))
    except MomentlocError as error:
        return StageCheck(status="failed", reason=" ".join(str(error).split()))
    except Exception as error:  # Any library may fail in any way, and that is what the user is asking about.
        return StageCheck(status="failed", reason=f"{type(error).__name__}: {first_line(error)}")
    return _judged(measured)


def _judged(measured: Measurement) -> StageCheck:
    if not math.isfinite(measured.difference):  # JSON could not hold it.
        return StageCheck(status="failed", reason=f"Its answer on {measured.device} is not finite.")
    is_right = measured.difference <= measured.tolerance
    return StageCheck(
        status="ok" if is_right else "failed",
        reason="" if is_right else f"Its answer on {measured.device} is wrong.",
        work=measured.work,
        device=measured.device,
        precision=measured.precision,
        speed=measured.speed,
        unit=measured.unit,
        difference=measured.difference,
        tolerance=measured.tolerance,
        reference=measured.reference,
    )
