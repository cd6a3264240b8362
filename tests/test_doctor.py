"""`doctor` at small sizes: it passes a sound machine, catches wrong answers, and names the slower stage."""

import json
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import cli, skip_without_download

import momentloc
from momentloc import downloads
from momentloc.diagnosis import advice, backbone, decoding, inventory, measurement, search, speech, training
from momentloc.diagnosis.measurement import Measurement
from momentloc.encoders.network import Network
from momentloc.encoders.speech import whisper
from momentloc.hardware import Hardware

STAGES = {"decoding": decoding, "backbone": backbone, "training": training, "search": search, "speech": speech}
SOUND = Measurement("work", "cpu", "fp32", speed=10, unit="a second", difference=0, tolerance=0.1, reference="it")


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(measurement, "TIMED_SECONDS", 0)
    monkeypatch.setattr(decoding, "HEIGHT", 144)
    monkeypatch.setattr(decoding, "WIDTH", 256)
    monkeypatch.setattr(backbone, "BACKBONE", "timm:test_vit")
    monkeypatch.setattr(training, "TIMED_MODEL", training.NARROW_MODEL)
    monkeypatch.setattr(training, "FEATURE_DIM", 64)
    monkeypatch.setattr(search, "VIDEOS", 10)


@pytest.fixture
def only(monkeypatch):
    """Let only the named stages really run."""

    def keep(*names):
        for name in STAGES.keys() - set(names):
            monkeypatch.setattr(STAGES[name], "check", lambda *_: SOUND)

    return keep


def statuses(result):
    return {name: stage["status"] for name, stage in result["stages"].items()}


def test_a_sound_machine_passes_with_no_network_and_no_files_left(monkeypatch, tmp_path):
    with skip_without_download():
        downloads.hub_folder("openai/whisper-tiny", whisper.FILES, "")
    monkeypatch.setattr(inventory, "WHISPER_MODELS", ("nobody/absent", "openai/whisper-tiny"))
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: lookups.append(address) or [])
    random_state = torch.get_rng_state()

    result = json.loads(cli("doctor", "--device", "cpu", "--json").stdout)
    assert result["ok"] and statuses(result) == dict.fromkeys(STAGES, "ok")
    assert all(stage["speed"] > 0 for stage in result["stages"].values())
    assert "random weights" in result["stages"]["backbone"]["work"]
    assert result["versions"]["torch"] == torch.__version__.partition("+")[0]
    assert result["decoders"]["h264"] == "h264" and result["devices"][0]["device"] == "cpu"
    assert result["models"]["openai/whisper-tiny"] and not result["models"]["nobody/absent"]
    assert not lookups
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    assert torch.get_rng_state().equal(random_state)


def test_speech_is_skipped_without_a_model_or_the_extra(only, monkeypatch):
    only("speech")
    monkeypatch.setattr(inventory, "WHISPER_MODELS", ("nobody/absent",))
    assert "skipped: No Whisper model" in cli("doctor").stdout
    monkeypatch.setattr(speech, "find_spec", lambda name: None)
    printed = cli("doctor").stdout
    assert "skipped: The speech extra" in printed and "All is well" in printed


def test_a_device_that_is_absent_fails_only_the_stages_that_need_it(only):
    only("backbone", "training")
    result = cli("doctor", "--device", "cuda:99", status=1)
    assert result.stdout.count("failed: Cannot use device 'cuda:99'") == 2 and result.stdout.count(" ok: ") == 3
    assert "Failed: backbone, training." in result.stderr and "All is well" not in result.stdout


def test_a_crash_or_a_nan_is_reported_as_json_and_the_rest_still_run(only, monkeypatch):
    only()
    monkeypatch.setattr(decoding, "check", lambda: 1 / 0)
    monkeypatch.setattr(backbone, "check", lambda device: replace(SOUND, difference=np.nan))
    printed = cli("doctor", "--json", status=1).stdout
    result = json.loads(printed, parse_constant=pytest.fail)
    assert list(statuses(result).values()) == ["failed", "failed", "ok", "ok", "ok"]
    assert result["stages"]["decoding"]["reason"] == "ZeroDivisionError: division by zero"


def test_a_backbone_that_swaps_the_colours_is_caught(only, monkeypatch):
    only("backbone")
    embed = Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda network, clips: embed(network, clips[..., ::-1].copy()))
    assert momentloc.doctor(device="cpu")["stages"]["backbone"]["reason"] == "Its answer on cpu is wrong."


def test_a_device_that_loses_a_layers_gradients_is_caught(only, monkeypatch):
    class Faulty(training.Tan):
        def __init__(self, config, *dims):
            super().__init__(config, *dims)
            if config.map_form != "plain":
                self.map_network.convs[0].weight.register_hook(torch.zeros_like)

    only("training")
    monkeypatch.setattr(training, "Tan", Faulty)
    monkeypatch.setattr("momentloc.hardware._fastest_precision", lambda device: "fp32")
    assert momentloc.doctor(device="cpu")["stages"]["training"]["reason"] == "Its answer on cpu is wrong."


def test_a_decoder_that_is_one_frame_late_is_caught(only, monkeypatch):
    only("decoding")
    write = decoding.transcoder.write
    monkeypatch.setattr(decoding.transcoder, "write", lambda path, frames, fps: write(path, list(frames)[1:], fps))
    assert momentloc.doctor()["stages"]["decoding"]["reason"] == "Its answer on cpu is wrong."


def test_the_form_that_a_gpu_trains_in_is_within_the_tolerance():
    cpu = Hardware.choose("cpu", "fp32")
    plain, cropped = (
        training._falls_in_loss(replace(training.NARROW_MODEL, map_form=form), cpu) for form in ("plain", "cropped")
    )
    assert plain.min() > 0 and measurement.relative_difference(cropped, plain) < training.TOLERANCES["fp32"]


@pytest.fixture
def on_a_gpu(only):
    """Findings for 16 cores, and so 8 decoders of 10 times real time."""
    only()
    found = momentloc.doctor()
    found |= {"cores": 16, "threads": 8, "devices": [{"device": "cuda:0"}]}
    found["versions"] |= {"nvidia-driver": "550.54", "cuda": "13.0", "nvidia-cublas-cu12": None}
    found["stages"]["backbone"] |= {"device": "cuda:0", "speed": 3000}
    found["stages"]["training"] |= {"device": "cuda:0", "speed": 3102}
    return found


def test_advice_names_the_slower_of_decoding_and_the_backbone(on_a_gpu):
    indexing, epoch = advice.advise(on_a_gpu)
    assert indexing.startswith("Decoding limits `index`, to about 80 times") and "about 4 s" in epoch
    on_a_gpu["stages"]["backbone"]["speed"] = 50
    assert advice.advise(on_a_gpu)[0].startswith("The backbone limits `index`, to about 50.0 times")


def test_advice_names_an_unused_gpu_a_missing_cublas_and_too_few_threads(on_a_gpu):
    on_a_gpu |= {"threads": 1, "devices": [{"device": "cpu"}]}
    on_a_gpu["stages"]["speech"] = {"status": "failed", "reason": "Library libcublas.so.12 is not found"}
    _, _, cublas, driver, threads = advice.advise(on_a_gpu)
    assert "[speech]" in cublas and "supports CUDA 13.0" in driver and "OMP_NUM_THREADS" in threads


def test_the_drivers_version_is_read(monkeypatch):
    Path("version").write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue\nGCC version: 12.2.0")
    monkeypatch.setattr(inventory, "NVIDIA_DRIVER", Path("version"))
    assert inventory.versions()["nvidia-driver"] == "550.54.15"
