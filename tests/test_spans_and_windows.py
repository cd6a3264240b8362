import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from momentloc import moments
from momentloc.media.clip_windows import clip_windows
from momentloc.models.pooling import span_means
from momentloc.progress import timestamp

spans = st.tuples(st.integers(0, 40), st.integers(1, 20)).map(lambda pair: (pair[0], sum(pair)))


@given(spans, spans)
def test_iou_is_that_of_sets_of_seconds(first, second):
    a, b = set(range(*first)), set(range(*second))
    assert moments.iou(np.array(first), np.array(second)) == pytest.approx(len(a & b) / len(a | b))


@given(st.lists(spans, min_size=1, max_size=20), st.sampled_from([0.3, 0.5, 1.0]), st.integers(0, 99))
def test_nms_equals_the_greedy_loop(candidates, threshold, seed):
    candidates = np.array(candidates, float)
    scores = np.random.default_rng(seed).random((2, len(candidates)))
    scores[1, 1:] = -np.inf
    kept = []
    for index in np.argsort(-scores[0]):
        if all(moments.iou(candidates[index], candidates[other]) <= threshold for other in kept):
            kept.append(index)
    first, padded = moments.nms(np.stack([candidates] * 2), scores, threshold, 5)
    assert first[:, :2].tolist() == candidates[kept[:5]].tolist()
    assert len(padded) == 1


@given(st.floats(0.1, 500), st.floats(0.5, 50), st.sampled_from([0, 0.5, 0.8]))
def test_sliding_windows_cover_the_video(duration, length, overlap):
    windows = moments.sliding_windows(duration, length, overlap)
    assert windows[0, 0] == pytest.approx(0, abs=1e-5)
    assert windows[-1, 1] == pytest.approx(duration)
    assert (windows[1:, 0] <= windows[:-1, 1] + 1e-5).all()
    assert np.diff(windows) == pytest.approx(min(length, duration))


@given(st.integers(1, 120), st.integers(1, 16), st.fractions(1, 20, max_denominator=5))
def test_clips_start_at_exact_multiples_of_the_stride(frames, length, stride):
    starts = [start for index in range(frames) if (start := math.floor(index * stride)) + length <= frames]
    padded = [min(frame, frames - 1) for frame in range(length)]
    assert list(clip_windows(range(frames), length, stride)) == (
        [list(range(s, s + length)) for s in starts] or [padded]
    )


def test_overlap_of_four_fifths_does_not_drift():
    clips = list(clip_windows(range(16_016), 16, 16 * (1 - Fraction("0.8"))))
    assert [clip[0] for clip in clips[:6]] == [0, 3, 6, 9, 12, 16]
    assert clips[5000][0] == 16_000


@given(st.lists(spans, min_size=1, max_size=5))
def test_span_means_weigh_partial_rows(wanted):
    rows = torch.arange(10.0)[:, None] ** 2  # 3 s each
    by_second = rows.repeat_interleave(3)
    expected = [float(by_second[start:end].mean()) if start < 30 else 0 for start, end in wanted]
    assert span_means(rows, 30, np.array(wanted, float))[:, 0].tolist() == pytest.approx(expected, abs=1e-3)


def test_timestamps_carry():
    assert [timestamp(s) for s in (0, 59.96, 3725.5)] == ["00:00.0", "01:00.0", "1:02:05.5"]
