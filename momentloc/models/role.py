"""ROLE (Liu et al., 2018): read the query in the light of each window and its neighbours."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc import settings
from momentloc.models import base
from momentloc.models.base import Inputs
from momentloc.models.scorer import Encoded
from momentloc.models.windows import AligningModel, ContextConfig

# Attention makes a [queries, windows, words, size] tensor; this many numbers stay in cache.
ATTENTION_BLOCK = 1 << 21


@dataclass(frozen=True)
class RoleConfig(ContextConfig):
    hidden: int = 1000  # of each LSTM direction
    attention_size: int = 1024
    mlp_size: int = 1000
    ablation: Literal["none", "nt", "nv", "bi", "eq"] = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "hidden", "attention_size", "mlp_size")


class Role(AligningModel):
    Config = RoleConfig
    training_defaults: ClassVar = {"lr": 4e-3, "batch": 50, "epochs": 12, "average": 0.98}
    config: RoleConfig

    def __init__(self, config: RoleConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.lstm = nn.LSTM(word_dim, config.hidden, batch_first=True, bidirectional=True)
        self.word_key = nn.Linear(2 * config.hidden, config.attention_size)  # W_q and b
        self.moment_key = nn.Linear(feature_dim, config.attention_size, bias=False)  # W_c
        self.beta = nn.Linear(config.attention_size, 1, bias=False)
        # The first layer of Equation 5, split so that a window's half serves every query.
        self.visual_layer = nn.Linear(3 * feature_dim, config.mlp_size)
        query_dim = 2 * config.hidden if config.ablation == "bi" else word_dim
        self.query_layer = nn.Linear(query_dim, config.mlp_size, bias=False)
        self.output_layer = nn.Linear(config.mlp_size, 3)

    def project_windows(self, features: Tensor) -> Inputs:
        features = self.standardise(features) / math.sqrt(features.shape[-1])
        seen = features[..., 1, :] if self.config.ablation == "nt" else features.sum(-2)
        visual = self.visual_layer(functional.normalize(features.flatten(-2), dim=-1))
        return {"key": self.moment_key(seen), "visual": visual}

    def read_query(self, inputs: Inputs) -> Inputs:
        words, counts = inputs["words"], inputs["word_counts"]
        query = {"words": words, "real": base.length_mask(counts, words.shape[1])}
        if self.config.ablation == "eq":
            return query
        states = base.run_recurrent(self.lstm, words, counts)  # Equation 1: [B, W, 2 * hidden]
        if self.config.ablation == "bi":
            forward, backward = states.chunk(2, -1)
            return query | {"final": torch.cat([forward[torch.arange(len(words)), counts - 1], backward[:, 0]], 1)}
        keys = self.word_key(states[query["real"]])
        return query | {"key": keys.new_zeros(*words.shape[:2], keys.shape[1]).index_put((query["real"],), keys)}

    def attention(self, query: Inputs, window_keys: Tensor) -> Tensor:
        """Equation 2 with a softmax: `[B, C, W]`, or `[B, 1, W]` if windows play no part."""
        real = query["real"][:, None]
        if self.config.ablation == "eq":
            return real / real.sum(2, keepdim=True)
        if self.config.ablation == "nv":
            window_keys = torch.zeros_like(window_keys[:, :1])
        step = max(ATTENTION_BLOCK // (window_keys[0].numel() * real.shape[2]), 1)
        blocks = zip(query["key"].split(step), window_keys.expand(len(real), -1, -1).split(step), strict=True)
        energy = torch.cat([self.beta((words[:, None] + keys[:, :, None]).relu_())[..., 0] for words, keys in blocks])
        return energy.float().masked_fill(~real, -math.inf).softmax(2)

    def forward(self, query: Inputs, windows: Inputs) -> Tensor:
        if self.config.ablation == "bi":
            pooled = query["final"][:, None]
        else:
            pooled = self.attention(query, windows["key"]) @ query["words"]  # Equation 3
        hidden = windows["visual"] + self.query_layer(functional.normalize(pooled, dim=2))  # Equations 4, 5
        return self.output_layer(hidden.relu()).float()

    def word_attention(self, video: Encoded, words: Tensor) -> Tensor | None:
        if self.config.ablation == "bi":
            return None
        best = self.score([video], [words])[1][0].argmax()
        query = self.read_query(base.to_device(base.pad_words([words]), self.device))
        return self.attention(query, video.tensors["key"][best][None, None])[0, 0]
