"""The picture side of an image-text model."""

import torch
from torch import Tensor, nn

from momentloc.encoders import pretrained
from momentloc.encoders.image_text import ModelFiles

# transformers' classes that hold only a family's picture side. Any other family is loaded whole.
VISION_CLASSES = {
    "siglip": "SiglipVisionModel",
    "siglip2": "Siglip2VisionModel",
    "clip": "CLIPVisionModelWithProjection",
}


class PictureTower(nn.Module):
    """An image-text model's vision network, whose rows compare directly with those of its text side."""

    def __init__(self, model: ModelFiles) -> None:
        import transformers

        super().__init__()
        self.name = model.name
        self.family = model.family
        network_class = getattr(transformers, VISION_CLASSES.get(model.family, "AutoModel"))
        overrides = {}
        if model.family == "clip" and "projection_dim" in model.config:
            # It is set for the whole model, not in the vision part of the config.
            overrides["projection_dim"] = model.config["projection_dim"]
        self.network = pretrained.load_network(network_class, model.folder, model.name, **overrides)

    def forward(self, pixels: Tensor) -> Tensor:  # [B, 3, side, side] -> [B, D]
        if self.family == "clip":
            return self.network(pixel_values=pixels).image_embeds
        if self.family == "siglip":
            output = self.network(pixel_values=pixels)
        elif self.family == "siglip2":
            output = self.network(**_as_patches(pixels, self.network.config.patch_size))
        else:
            output = self.network.get_image_features(pixel_values=pixels)
        return pretrained.embeddings(output, self.name)


def _as_patches(pixels: Tensor, patch_side: int) -> dict[str, Tensor]:
    """The arguments of a NaFlex model, which takes a picture as a list of patches and the shape of their grid."""
    batch = len(pixels)
    grid_side = pixels.shape[2] // patch_side
    grid = pixels.reshape(batch, 3, grid_side, patch_side, grid_side, patch_side)
    grid = grid.permute(0, 2, 4, 3, 5, 1)  # [B, grid side, grid side, patch side, patch side, 3]
    patches = grid.reshape(batch, grid_side**2, -1)  # [B, patches, patch side x patch side x 3]
    return {
        "pixel_values": patches,
        "pixel_attention_mask": torch.ones(patches.shape[:2], dtype=torch.int32, device=pixels.device),
        "spatial_shapes": torch.full((batch, 2), grid_side, device=pixels.device),
    }
