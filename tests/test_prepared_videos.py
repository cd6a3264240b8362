"""Training prepares each video once, wherever there is room to keep it."""

import logging
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import TINY_MODELS, random_example
from test_training import weights

import momentloc
from momentloc import MomentlocError, checkpoints, models
from momentloc.models.tan.model import Tan
from momentloc.models.tensors import stack_padded
from momentloc.store.reader import Store
from momentloc.training import loader, loop, preparing
from momentloc.training.mapped_file import map_to_disk

NO_ROOM = {"prepared_gb": 1e-6}
TRAINING_VIDEOS = 30


def train(store, model="2d-tan", out="run", epochs=2, resume=False, **settings):
    sizes = TINY_MODELS[model if isinstance(model, str) else "2d-tan"]
    options = {"out": out, "epochs": epochs, "resume": resume, "device": "cpu", "precision": "fp32"}
    return momentloc.train(store, model=model, settings=sizes | settings, **options)


@pytest.fixture
def reads(monkeypatch):
    """How often each video's rows were read from the store."""
    counts = Counter()
    real_read = Store.timed_rows
    monkeypatch.setattr(Store, "timed_rows", lambda store, rows: counts.update([rows]) or real_read(store, rows))
    return counts


@pytest.mark.parametrize("name", models.MODELS)
def test_memory_disk_and_neither_give_the_same_weights(name, learnable_store, monkeypatch, caplog, reads):
    caplog.set_level(logging.INFO, "momentloc")
    train(learnable_store, name, "no epoch", epochs=0)
    calibration_reads = reads.total()

    for out, settings in ("memory", {"loaders": 1}), ("mapped", NO_ROOM | {"loaders": 3}):
        reads.clear()
        train(learnable_store, name, out, **settings)
        assert len(reads) == TRAINING_VIDEOS
        assert reads.total() <= calibration_reads + TRAINING_VIDEOS
    assert "MB in memory" in caplog.text
    assert "MB memory-mapped" in caplog.text

    reads.clear()
    monkeypatch.setattr(preparing, "FREE_DISK_SHARE", 3000 / shutil.disk_usage(".").free)
    train(learnable_store, name, "full disk", **NO_ROOM)
    assert "which each epoch will prepare again" in caplog.text
    assert reads.total() > calibration_reads + 2 * TRAINING_VIDEOS

    for out in "mapped", "full disk":
        torch.testing.assert_close(weights(out), weights("memory"), atol=0, rtol=0)
        assert {path.name for path in Path(out).iterdir()} == {path.name for path in Path("memory").iterdir()}


class ReadsAndSpoils(Tan):
    """Stands for a model that knows nothing of `prepare_inputs`."""

    prepare_inputs = momentloc.Model.prepare_inputs

    def prepared_inputs(self, video):
        inputs = Tan.prepare_inputs(self, video)
        video.read().fill_(float("nan"))
        return inputs


def test_a_model_that_prepares_nothing_still_reads_each_video_once(learnable_store, reads):
    train(learnable_store, ReadsAndSpoils, "own")
    assert set(reads.values()) == {1}
    train(learnable_store, "2d-tan", "built in")
    torch.testing.assert_close(weights("own"), weights("built in"), atol=0, rtol=0)


def test_a_changed_copy_of_a_video_does_not_keep_what_was_prepared():
    video = random_example(0).video
    video.prepared["rows"] = video.read()
    assert replace(video, read=lambda: -video.read()).prepared == {}


def test_tensors_of_any_kind_come_back_from_the_file(tmp_path):
    kinds = {
        "scalar": torch.tensor(1.5),
        "mask": torch.tensor([True, False, True]),
        "empty": torch.zeros(0, 4),
        "turned": torch.arange(6.0).view(2, 3).T.bfloat16(),
        "places": torch.arange(5),
    }
    torch.testing.assert_close(map_to_disk([kinds, kinds], tmp_path, 1e6), [kinds, kinds], atol=0, rtol=0)
    assert map_to_disk([kinds], tmp_path, 10) == []


def test_a_batchs_memory_is_used_again_only_when_nothing_refers_to_it():
    def stack(value, rows):
        return thread.submit(stack_padded, [torch.full((600, 4096), value), torch.full((rows, 4096), value)]).result()

    with ThreadPoolExecutor(1) as thread:
        first = stack(1.0, rows=600)
        address = first.data_ptr()
        kept_row = first[1, -1]
        del first
        second = stack(2.0, rows=600)
        assert second.data_ptr() != address and (kept_row == 1).all()
        del kept_row
        third = stack(3.0, rows=100)
    assert third.data_ptr() == address
    assert (third[1, :100] == 3).all() and (third[1, 100:] == 0).all()


def test_slow_batches_are_reported_once(learnable_store, monkeypatch, caplog):
    monkeypatch.setattr(loader, "JUDGED_AFTER_SECONDS", 0.5)
    real_collate = Tan.collate
    monkeypatch.setattr(Tan, "collate", lambda *arguments: time.sleep(0.3) or real_collate(*arguments))
    train(learnable_store, loaders=1)
    assert caplog.text.count("waits for data") == 1
    assert "--set loaders=2" in caplog.text


def test_a_busy_device_is_not_reported(caplog):
    loader.Waiting(torch.device("cpu"), "Some advice.").add(waiting_seconds=40, working_seconds=60)
    assert not caplog.text


def test_losses_that_are_read_late_still_stop_at_the_right_batch(learnable_store, monkeypatch):
    train(learnable_store, out="each step", batch=8)
    monkeypatch.setattr(loop, "CPU_STEPS_BETWEEN_READINGS", 4)
    train(learnable_store, batch=8, checkpoint_seconds=0)
    losses = [[epoch["loss"] for epoch in momentloc.inspect(run)["history"]] for run in ("run", "each step")]
    assert losses[0] == losses[1]

    before = weights("run")
    with pytest.raises(MomentlocError, match="not finite in epoch 3, batch 2;"):
        train(learnable_store, epochs=3, resume=True, lr=1e30)
    torch.testing.assert_close(weights("run"), before, atol=0, rtol=0)


def test_a_checkpoint_that_fails_in_the_background_fails_the_command(learnable_store, monkeypatch):
    def refuse(path, state):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpoints, "write", refuse)
    with pytest.raises(MomentlocError, match="No space left"):
        train(learnable_store, epochs=1)
    assert momentloc.inspect("run")["history"] == []
