"""The convolutions over the map, in their plain definition and in two faster forms that equal it.

The map is padded once, and each convolution then shrinks it. A cell is live if it holds a candidate or, after a
layer, if the kernel covered a live cell. Each layer divides a cell's output by the number of live cells that it read.
A cell is needed if it is live and the remaining layers can still carry its value to a candidate.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc.models.tan import timing
from momentloc.models.tan.config import MapForm
from momentloc.models.tan.tile_plan import TilePlan

# Below this width, the tiled form's transforms cost more than the products that they save.
MIN_TILED_HIDDEN = 32


class MapNetwork(nn.Module):
    """Maps `[C, B, H]` features at the C candidate `cells` to the same shape."""

    # These are buffers so that they move to the device with the weights.
    first: Tensor  # [C]: each candidate's first clip
    last: Tensor  # [C]
    mask: Tensor  # [N, N]: 1 at the candidates
    scales: Tensor  # [layers, padded N, padded N]

    def __init__(self, cells: np.ndarray, hidden: int, kernel: int, layers: int, form: MapForm = "auto") -> None:
        super().__init__()
        self.convs: Any = nn.ModuleList(nn.Conv2d(hidden, hidden, kernel) for _ in range(layers))
        self.hidden = hidden
        self.kernel = kernel
        self.form = form
        self.margin = kernel // 2 * layers  # the padding on each side of the map
        self.clips = int(cells.max()) + 1

        mask = torch.zeros(self.clips, self.clips)
        mask[cells[:, 0], cells[:, 1]] = 1
        self.register_buffer("first", torch.tensor(cells[:, 0]), persistent=False)
        self.register_buffer("last", torch.tensor(cells[:, 1]), persistent=False)
        self.register_buffer("mask", mask, persistent=False)
        scales = self._layer_scales()
        self.register_buffer("scales", scales.float(), persistent=False)

        # Plans are made on the CPU, in any number format.
        self._padded_cells = cells + self.margin
        self._exact_scales = list(scales.numpy())
        self._needed_cells = int(scales.count_nonzero())
        self._measured_form: str | None = None
        self._plans: dict[tuple[torch.device, torch.dtype], TilePlan] = {}

    def forward(self, features: Tensor) -> Tensor:
        forms = {"plain": self.plain, "cropped": self.cropped, "tiled": self.tiled}
        if self.form == "auto" and features.is_cuda and self.training and not self._measured_form:
            self._measured_form = timing.fastest({"cropped": self.cropped, "tiled": self.tiled}, features, self)
        measured_form = self._measured_form if features.is_cuda else None
        compute = forms[measured_form or self.form_for(features.device)]
        return compute(features)

    def form_for(self, device: torch.device) -> str:
        """Return the form that is used unless training measures a faster one."""
        if self.form != "auto":
            return self.form
        if device.type == "cpu" and self.hidden >= MIN_TILED_HIDDEN:
            return "tiled"
        return "cropped"

    def plain(self, features: Tensor) -> Tensor:
        """Compute the function as the authors' program does. The other forms are tested against this one."""
        padding = [self.margin] * 4
        maps = functional.pad(self._to_map(features), padding)
        live = functional.pad(self.mask, padding)[None]
        for convolution in self.convs:
            live_inputs = functional.avg_pool2d(live, self.kernel, stride=1, divisor_override=1)
            live = (live_inputs > 0).float()
            maps = convolution(maps).relu() * live / live_inputs.clamp(min=1)
        return self._from_map(maps)

    def cropped(self, features: Tensor) -> Tensor:
        """Run dense convolutions over only the square that holds the needed cells."""
        maps = self._to_map(features).contiguous(memory_format=torch.channels_last)
        radius = self.kernel // 2
        border = 0  # how far the square reaches beyond the N x N map
        for layer, convolution in enumerate(self.convs):
            next_border = radius * self.reach_after(layer)
            maps = functional.conv2d(maps, convolution.weight, convolution.bias, padding=radius + next_border - border)
            border = next_border
            square = slice(self.margin - border, self.margin + self.clips + border)
            maps = maps.relu_() * self.scales[layer, square, square].to(maps.dtype)
        return self._from_map(maps)

    def tiled(self, features: Tensor) -> Tensor:
        """Run fast convolutions over only the tiles that hold needed cells."""
        device = features.device
        dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else features.dtype
        return self.tile_plan(device, dtype).run(features, self.convs)

    def tile_plan(self, device: torch.device, dtype: torch.dtype) -> TilePlan:
        """Return the plan for this device and number format, which is made on first use."""
        if (device, dtype) not in self._plans:
            with torch.inference_mode(False):  # training may reuse a plan that was made while answering
                plan = TilePlan(self._padded_cells, self._exact_scales, self.kernel, self.hidden, device, dtype)
            self._plans[device, dtype] = plan
        return self._plans[device, dtype]

    def reach_after(self, layer: int) -> int:
        """Return how far from a candidate the needed cells lie after a layer, counted from 0, in kernel radii."""
        layers_done = layer + 1
        layers_left = len(self.convs) - layers_done
        return min(layers_done, layers_left)

    def needed_cells(self) -> int:
        """Count the needed cells of all the layers."""
        return self._needed_cells

    def _layer_scales(self) -> Tensor:
        """Return each layer's factors on the padded map: 1 / its live inputs at a needed cell, and 0 elsewhere."""
        live = functional.pad(self.mask, [self.margin] * 4)[None].double()
        live_by_reach = [live]
        live_inputs_by_layer = []
        for _ in self.convs:
            live_inputs = functional.avg_pool2d(
                live, self.kernel, stride=1, padding=self.kernel // 2, divisor_override=1
            )
            live = (live_inputs > 0).double()
            live_by_reach.append(live)
            live_inputs_by_layer.append(live_inputs)

        scales = []
        for layer, live_inputs in enumerate(live_inputs_by_layer):
            needed = live_by_reach[self.reach_after(layer)]
            scales.append((needed / live_inputs.clamp(min=1))[0])
        return torch.stack(scales)

    def _to_map(self, features: Tensor) -> Tensor:
        batch_size = features.shape[1]
        maps = features.new_zeros(batch_size, self.clips, self.clips, self.hidden)
        maps[:, self.first, self.last] = features.transpose(0, 1)
        return maps.permute(0, 3, 1, 2)  # [B, H, N, N]

    def _from_map(self, maps: Tensor) -> Tensor:
        return maps[:, :, self.first, self.last].permute(2, 0, 1)  # [C, B, H]
