"""The picture side of an image-text model."""

import torch
from torch import Tensor, nn

from momentloc.encoders.image_text import CURE, ModelFiles
from momentloc.encoders.text.contextual import quiet_transformers
from momentloc.errors import MomentlocError, first_line, require
from momentloc.progress import abridged


class PictureTower(nn.Module):
    """SigLIP's or CLIP's vision network, whose rows compare directly with those of its text side."""

    def __init__(self, model: ModelFiles) -> None:
        import transformers

        super().__init__()
        if model.family == "clip":
            network_class = transformers.CLIPVisionModelWithProjection
            self.output_name = "image_embeds"
        else:
            network_class = transformers.SiglipVisionModel
            self.output_name = "pooler_output"
        overrides = {}
        if "projection_dim" in model.config:  # It is set for the whole model, not in the vision part of the config.
            overrides["projection_dim"] = model.config["projection_dim"]
        try:
            with quiet_transformers(), torch.random.fork_rng([]):
                self.network, loading = network_class.from_pretrained(
                    model.folder, dtype=torch.float32, output_loading_info=True, **overrides
                )
        except Exception as error:  # safetensors' errors share no base class with those of transformers.
            raise MomentlocError(f"Cannot load {model.name}: {first_line(error)}\n{CURE}") from error
        missing = sorted(loading["missing_keys"])  # transformers would leave these random.
        require(not missing, f"{model.name} has no weights for {abridged(missing, 2)}.\n{CURE}")

    def forward(self, pixels: Tensor) -> Tensor:  # [B, 3, side, side] -> [B, D]
        return self.network(pixel_values=pixels)[self.output_name]
