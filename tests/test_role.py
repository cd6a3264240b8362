import math

import numpy as np
import pytest
import torch
from support import random_example
from torch.nn.functional import normalize

from momentloc import moments
from momentloc.models.role import Role, RoleConfig


def make(**values):
    torch.manual_seed(0)
    model = Role(RoleConfig(hidden=4, attention_size=7, mlp_size=9, own_negatives=2, **values), 6, 5)
    model.calibrate([random_example(9)])
    return model.requires_grad_(False)


def equations(model, words, window):
    """Equations 1 to 5 for one query and one `[3, D]` window, word by word."""

    def direction(suffix, embeddings):
        w_i, w_h, b_i, b_h = (
            getattr(model.lstm, f"{n}_l0{suffix}") for n in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        h = c = torch.zeros(4)
        for e in embeddings:
            i, f, g, o = (w_i @ e + b_i + w_h @ h + b_h).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            yield h

    forward, backward = list(direction("", words)), list(direction("_reverse", words.flip(0)))[::-1]
    x = (window - model.standardise.mean) * model.standardise.scale / math.sqrt(6)
    ablation = model.config.ablation
    context = sum(model.moment_key.weight @ x[j] for j in {"nt": [1], "nv": []}.get(ablation, [0, 1, 2]))
    r = [(model.word_key(torch.cat(h)) + context).relu() for h in zip(forward, backward, strict=True)]
    a = torch.stack([model.beta.weight[0] @ r_t for r_t in r]).softmax(0)
    q = {"bi": torch.cat([forward[-1], backward[0]]), "eq": words.mean(0)}.get(ablation, a @ words)
    joined = torch.cat([normalize(x.flatten(), dim=0), normalize(q, dim=0)])
    w_1 = torch.cat([model.visual_layer.weight, model.query_layer.weight], 1)
    return model.output_layer((w_1 @ joined + model.visual_layer.bias).relu())


@pytest.mark.parametrize("ablation", ["none", "nt", "nv", "bi", "eq"])
def test_predictions_follow_equations_1_to_5_with_offsets_applied(ablation):
    model = make(ablation=ablation, window_seconds=(10,), context_seconds=4)
    example, other = random_example(0, words=3), random_example(1, words=9)
    rows = example.video.read()
    spans, scores = model.score(model.encode([example.video, other.video]), [example.words, other.words])
    for index, start in enumerate(range(0, 21, 2)):
        thirds = rows[max(start - 4, 0) : start], rows[start : start + 10], rows[start + 10 : start + 14]
        output = equations(model, example.words, torch.stack([third.mean(0).nan_to_num() for third in thirds]))
        assert scores[0, index].item() == pytest.approx(output[0].sigmoid().item(), abs=1e-5)
        moved = (torch.tensor([start, start + 10]) + output[1:]).clamp(0, 30)
        assert spans[0, index].tolist() == pytest.approx(moved.tolist(), abs=1e-5)


def test_loss_follows_equations_6_to_8():
    model, batch = make(), [random_example(seed, words=2 + seed) for seed in range(3)]
    inputs = model.collate(batch, slice(None), np.random.default_rng(0))
    total = 0
    for i, example in enumerate(batch):
        outputs = [equations(model, example.words, window) for window in inputs["positives"]]
        total += (1 + 1 / 3) * math.log(1 + math.exp(-outputs[i][0]))
        total += sum(math.log(1 + math.exp(output[0])) / 3 for j, output in enumerate(outputs) if j != i)
        total += sum(math.log(1 + math.exp(equations(model, example.words, w)[0])) / 2 for w in inputs["negatives"][i])
        total += 0.24 * (outputs[i][1:] - inputs["offsets"][i]).abs().sum().item()
    assert model.loss(inputs).item() == pytest.approx(total / 3, abs=1e-5)


def test_positives_follow_the_rule_and_a_shared_moment_is_no_negative():
    model, example = make(), random_example(0)
    for seed in range(20):
        inputs = model.collate([example, example], slice(None), np.random.default_rng(seed))
        [truth], window = example.moments, example.moments[0] - inputs["offsets"][0].numpy()
        assert moments.iou(window, truth) > 0.5
        assert max(truth[0] - window[0], 0) + max(window[1] - truth[1], 0) < 0.15 * (window[1] - window[0])
        assert not inputs["misaligned"].any()


def test_didemo_candidates_are_the_runs_of_chunks():
    assert [len(make(chunk_seconds=5).candidates(seconds)) for seconds in (30, 27, 25.02)] == [21, 21, 15]
