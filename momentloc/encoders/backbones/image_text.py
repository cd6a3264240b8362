"""The picture side of an image-text model."""

import torch
from torch import Tensor, nn

from momentloc.encoders.image_text import CURE, ModelFiles
from momentloc.encoders.text.contextual import quiet_transformers
from momentloc.errors import MomentlocError, first_line, require
from momentloc.progress import abridged


class PictureTower(nn.Module):
    def __init__(self, model: ModelFiles) -> None:
        import transformers

        super().__init__()
        self.output = "image_embeds" if model.family == "clip" else "pooler_output"
        kind = transformers.CLIPVisionModelWithProjection if model.family == "clip" else transformers.SiglipVisionModel
        shared = {key: model.config[key] for key in ["projection_dim"] if key in model.config}
        try:
            with quiet_transformers(), torch.random.fork_rng([]):
                self.network, loading = kind.from_pretrained(
                    model.folder, dtype=torch.float32, output_loading_info=True, **shared
                )
        except Exception as error:  # safetensors' errors share no base class with transformers'
            raise MomentlocError(f"Cannot load {model.name}: {first_line(error)}\n{CURE}") from error
        missing = sorted(loading["missing_keys"])  # transformers leaves those random
        require(not missing, f"{model.name} has no weights for {abridged(missing, 2)}.\n{CURE}")

    def forward(self, pixels: Tensor) -> Tensor:  # [B, 3, side, side] -> [B, D]
        return self.network(pixel_values=pixels)[self.output]
