"""A training step never makes the CPU wait for the device.

The meta device stands in for a GPU. It holds no numbers, so torch shows every place where one would be needed.
"""

import inspect
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from test_models import BATCH, every_model, make
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from momentloc.hardware import Hardware
from momentloc.models.tan import timing
from momentloc.models.tensors import pad_words, send, to_device, word_counts_on_cpu
from momentloc.training.learner import Learner, Part

aten = torch.ops.aten
META = torch.device("meta")
SHAPED_BY_VALUES = {aten.nonzero, aten.masked_select, aten._unique2, aten.repeat_interleave}
READS_LENGTHS_ON_CPU = {aten._pack_padded_sequence}
VARIANTS = [
    ("2d-tan", {"map_form": "plain"}),
    ("2d-tan", {"map_form": "cropped", "moment_features": "conv"}),
    ("2d-tan", {"map_form": "tiled"}),
    ("role", {}),
    ("role", {"ablation": "bi"}),
    ("ctrl", {}),
    ("mcn", {}),
    ("span", {}),
]


class Waits(TorchDispatchMode):
    """Lists the operations at which CUDA would wait: reading a value, and copying other than through `send`."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        kind = operation.overloadpacket
        tensors = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, torch.Tensor)]
        on_device = [tensor for tensor in tensors if tensor.is_meta]
        on_cpu = [tensor for tensor in tensors if tensor.is_cpu and (tensor.ndim or kind is aten.copy_)]

        if on_device and kind is aten._local_scalar_dense:
            self.found.append("read")
            return 0
        if on_device and kwargs.get("device") == torch.device("cpu") and kind is aten._to_copy:
            self.found.append("copy to the CPU")
            return torch.ones(args[0].shape, dtype=args[0].dtype)
        has_mask = kind in (aten.index, aten.index_put, aten.index_put_) and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        if on_device and (has_mask or kind in SHAPED_BY_VALUES):
            self.found.append("shape that depends on values")
            return args[0]
        is_sent = kind is aten._to_copy and kwargs.get("device") == META
        if on_cpu and (is_sent or on_device) and kind not in READS_LENGTHS_ON_CPU and not inside(send):
            self.found.append("copy to the device")
        return operation(*args, **kwargs)


def inside(function):
    return any(frame.frame.f_code is function.__code__ for frame in inspect.stack(0))


def one_part(model):
    return [Part(model.collate(BATCH, slice(None), np.random.default_rng(0)), 1, 0)]


def test_each_kind_of_wait_is_counted():
    values = torch.ones(3, device=META)
    with Waits() as waits:
        send(torch.ones(3), META)
        values.sum().item()
        values.cpu()
        values[values > 0]
        values[torch.arange(2)]
        torch.ones(3).to(META)
    copies = ["copy to the device"] * 2
    assert waits.found == ["read", "copy to the CPU", "shape that depends on values", *copies]


@pytest.mark.parametrize(("name", "values"), VARIANTS)
def test_a_step_waits_for_nothing(name, values, monkeypatch):
    # Meta has no autocast and no fused optimiser, so only the optimiser's own code is left out of the count.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda _: None)
    model, training = make(name, average=0.9, **values)
    learner = Learner(model, training, Hardware(META, "fp32"))
    parts = one_part(model)
    learner.step(parts)  # the first makes the tile plans
    with Waits() as waits:
        loss = learner.step(parts)
    assert loss.is_meta
    assert waits.found == []


def test_word_counts_that_a_subclass_changes_are_read_from_the_device():
    inputs = to_device(pad_words([torch.ones(3, 5), torch.ones(7, 5)]), META)
    with Waits() as waits:
        assert word_counts_on_cpu(inputs).tolist() == [3, 7]
        assert waits.found == []
        word_counts_on_cpu(inputs | {"word_counts": inputs["word_counts"] + 1})
    inputs["word_counts"].clamp_(max=4)
    with waits:
        word_counts_on_cpu(inputs)
    assert waits.found == ["copy to the CPU"] * 2


@every_model
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_itself_finds_no_wait(name, precision):
    model, training = make(name)
    learner = Learner(model, training, Hardware.choose("cuda", precision))
    parts = one_part(model)
    learner.step(parts)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = learner.step(parts)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_the_form_that_takes_least_time_is_chosen_and_leaves_no_gradient(monkeypatch):
    model, _ = make("2d-tan")
    network = model.map_network
    clock = [0.0]
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])

    def taking(seconds, form):
        def run(features):
            clock[0] += seconds
            return form(features)

        return run

    features = torch.randn(len(model.cells), 2, 8)
    for cropped_seconds, expected in (1, "cropped"), (3, "tiled"):
        forms = {"cropped": taking(cropped_seconds, network.cropped), "tiled": taking(2, network.tiled)}
        assert timing.fastest(forms, features, network) == expected
    assert all(weight.grad is None for weight in network.parameters())
