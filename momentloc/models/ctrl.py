"""CTRL (Gao et al., 2017), which fuses a window and its context with the sentence by sum, product and a layer."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from momentloc import settings
from momentloc.models.alignment import AligningModel, ContextConfig
from momentloc.models.base import Inputs

# The joint layer reads a window and then a sentence. These number the two halves of its weight.
WINDOW_HALF = 0
SENTENCE_HALF = 1


@dataclass(frozen=True)
class CtrlConfig(ContextConfig):
    hidden: int = 1024  # the width of the space that windows and sentences share
    mlp_size: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "hidden", "mlp_size")


class Ctrl(AligningModel):
    """CTRL, with the mean of a sentence's word vectors where the paper has Skip-Thoughts.

    For a window v and a sentence s, the hidden layer reads `[v * s, v + s, joint_layer([v, s])]`. The last two are
    linear, so they are split into a term of v and a term of s. Only the product is computed for each pair.
    """

    Config = CtrlConfig
    training_defaults: ClassVar = {"lr": 4e-3, "batch": 50, "epochs": 12, "average": 0.98}
    config: CtrlConfig

    def __init__(self, config: CtrlConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.visual_layer = nn.Linear(3 * feature_dim, config.hidden)
        self.query_layer = nn.Linear(word_dim, config.hidden)
        self.joint_layer = nn.Linear(2 * config.hidden, config.hidden)
        self.mlp_layer = nn.Linear(3 * config.hidden, config.mlp_size)
        self.output_layer = nn.Linear(config.mlp_size, 3)

    def project_windows(self, features: Tensor) -> Inputs:
        joined = self.standardise(features).flatten(-2)  # [..., 3 * D]
        visual = functional.normalize(self.visual_layer(joined), dim=-1)  # [..., H]
        return {"visual": visual, "alone": self._linear_term(visual, WINDOW_HALF)}

    def read_query(self, inputs: Inputs) -> Inputs:
        mean_word = inputs["words"].sum(1) / inputs["word_counts"][:, None]  # [B, word_dim]
        return {"final": functional.normalize(self.query_layer(mean_word), dim=1)}

    def forward(self, query: Inputs, windows: Inputs) -> Tensor:
        sentence = query["final"][:, None]  # [B, 1, H]
        product_weight, _, joint_weight = self.mlp_layer.weight.chunk(3, 1)
        bias = self.mlp_layer.bias + joint_weight @ self.joint_layer.bias
        hidden = functional.linear(windows["visual"] * sentence, product_weight, bias)  # [B, C, mlp_size]
        hidden = hidden + windows["alone"] + self._linear_term(sentence, SENTENCE_HALF)
        return self.output_layer(hidden.relu()).float()

    def _linear_term(self, vectors: Tensor, half: int) -> Tensor:
        """Return what windows alone, or sentences alone, add to the hidden layer through the sum and the joint."""
        _, sum_weight, joint_weight = self.mlp_layer.weight.chunk(3, 1)
        half_weight = self.joint_layer.weight.chunk(2, 1)[half]
        joint = functional.linear(vectors, half_weight)
        return functional.linear(vectors, sum_weight) + functional.linear(joint, joint_weight)
