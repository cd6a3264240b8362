"""CTRL (Gao et al., 2017): fuse a window in its context with the sentence, by sum, product and a linear layer."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from momentloc import settings
from momentloc.models.base import Inputs
from momentloc.models.windows import AligningModel, ContextConfig


@dataclass(frozen=True)
class CtrlConfig(ContextConfig):
    hidden: int = 1024  # of the common space
    mlp_size: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "hidden", "mlp_size")


class Ctrl(AligningModel):
    """A sentence is the mean of its word vectors, where the paper has Skip-Thoughts."""

    Config = CtrlConfig
    training_defaults: ClassVar = {"lr": 4e-3, "batch": 50, "epochs": 12, "average": 0.98}
    config: CtrlConfig

    def __init__(self, config: CtrlConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.visual_layer = nn.Linear(3 * feature_dim, config.hidden)
        self.query_layer = nn.Linear(word_dim, config.hidden)
        self.joint_layer = nn.Linear(2 * config.hidden, config.hidden)
        self.mlp_layer = nn.Linear(3 * config.hidden, config.mlp_size)  # reads the product, the sum and the joint
        self.output_layer = nn.Linear(config.mlp_size, 3)

    def project_windows(self, features: Tensor) -> Inputs:
        visual = functional.normalize(self.visual_layer(self.standardise(features).flatten(-2)), dim=-1)
        return {"visual": visual, "alone": self._own_terms(visual, side=0)}

    def read_query(self, inputs: Inputs) -> Inputs:
        mean = inputs["words"].sum(1) / inputs["word_counts"][:, None]
        return {"final": functional.normalize(self.query_layer(mean), dim=1)}

    def forward(self, query: Inputs, windows: Inputs) -> Tensor:
        sentence, (of_product, _, of_joint) = query["final"][:, None], self.mlp_layer.weight.chunk(3, 1)
        bias = self.mlp_layer.bias + of_joint @ self.joint_layer.bias
        hidden = functional.linear(windows["visual"] * sentence, of_product, bias)
        return self.output_layer((hidden + windows["alone"] + self._own_terms(sentence, side=1)).relu()).float()

    def _own_terms(self, vectors: Tensor, side: int) -> Tensor:
        """The sum and the joint layer are linear, so only the product must be computed for each pair."""
        _, of_sum, of_joint = self.mlp_layer.weight.chunk(3, 1)
        joint = functional.linear(vectors, self.joint_layer.weight.chunk(2, 1)[side])
        return functional.linear(vectors, of_sum) + functional.linear(joint, of_joint)
