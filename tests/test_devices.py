"""Which stage takes which GPU, and what Whisper does when its GPU fails. No test here has a real GPU."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from distributed import Client
from support import skip_without_download
from test_speech import RATE, TINY, write_talk

from momentloc import downloads, hardware, process
from momentloc.encoders import picture_recipes
from momentloc.encoders.speech import dictation, utterances, whisper
from momentloc.hardware import Hardware
from momentloc.media.lines import Line

VGG = SimpleNamespace(pictures=SimpleNamespace(reads_sentences=False, backbone="vgg16", weights_sha256=""))


@pytest.fixture
def lists_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)


@pytest.mark.parametrize(
    ("device", "precision", "expected"),
    [("auto", "auto", ("mps", "fp32")), ("cpu", "fp32", ("cpu", "fp32")), ("auto", "int8", ("cpu", "int8"))],
)
def test_on_a_mac_only_a_backbone_in_floats_takes_the_gpu(lists_mps, monkeypatch, device, precision, expected):
    usable = hardware._usable_device
    monkeypatch.setattr(hardware, "_usable_device", lambda name: torch.device(name) if name == "mps" else usable(name))
    chosen, chosen_precision = picture_recipes.choose_hardware(VGG, device, precision, for_library=True)
    assert (chosen.device.type, chosen_precision) == expected
    assert Hardware.choose().device.type == "cpu"


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="Apple's GPU works here")
def test_a_gpu_that_is_listed_but_cannot_be_used_is_passed_over(lists_mps):
    assert Hardware.for_backbone().device.type == "cpu"


@pytest.mark.parametrize(
    ("system", "before", "after"), [("Darwin", None, "1"), ("Darwin", "0", "0"), ("Linux", None, None)]
)
def test_a_mac_gets_torchs_fallback_unless_the_user_chose(monkeypatch, system, before, after):
    name = "PYTORCH_ENABLE_MPS_FALLBACK"
    monkeypatch.setattr(os, "environ", {name: before} if before else {})
    monkeypatch.setattr("platform.system", lambda: system)
    process.allow_mps_fallback()
    assert os.environ.get(name) == after


def test_cublas_is_found_by_the_name_that_ctranslate2_opens():
    if not list(metadata.distributions(name=whisper.CUBLAS_PACKAGE)):
        pytest.skip("CUDA 12's cuBLAS is not installed")
    [library] = [path for path in metadata.files("ctranslate2") if path.name.startswith("libctranslate2")]
    assert b"\0libcublas.so.12\0" in library.read_binary()
    program = """
import ctypes
from momentloc.encoders.speech import whisper
whisper.load_cublas()
major = ctypes.c_int()
ctypes.CDLL("libcublas.so.12").cublasGetProperty(0, ctypes.byref(major))
print(major.value, hasattr(ctypes.CDLL(None), "cublasGetProperty"))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["12", "False"]


def test_the_cpu_takes_over_the_stretch_in_which_the_gpu_failed(monkeypatch):
    loaded = []

    def words(self, model, found):
        """Says the name of its device. A GPU fails in its second stretch."""
        model.stretches += 1
        if model.device != "cpu" and model.stretches == 2:
            raise RuntimeError("CUDA failed with error out of memory")
        return [Line(found[0], found[0] + 1, f" {model.device}.")]

    def load_model(folder, device, threads):
        loaded.append(device)
        return SimpleNamespace(device=device, stretches=0)

    write_talk(Path("talk.mkv"), {0: np.zeros(RATE)}, 1)
    monkeypatch.setattr(dictation.Dictation, "words", words)
    monkeypatch.setattr(whisper, "load_model", load_model)
    monkeypatch.setattr(utterances, "stretches", lambda blocks: [(0, None), (240, None), (480, None)])
    monkeypatch.setattr(utterances, "find", lambda start, *_: {0: [start]})
    transcriber = whisper.Transcriber(Path(), "cuda:0", threads=1)
    said = [(line.start, line.text) for line in transcriber.transcribe(Path("talk.mkv"), "en")]
    assert said == [(0, "cuda:0."), (240, "cpu."), (480, "cpu.")]
    assert loaded == ["cuda:0", "cpu"] and "out of memory" in transcriber.gpu_failure


def test_a_command_whose_gpu_fails_warns_once_and_loses_no_video(index, scheduler, monkeypatch):
    def give_whisper_an_absent_gpu(is_given):
        from momentloc.tracks import transcripts

        absent = SimpleNamespace(choose=lambda device: SimpleNamespace(device="cuda:99"))
        transcripts.Hardware = absent if is_given else Hardware

    with skip_without_download():
        downloads.hub_folder("openai/whisper-tiny", whisper.FILES, "")
    monkeypatch.setattr(whisper, "prepare", lambda *_: None)  # To save time, only the worker converts the model.
    for seconds in 2, 3, 4:
        write_talk(Path(f"raw/{seconds}.mkv"), {0: np.zeros(RATE)}, seconds)
    with Client(scheduler, set_as_default=False) as client:
        client.run(give_whisper_an_absent_gpu, True)
        try:
            log = index("raw", "--out", "store", *TINY)
        finally:
            client.run(give_whisper_an_absent_gpu, False)
    assert log.count("Whisper cannot use the GPU") == 1 and "No speech for" not in log
    assert "Finding the speech" not in index("raw", "--out", "store")
