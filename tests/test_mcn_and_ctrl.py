"""The two papers' equations, on cases small enough to work by hand."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from momentloc.models.ctrl import Ctrl, CtrlConfig
from momentloc.models.mcn import Mcn, McnConfig
from momentloc.models.scorer import Encoded, Video


def test_mcn_sees_the_window_the_whole_video_and_the_ends():
    video = Video("v", 8, torch.tensor([[0.0], [2], [4], [10]]).detach)
    described = Mcn(McnConfig(hidden=1), 1, 1).describe(video, np.array([[2.0, 6]]))
    assert described["means"].flatten().tolist() == [3, 4]
    assert described["ends"].tolist() == [[0.25, 0.75]]


def test_mcn_ranks_by_squared_distance_with_a_margin(monkeypatch):
    model = Mcn(McnConfig(hidden=1, other_videos_weight=0.25), 1, 1)
    # Squared distances from the query: the positive 0.25, another video 0.16, its own negatives 0.09 and 1.
    windows = torch.tensor([[[1.3, 0.4], [1, 0.4], [0.7, 0], [0, 0]]])
    monkeypatch.setattr(model, "embed_windows", lambda *_: windows)
    monkeypatch.setattr(model, "embed_query", lambda _: torch.tensor([[1.0, 0]]))
    inputs = {"means": None, "ends": None, "has_other": torch.ones(1), "has_negatives": torch.ones(1)}
    assert float(model.loss(inputs)) == pytest.approx(0.25 * 0.19 + 0.75 * (0.26 + 0) / 2)
    encoded = Encoded(4, {"windows": windows[0], "spans": torch.zeros(4, 2)})
    assert model.score([encoded], [torch.ones(1, 1)])[1][0].tolist() == pytest.approx([0.8, 1 / 1.16, 1 / 1.09, 0.5])


@torch.no_grad()
def test_ctrl_fuses_by_product_sum_and_a_layer():
    torch.manual_seed(0)
    model, features, words = Ctrl(CtrlConfig(hidden=4, mlp_size=5), 2, 3), torch.randn(1, 6, 3, 2), torch.randn(1, 2, 3)
    visual = functional.normalize(model.visual_layer(features.flatten(2)), dim=2)
    sentence = functional.normalize(model.query_layer(words.mean(1, keepdim=True)), dim=2).expand_as(visual)
    fused = torch.cat([visual * sentence, visual + sentence, model.joint_layer(torch.cat([visual, sentence], 2))], 2)
    query = model.read_query({"words": words, "word_counts": torch.tensor([2])})
    torch.testing.assert_close(
        model(query, model.project_windows(features)), model.output_layer(model.mlp_layer(fused).relu())
    )


def test_ctrl_loss_is_alignment_plus_location(monkeypatch):
    model = Ctrl(CtrlConfig(hidden=1, mlp_size=1, own_negatives=0, location_weight=0.5), 1, 1)
    outputs = torch.tensor(
        [[[math.log(3), 1, 1], [0, 9, 9]], [[math.log(3), 9, 9], [0, 0, 0]]]
    )  # [queries, windows, 3]
    monkeypatch.setattr(model, "forward", lambda *_: outputs)
    inputs = {
        "words": torch.ones(2, 1, 1),
        "word_counts": torch.ones(2),
        "positives": torch.ones(2, 3, 1),
        "position": torch.arange(2),
        "misaligned": ~torch.eye(2, dtype=bool),
        "offsets": torch.tensor([[0.0, 3], [1, 0]]),
    }
    aligned, misaligned = 1.5 * (math.log(4 / 3) + math.log(2)), (math.log(2) + math.log(4)) / 2
    assert float(model.loss(inputs)) == pytest.approx((aligned + misaligned + 0.5 * (3 + 1)) / 2)
