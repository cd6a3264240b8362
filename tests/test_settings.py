from fractions import Fraction
from pathlib import Path

import pytest
from support import ROOT, refusal

from momentloc import MomentlocError, datasets, settings
from momentloc.encoders.picture_plan import ClipConfig
from momentloc.training.config import resolve

CHARADES = datasets.get("charades")


def test_set_wins_over_the_file_and_the_file_over_the_paper():
    Path("c.toml").write_bytes(
        b"\xef\xbb\xbfhidden = 32\r\n[train]\r\nlr = 0.5\r\nlayers = 2\r\n[extract]\r\nfps = 3\r\n"
    )
    model, training = resolve("2d-tan", CHARADES, settings.read(Path("c.toml"), ["lr=1e-3"], "train"))
    assert (model.hidden, model.layers, model.nms, training.lr, training.batch) == (32, 2, 0.45, 1e-3, 32)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"hiden": 3}, "Did you mean 'hidden'"),
        ({"hidden": "1.5"}, "whole number"),
        ({"lr": "nan"}, "needs a number"),
        ({"batch": 0}, "above 0"),
        ({"kernel": 4}, "odd"),
        ({"moment_features": "pol"}, "Did you mean 'pool'"),
    ],
)
def test_bad_settings_are_named(values, message):
    with pytest.raises(MomentlocError, match=message):
        resolve("2d-tan", CHARADES, values)


def test_overlap_is_an_exact_fraction():
    assert settings.build(ClipConfig, {"fps": 29.4, "clip_frames": 16, "overlap": 0.8}).stride_frames == Fraction(16, 5)


def test_every_shipped_config_is_valid():
    paths = list((ROOT / "configs").glob("*/*.toml"))
    assert len(paths) >= 20
    for path in paths:
        values = settings.read(path, [], "train")
        dataset = "activitynet" if path.stem.startswith("table4") else path.stem.split("-")[0]
        assert values.pop("model") == path.parent.name
        config = vars(resolve(path.parent.name, datasets.get(dataset), values)[0])
        assert values.items() <= config.items()
        assert path.name in (ROOT / "docs" / "reproducing.md").read_text()


def test_commands_explain_what_is_absent():
    assert "Run `extract` first" in refusal("train")
    assert "Run `train` first" in refusal("evaluate")
    assert "not a store" in refusal("inspect", "nowhere")
    assert "No such folder: raw" in refusal("extract", "--dataset", "charades", "--videos", "raw")
    assert "Did you mean 'charades'" in refusal("extract", "--dataset", "charade", "--videos", ".")
