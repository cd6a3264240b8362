"""Any image model of timm, as `timm:NAME`."""

from functools import partial
from pathlib import Path

from torch import nn

from momentloc import downloads
from momentloc.encoders.backbones.base import CURE, Backbone, Preprocessing, State
from momentloc.errors import MomentlocError, require


def backbone(name: str) -> Backbone:
    import timm

    require(
        timm.is_model(name),
        f"timm has no model '{name}'. Try timm:resnet18.a1_in1k, or see timm.list_models().",
    )
    try:
        config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise MomentlocError(f"{error} See timm.list_pretrained().") from error
    side = config.input_size[-1]
    crop_share = min(config.crop_pct or 1, 1)
    height = int(side / crop_share)
    preprocessing = Preprocessing(
        height=height,
        crop=side,
        mean=tuple(round(255 * value, 4) for value in config.mean),
        std=tuple(round(255 * value, 4) for value in config.std),
        width=height if config.crop_mode == "squash" else 0,
        interpolation="bilinear" if config.interpolation == "bilinear" else "bicubic",
    )

    def build() -> nn.Module:
        return timm.create_model(name, num_classes=0)

    def fetch() -> Path:
        require(config.hf_hub_id or config.url, f"timm publishes no weights for {name}.\n{CURE}")
        if not config.hf_hub_id:
            return downloads.download(config.url, "", CURE)
        repository, _, revision = config.hf_hub_id.partition("@")
        file_name = config.hf_hub_filename or "model.safetensors"
        return downloads.from_hub(repository, file_name, CURE, revision or None)

    return Backbone(
        build=build,
        fetch=fetch,
        preprocessing=preprocessing,
        layer="pooled",
        translate=partial(_translate, name),
        resizable=not config.fixed_input_size,
    )


def _translate(name: str, state: State, preprocessing: Preprocessing) -> tuple[State, Preprocessing]:
    """Let timm load the weights, since many of its families rename the keys of their original checkpoints."""
    import timm

    def load() -> State:
        overlay = {"state_dict": dict(state)}
        network = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay)
        return network.state_dict()

    try:
        first = load()
        second = load()
    except (RuntimeError, KeyError):
        return state, preprocessing  # Our own loading will name the keys that do not fit.
    # timm leaves random weights wherever the file has none. Those differ between two loads, and must count as missing.
    from_file = {key: value for key, value in first.items() if value.equal(second[key])}
    return from_file, preprocessing
