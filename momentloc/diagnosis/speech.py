"""Check Whisper on the device against fp32 on the CPU, and time it."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from momentloc.diagnosis import inventory
from momentloc.diagnosis.measurement import Measurement, Unavailable, calls_per_second, relative_difference
from momentloc.encoders.speech import whisper
from momentloc.hardware import Hardware

WINDOW_SECONDS = 30  # Whisper hears this much at once.
LOWEST_HERTZ = 100
HIGHEST_HERTZ = 3000
TOLERANCE = 0.35  # int8 puts whisper-small up to 0.2 from fp32, and another sound is 0.6 from it.


def check(device: str) -> Measurement:
    if not find_spec("faster_whisper"):
        raise Unavailable("The speech extra is not installed.")
    name = _cached_model()

    from faster_whisper import WhisperModel

    chosen = str(Hardware.choose(device).device)
    threads = torch.get_num_threads()
    folder = whisper.prepare(name, "")
    model = whisper.load_model(folder, chosen, threads)
    spectrogram = model.feature_extractor(_rising_tone())[:, : model.feature_extractor.nb_max_frames]
    found = _states(model, spectrogram)
    expected = _states(WhisperModel(str(folder), "cpu", compute_type="float32", cpu_threads=threads), spectrogram)
    return Measurement(
        work=f"the encoder of {name}; writing out the words takes more time",
        device=chosen,
        precision=model.model.compute_type,
        speed=WINDOW_SECONDS * calls_per_second(lambda: _states(model, spectrogram)),
        unit="times real time",
        difference=relative_difference(found, expected),
        tolerance=TOLERANCE,
        reference="fp32 on the CPU",
    )


def _cached_model() -> str:
    for name in inventory.WHISPER_MODELS:
        if inventory.is_cached(name, whisper.FILES):
            return name
    raise Unavailable("No Whisper model has been downloaded yet. The first `index --speech` does that.")


def _rising_tone() -> np.ndarray:
    hertz = np.linspace(LOWEST_HERTZ, HIGHEST_HERTZ, WINDOW_SECONDS * whisper.RATE)
    return 0.3 * np.sin(2 * np.pi * hertz.cumsum() / whisper.RATE).astype(np.float32)


def _states(model: Any, spectrogram: np.ndarray) -> np.ndarray:
    """The encoder's `[1, steps, H]` output."""
    import ctranslate2

    states = model.encode(spectrogram).to_device(ctranslate2.Device.cpu)
    return np.array(states.to(ctranslate2.DataType.float32))
