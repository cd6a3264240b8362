"""The convolutions over the start-by-end map: the plain definition, and two faster equal forms."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc.models.tan import tiled

Form = Literal["auto", "plain", "cropped", "tiled"]
# Below this width the transforms cost more than the products they save.
MIN_TILED_HIDDEN = 32


class MapNetwork(nn.Module):
    """Maps `[C, B, H]` features at the C candidate `cells` to the same shape."""

    def __init__(self, cells: np.ndarray, hidden: int, kernel: int, layers: int, form: Form = "auto") -> None:
        super().__init__()
        self.convs: Any = nn.ModuleList(nn.Conv2d(hidden, hidden, kernel) for _ in range(layers))
        self.hidden, self.kernel, self.form = hidden, kernel, form
        self.margin = kernel // 2 * layers
        self.clips = int(cells.max()) + 1
        self.first, self.last = torch.from_numpy(cells).T
        self.mask = torch.zeros(self.clips, self.clips)
        self.mask[self.first, self.last] = 1
        self.scales = self._scales()
        self._plans: dict[tuple[torch.device, torch.dtype], tiled.TilePlan] = {}

    def forward(self, features: Tensor) -> Tensor:
        forms = {"plain": self.plain, "cropped": self.cropped, "tiled": self.tiled}
        return forms[self.form_for(features.device)](features)

    def form_for(self, device: torch.device) -> str:
        if self.form != "auto":
            return self.form
        return "tiled" if device.type == "cpu" and self.hidden >= MIN_TILED_HIDDEN else "cropped"

    def plain(self, features: Tensor) -> Tensor:
        """The function that the authors' program computes. The other forms are tested against it."""
        maps = functional.pad(self._to_map(features), [self.margin] * 4)
        live = functional.pad(self.mask.to(features.device), [self.margin] * 4)[None]
        for convolution in self.convs:
            count = functional.avg_pool2d(live, self.kernel, 1, divisor_override=1)
            live = (count > 0).float()
            maps = convolution(maps).relu() * live / count.clamp(min=1)
        return self._from_map(maps)

    def cropped(self, features: Tensor) -> Tensor:
        """Dense convolutions over only the square that is live and can reach a candidate."""
        maps, border = self._to_map(features).contiguous(memory_format=torch.channels_last), 0
        radius = self.kernel // 2
        for layer, (convolution, scale) in enumerate(zip(self.convs, self.scales, strict=True), 1):
            growth = radius * min(layer, len(self.convs) - layer) - border
            border += growth
            maps = functional.conv2d(maps, convolution.weight, convolution.bias, padding=radius + growth)
            square = slice(self.margin - border, self.margin + self.clips + border)
            maps = maps.relu_() * scale[square, square].to(maps)
        return self._from_map(maps)

    def tiled(self, features: Tensor) -> Tensor:
        """Fast convolution of only the tiles that hold such cells."""
        device = features.device
        mixed = torch.is_autocast_enabled(device.type)
        dtype = torch.get_autocast_dtype(device.type) if mixed else features.dtype
        if (device, dtype) not in self._plans:
            cells = np.stack([self.first.numpy(), self.last.numpy()], 1) + self.margin
            scales = [scale.numpy() for scale in self.scales]
            with torch.inference_mode(False):
                self._plans[device, dtype] = tiled.TilePlan(cells, scales, self.kernel, self.hidden, device, dtype)
        return self._plans[device, dtype].run(features, [(conv.weight, conv.bias) for conv in self.convs])

    def needed_cells(self) -> int:
        return sum(int(scale.count_nonzero()) for scale in self.scales)

    def _scales(self) -> list[Tensor]:
        """For each layer, on the padded map: 1 / live inputs where a cell matters, else 0."""
        live = [functional.pad(self.mask, [self.margin] * 4)[None].double()]
        counts = []
        for _ in self.convs:
            counts.append(functional.avg_pool2d(live[-1], self.kernel, 1, self.kernel // 2, divisor_override=1))
            live.append((counts[-1] > 0).double())
        layers = len(counts)
        return [(live[min(n, layers - n)] / count.clamp(min=1))[0] for n, count in enumerate(counts, 1)]

    def _to_map(self, features: Tensor) -> Tensor:
        maps = features.new_zeros(features.shape[1], self.clips, self.clips, self.hidden)
        maps[:, self.first, self.last] = features.transpose(0, 1)
        return maps.permute(0, 3, 1, 2)  # [B, H, N, N]

    def _from_map(self, maps: Tensor) -> Tensor:
        return maps[:, :, self.first, self.last].permute(2, 0, 1)  # [C, B, H]
