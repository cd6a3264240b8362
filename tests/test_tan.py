import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, cli_json, refusal

from momentloc import datasets
from momentloc.models.scorer import Example, Video
from momentloc.models.tan import authors, candidates, moment_features, tiled
from momentloc.models.tan.map_network import MapNetwork
from momentloc.models.tan.model import Tan, distinct_slots
from momentloc.training.config import resolve


@pytest.mark.parametrize("form", ["plain", "cropped", "tiled"])
@pytest.mark.parametrize("variant", ["pool", "conv"])
@pytest.mark.parametrize("dataset", ["charades", "activitynet", "tacos"])
def test_parity_with_the_authors_program(data, dataset, variant, form):
    known = dict(np.load(data / "parity" / f"{dataset}-{variant}.npz"))

    def tensors(prefix):
        return authors.translate(
            {k.removeprefix(prefix): torch.tensor(v) for k, v in known.items() if k.startswith(prefix)}
        )

    values = authors.sizes(tensors("weight/")) | {"map_form": form} | ({"nms": 0.5} if variant == "conv" else {})
    model = Tan(resolve("2d-tan", datasets.get(dataset), values)[0], 12, 6)
    model.load_state_dict(tensors("weight/"))
    batch = [
        Example(Video("v", duration, torch.tensor(rows).clone), torch.tensor(words[:count]), moment[None])
        for rows, words, count, duration, moment in zip(
            *(known[key] for key in ("features", "words", "word_counts", "duration", "moment")), strict=True
        )
    ]
    inputs = model.collate(batch, slice(None), np.random.default_rng(0))
    assert model.config.nms == known["nms_threshold"]
    assert sorted(model.cells.tolist()) == np.argwhere(known["candidates"]).tolist()
    logits = model.logits(model.moment_map(inputs), inputs).detach()
    np.testing.assert_allclose(logits, known["logits"][:, *model.cells.T], atol=1e-4, rtol=0)
    loss = model.loss(inputs)
    loss.backward()
    assert loss.item() == pytest.approx(known["loss"], abs=1e-5)
    expected = {name: gradient.double() for name, gradient in tensors("grad/").items()}
    errors = [(model.get_parameter(name).grad - gradient).norm() for name, gradient in expected.items()]
    assert torch.stack(errors).norm() < 1e-3 * torch.nn.utils.get_total_norm(expected.values())
    with torch.no_grad():
        top = model.predict(model.encode([e.video for e in batch]), [e.words for e in batch], 5)
    np.testing.assert_allclose(np.array(top)[..., :2], known["top5"], atol=1e-9)
    # In fp32 a ReLU input within rounding of zero may change sides, so each tensor is held in fp64.
    model.double().zero_grad()
    model.load_state_dict(tensors("weight/"))
    inputs["slots"] = torch.tensor(known["features"])
    model.loss({name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}).backward()
    for name, gradient in expected.items():
        assert (model.get_parameter(name).grad - gradient).norm() < 1e-4 * gradient.norm(), name


@settings(max_examples=40)
@given(st.integers(1, 24), st.sampled_from([1, 3, 5, 7, 9]), st.integers(1, 4), st.floats(0.02, 1), st.integers(0, 99))
def test_fast_forms_equal_the_plain_one_on_any_mask(clips, kernel, layers, density, seed):
    torch.manual_seed(seed)
    mask = np.random.default_rng(seed).random((clips, clips)) < density
    mask[0, -1] = True
    network = MapNetwork(np.argwhere(mask), 6, kernel, layers).double()
    features = torch.randn(mask.sum(), 3, 6, dtype=torch.float64, requires_grad=True)
    weights = torch.randn_like(features)
    results = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiled, "CHUNK_ROWS", 1 + seed % 12)
        for form in (network.plain, network.cropped, network.tiled):
            output = form(features)
            results.append([output, *torch.autograd.grad((output * weights).sum(), [features, *network.parameters()])])
    torch.testing.assert_close(results[1], results[0])
    torch.testing.assert_close(results[2], results[0])


@pytest.mark.parametrize(("kernel", "layers"), [(5, 8), (9, 4), (17, 2)])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05)])
def test_tiles_hold_their_precision(kernel, layers, dtype, error):
    torch.manual_seed(0)
    network = MapNetwork(candidates.cells(16, True), 32, kernel, layers)
    for convolution in network.convs:  # keep the signal, not the bias, in charge of the output
        torch.nn.init.normal_(convolution.weight, std=kernel / 4)
    features = torch.randn(136, 2, 32, requires_grad=True)
    expected = network.cropped(features)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        found = network.tiled(features)
    assert found.dtype == dtype
    assert (found - expected).norm() < error * expected.norm()
    gradients = [torch.autograd.grad(output.float().sum(), features)[0].flatten() for output in (found, expected)]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.97


def test_candidate_counts():
    assert [len(candidates.cells(n, True)) for n in (16, 64, 128)] == [136, 1104, 2548]
    assert len(candidates.cells(64, False)) == 64 * 65 // 2


@given(st.integers(1, 140), st.booleans())
def test_moment_features_exist_for_any_number_of_clips(count, sparse):
    clips, cells = torch.randn(count, 1, 2), candidates.cells(count, sparse)
    pooled = moment_features.MaxPooled(count, sparse)(clips)
    for index in range(0, len(cells), 37):
        assert torch.equal(pooled[index], clips[cells[index, 0] : cells[index, 1] + 1].amax(0))
    assert moment_features.StackedConvolutions(count, sparse, 2)(clips).shape == pooled.shape


@given(st.integers(1, 900))
def test_distinct_slots_equal_all_256(count):
    rows = torch.randn(count, 3)
    unit = rows / rows.norm(dim=1, keepdim=True)
    starts = [min(round(slot * count / 256), count - 1) for slot in range(257)]
    every = torch.stack([unit[starts[n] : max(starts[n + 1], starts[n] + 1)].mean(0) for n in range(256)])
    slots, weights = distinct_slots(rows, 16)
    torch.testing.assert_close(weights.T @ slots.relu(), every.relu().view(16, 16, 3).mean(1))


@pytest.mark.slow
def test_the_authors_checkpoint_gets_the_authors_scores(data, learnable_store):
    mini, glove = data / "charades-mini", data / "glove" / "glove.6B.300d.charades.txt"
    convert = "train", "--from-authors", mini / "authors_hidden64.pkl", "--epochs", 0
    assert "takes 512-d video features" in refusal(*convert, "--store", learnable_store)
    cli("extract", "--dataset", "charades", "--features", mini / "clip_b32_1fps.hdf5", "--words", glove)
    cli(*convert)
    result = cli_json("evaluate")
    assert result["queries"] == 561
    assert result["metrics"] == pytest.approx(json.loads((mini / "authors_scores.json").read_text()), abs=1)
    assert (result["prior"]["R1@0.5"], result["prior"]["R1@0.7"]) == pytest.approx((28.9, 13.7), abs=0.05)
