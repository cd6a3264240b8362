"""Turn what was found and measured into sentences about what limits the speed, and what to change."""

from momentloc.encoders.speech.whisper import CUBLAS_PACKAGE
from momentloc.media.decoder import SPARSE_THREADS
from momentloc.progress import counted
from momentloc.results import Diagnosis, StageCheck

CHARADES_QUERIES = 12_408  # in its training split


def advise(found: Diagnosis) -> list[str]:
    sentences = [_on_indexing(found), _on_training(found), _on_speech(found), _on_unused_gpu(found), _on_threads(found)]
    return [sentence for sentence in sentences if sentence]


def _on_indexing(found: Diagnosis) -> str | None:
    decoding = found["stages"]["decoding"]
    backbone = found["stages"]["backbone"]
    if decoding["status"] != "ok" or backbone["status"] != "ok":
        return None
    decoder_count = max(found["cores"] // SPARSE_THREADS, 1)
    decoding_speed = decoding["speed"] * decoder_count
    backbone_speed = backbone["speed"]  # At one frame for each second of video, this too is in times real time.
    if decoding_speed < backbone_speed:
        return (
            f"Decoding limits `index`, to about {decoding_speed:,.0f} times real time on "
            f"{counted(found['cores'], 'core')}, and the backbone could take {backbone_speed:,.0f}. "
            "Give it more cores, or smaller copies of the videos."
        )
    limit = (
        f"The backbone limits `index`, to about {backbone_speed:,.1f} times real time, "
        f"and decoding could give {decoding_speed:,.0f}."
    )
    if _is_on_cpu(backbone):
        return f"{limit} It does better where it takes int8, or the picture is still. Use a GPU, or --set fps=0.5."
    return f"{limit} Use more GPUs, or --set fps=0.5."


def _on_training(found: Diagnosis) -> str | None:
    training = found["stages"]["training"]
    if training["status"] != "ok":
        return None
    if not _is_on_cpu(training):  # A CPU is timed on a batch too small to say how long an epoch takes.
        epoch_seconds = CHARADES_QUERIES / training["speed"]
        return f"The steps of an epoch of 2D-TAN on Charades would take about {epoch_seconds:,.0f} s."
    has_apple_gpu = any(device["device"] == "mps" for device in found["devices"])
    cure = "Try `doctor --device mps`, and train there if it passes" if has_apple_gpu else "Use a GPU"
    return f"The CPU limits `train`. {cure}, or make the model narrower, such as with --set hidden=128."


def _on_speech(found: Diagnosis) -> str | None:
    speech = found["stages"]["speech"]
    if speech["status"] != "failed" or "libcublas" not in speech["reason"] or found["versions"][CUBLAS_PACKAGE]:
        return None
    return "Whisper will run on the CPU, for lack of CUDA 12's cuBLAS. Run `pip install '.[speech]'` again."


def _on_unused_gpu(found: Diagnosis) -> str | None:
    driver = found["versions"]["nvidia-driver"]
    cuda = found["versions"]["cuda"]
    if not driver or any(device["device"].startswith("cuda") for device in found["devices"]):
        return None
    if not cuda:
        return f"NVIDIA's driver {driver} is here, but this torch was built without CUDA. Install a CUDA build."
    return (
        f"NVIDIA's driver {driver} is here, but torch sees no GPU. Check CUDA_VISIBLE_DEVICES, and that the driver "
        f"supports CUDA {cuda}. If it does not, update it or install a torch that was built for an older CUDA."
    )


def _on_threads(found: Diagnosis) -> str | None:
    # By default torch takes a thread for each physical core, which is often half of those that the system counts.
    if 2 * found["threads"] >= found["cores"]:
        return None
    return (
        f"torch uses {counted(found['threads'], 'thread')} on {found['cores']} cores. Raise or unset OMP_NUM_THREADS."
    )


def _is_on_cpu(stage: StageCheck) -> bool:
    return stage["device"] == "cpu"
