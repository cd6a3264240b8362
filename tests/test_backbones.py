import os
import subprocess
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import assume, given
from hypothesis import strategies as st
from support import PROGRAM, cli, cli_json, free_port, refusal, skip_without_download, write_video
from torch.nn import functional

from momentloc import MomentlocError, checkpoints, downloads, read_frames
from momentloc.encoders import backbones, fast_convolution
from momentloc.encoders.backbones import c3d
from momentloc.encoders.feature_extractor import FeatureExtractor
from momentloc.encoders.network import Network
from momentloc.hardware import Hardware
from momentloc.media import transcoder
from momentloc.media.decoder_process import Request

CPU = Hardware.choose("cpu", "fp32")


def network(name, weights, hardware=CPU):
    return Network(*backbones.load(backbones.get(name), weights), hardware)


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)


def test_vgg_in_torchvisions_layout_equals_torchvision():
    theirs = torchvision.models.vgg16(init_weights=False).eval()
    for layer in theirs.features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_uniform_(layer.weight)
    torch.save(theirs.state_dict(), "vgg.pth")
    image = pixels(256, 256)
    prepared = torchvision.models.VGG16_Weights.IMAGENET1K_V1.transforms()(torch.tensor(image).permute(2, 0, 1))
    fc7 = []
    theirs.classifier[4].register_forward_hook(lambda *call: fc7.append(call[2].detach()))
    theirs(prepared[None])
    ours = network("vgg16", "vgg.pth")(image[None, None, 16:240, 16:240])
    assert fc7[0].std() > 0.05
    np.testing.assert_allclose(ours, fc7[0], atol=1e-4)
    Path("vgg.pth").unlink()


@pytest.mark.slow
def test_published_vgg_equals_timm_and_has_one_hash_in_both_layouts():
    import timm

    with skip_without_download():
        module, preprocessing = backbones.load(backbones.get("vgg16"), None)
    theirs, image = timm.create_model("vgg16.tv_in1k", pretrained=True).eval(), pixels(2, 1, 224, 224)
    prepared = (torch.tensor(image[:, 0]) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        fc7 = theirs.forward_head(theirs.forward_features(prepared.permute(0, 3, 1, 2)), pre_logits=True).numpy()
    torch.save(module.state_dict() | {"classifier.6.bias": torch.zeros(1000)}, "torchvision.pth")
    old_download = backbones.load(backbones.get("vgg16"), "torchvision.pth")[0]
    assert checkpoints.digest(old_download.state_dict()) == checkpoints.digest(module.state_dict())
    Path("torchvision.pth").unlink()
    assert np.linalg.norm(Network(module, preprocessing, CPU)(image) - fc7) < 1e-4 * np.linalg.norm(fc7)


@pytest.fixture(scope="module")
def c3d_layers():
    torch.manual_seed(0)
    sizes = [3, 64, 128, 256, 256, 512, 512, 512, 512]
    shapes = [(after, before, 3, 3, 3) for before, after in pairwise(sizes)] + [(4096, 8192)]
    return [(torch.nn.init.kaiming_uniform_(torch.empty(shape)), torch.randn(shape[0])) for shape in shapes]


@pytest.mark.parametrize(
    ("names", "mean", "bgr", "width"),
    [
        ([f"conv{n}.conv" for n in "1a 2a 3a 3b 4a 4b 5a 5b".split()] + ["fc6"], (104, 117, 128), False, 0),
        ([f"conv{n}" for n in "1 2 3a 3b 4a 4b 5a 5b".split()] + ["fc6"], (90.25, 97.66, 101.41), True, 171),
        ([f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)] + ["classifier.0"], (90, 98, 102), True, 171),
    ],
)
def test_c3d_loads_each_layout_with_its_preprocessing(c3d_layers, names, mean, bgr, width):
    state = {
        f"{n}.{kind}": x
        for n, pair in zip(names, c3d_layers, strict=True)
        for kind, x in zip(("weight", "bias"), pair, strict=True)
    }
    torch.save(state | {"fc7.weight": torch.zeros(2, 2)}, "c3d.pickle", _use_new_zipfile_serialization=False)
    clip = pixels(1, 16, 112, 112)
    x = (torch.tensor((clip[..., ::-1] if bgr else clip).copy()) - torch.tensor(mean)).float().permute(0, 4, 1, 2, 3)
    for index, layer in enumerate(c3d_layers[:8]):
        x = functional.conv3d(x, *layer, padding=1).relu()
        if index in (0, 1, 3, 5, 7):
            x = functional.max_pool3d(x, (1, 2, 2) if index == 0 else 2, padding=(0, 1, 1) if index == 7 else 0)
    ours = network("c3d", "c3d.pickle")
    np.testing.assert_allclose(ours(clip), functional.linear(x.flatten(1), *c3d_layers[8]).relu(), atol=0.02)
    assert (ours.preprocessing.height, ours.preprocessing.width) == (128, width)
    Path("c3d.pickle").unlink()


@pytest.mark.parametrize(
    "name", [pytest.param("i3d", marks=pytest.mark.slow), pytest.param("slowfast", marks=pytest.mark.slow), "x3d"]
)
def test_pytorchvideo_checkpoints_give_the_classifiers_input(name):
    hub = pytest.importorskip("pytorchvideo.models.hub")
    theirs = getattr(hub, {"x3d": "x3d_m"}.get(name, f"{name}_r50"))().eval()
    torch.save({"model_state": theirs.state_dict()}, "weights.pyth")
    ours, seen = network(name, "weights.pyth"), []
    clip = pixels(1, ours.preprocessing.frames, 256, 256)
    x = (torch.tensor(clip).permute(0, 4, 1, 2, 3) / 255 - 0.45) / 0.225
    theirs.blocks[-1].proj.register_forward_pre_hook(lambda _, given: seen.append(given[0].mean((1, 2, 3))))
    with torch.no_grad():
        theirs([x[:, :, torch.linspace(0, 31, 8).long()], x] if name == "slowfast" else x)
    assert np.linalg.norm(ours(clip) - seen[0].numpy()) < 1e-3 * seen[0].norm()


def test_resnet_18_equals_timm_and_holds_in_bf16():
    import timm

    name = "resnet18.a1_in1k"
    with skip_without_download():
        exact, fast = (network(f"timm:{name}", None, Hardware.choose("cpu", each)) for each in ("fp32", "bf16"))
    write_video(Path("a.mp4"))
    frames = np.array(list(read_frames("a.mp4", 0.5)))[:, None, :, :32].repeat(7, 2).repeat(7, 3)
    prepared = torchvision.transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)(
        torch.tensor(frames[:, 0]).permute(0, 3, 1, 2) / 255
    )
    expected = timm.create_model(name, pretrained=True, num_classes=0).eval()(prepared).detach()
    np.testing.assert_allclose(exact(frames), expected, atol=1e-4)
    assert torch.cosine_similarity(torch.tensor(fast(frames)), expected).min() > 0.999


@given(
    st.sampled_from([(), (1,), (2,), (5,)]),
    st.tuples(st.integers(4, 45), st.integers(4, 45)),
    st.integers(1, 5),
    st.sampled_from([{}, {}, {"bias": False}, {"stride": 2}, {"dilation": 2}, {"padding_mode": "replicate"}]),
)
def test_fast_convolution_equals_the_direct_one(frames, sides, batch, options):
    torch.manual_seed(0)
    layer = (torch.nn.Conv3d if frames else torch.nn.Conv2d)(64, 3, 3, padding=1, **options).requires_grad_(False)
    assume(not (frames and "dilation" in options))
    maps = torch.randn(batch, 64, *frames, *sides)
    expected = layer(maps)
    fast_convolution.accelerate(layer)
    assert ("forward" in vars(layer)) == (set(options) <= {"bias"})
    torch.testing.assert_close(layer(maps), expected, atol=3e-5, rtol=0)


def test_weights_that_do_not_fit_or_run_code_are_refused():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    torch.save({"weight": Trap()}, "trap.pth")
    torch.save({"conv1.weight": torch.zeros(1)}, "other.pth")
    partial = network("timm:test_resnet", "random").module.state_dict()
    torch.save({key: value for key, value in partial.items() if key != "layer2.0.conv1.weight"}, "partial.pth")
    for name, weights, message in (
        ("timm:test_resnet", "partial.pth", "layer2.0.conv1.weight"),
        ("c3d", "trap.pth", "plain weights"),
        ("c3d", "other.pth", "does not fit"),
        ("timm:test_resnet", "other.pth", "does not fit"),
    ):
        with pytest.raises(MomentlocError, match=message):
            network(name, weights)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("backbone", ["vgg16", "timm:resnet18"])
def test_unreachable_weights_stop_extract_before_it_writes(footage, monkeypatch, backbone):
    closed = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setattr(c3d, "URL", f"{closed}/c3d.pth")
    message = refusal("extract", "--dataset", "custom", "--videos", footage, "--backbone", "c3d")
    assert "no connection" in message and "--weights FILE" in message and "--backbone" in message
    command = [*PROGRAM, "extract", "--dataset", "custom", "--videos", footage, "--backbone", backbone]
    result = subprocess.run(
        command, env=os.environ | {"HF_ENDPOINT": closed, "HF_HOME": "empty"}, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "--weights FILE" in result.stderr and "Retrying" not in result.stderr and "Traceback" not in result.stderr
    assert not Path("work").exists()


def test_a_missing_download_leaves_nothing_in_the_cache(web):
    with pytest.raises(MomentlocError, match="404"):
        downloads.download(web[1] + "gone.pth", "", "cure")
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]


def test_batches_span_videos_and_skip_identical_frames():
    tiny, batches = network("timm:test_resnet", "random"), []
    tiny.module.register_forward_pre_hook(lambda _, given: batches.append(len(given[0])))
    tiny.batch = 8
    for n in range(3):
        write_video(Path(f"{n}.mp4"), n, seconds=1)  # 5 frames, each sampled twice
    transcoder.write(Path("3.mp4"), [np.zeros((32, 48, 3), np.uint8)] * 20, Fraction(5))
    extractor = FeatureExtractor(tiny, Request(Fraction(10), tiny.preprocessing.resize), 1, Fraction(1), decoders=2)
    rows = {result.video: result.rows for result in extractor.run((str(n), Path(f"{n}.mp4")) for n in range(4))}
    extractor.close()
    assert batches == [8, 8]
    assert [len(rows[str(n)]) for n in range(4)] == [10, 10, 10, 40]
    assert np.array_equal(rows["0"][0], rows["0"][1]) and not np.array_equal(rows["0"][1], rows["0"][2])


@pytest.mark.slow
def test_a_vgg_store_from_another_download_is_extended_with_its_own_weights(scheduler, monkeypatch):
    command = "extract", "--dataset", "custom", "--videos", "raw", "--out", "store", "--scheduler", scheduler
    write_video(Path("raw/a.mp4"), seconds=0.6)
    with monkeypatch.context() as earlier:
        load = backbones.load
        earlier.setattr(backbones, "load", lambda backbone, _: load(backbone, "random"))
        cli(*command)
    before = cli_json("inspect", "store")["recipe"]
    write_video(Path("raw/b.mp4"), 1, seconds=0.6)
    assert "Extracting 1 video;" in cli(*command).stderr
    assert cli_json("inspect", "store")["recipe"] == before and before["weights"] == "published"
    Path("store/backbone.safetensors").unlink()
