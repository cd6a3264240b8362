"""ROLE (Liu et al., 2018), which weighs the words of a query anew for each window and its context."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentloc import settings
from momentloc.models.alignment import AligningModel, ContextConfig
from momentloc.models.base import Inputs
from momentloc.models.scorer import Encoded
from momentloc.models.tensors import (
    at_last_word,
    length_mask,
    pad_words,
    run_recurrent,
    send,
    to_device,
    word_counts_on_cpu,
)

# Attention makes a [B, C, W, attention_size] tensor. It is made in blocks of this many numbers, which stay in cache.
ATTENTION_BLOCK_NUMBERS = 1 << 21
GPU_ATTENTION_BLOCK_NUMBERS = 1 << 26  # on a GPU, many small blocks would cost more to start than to compute


@dataclass(frozen=True)
class RoleConfig(ContextConfig):
    hidden: int = 1000  # the width of each direction of the LSTM
    attention_size: int = 1024
    mlp_size: int = 1000
    # "nt": attention sees the window without its context. "nv": attention sees no video.
    # "bi": the LSTM's final states replace attention. "eq": every word has the same weight.
    ablation: Literal["none", "nt", "nv", "bi", "eq"] = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "hidden", "attention_size", "mlp_size")


class Role(AligningModel):
    """ROLE and its ablations. Equations and symbols are those of the paper."""

    Config = RoleConfig
    training_defaults: ClassVar = {"lr": 4e-3, "batch": 50, "epochs": 12, "average": 0.98}
    config: RoleConfig

    def __init__(self, config: RoleConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.lstm = nn.LSTM(word_dim, config.hidden, batch_first=True, bidirectional=True)
        self.word_key = nn.Linear(2 * config.hidden, config.attention_size)  # W_q and b
        self.moment_key = nn.Linear(feature_dim, config.attention_size, bias=False)  # W_c
        self.beta = nn.Linear(config.attention_size, 1, bias=False)
        # The first layer of Equation 5 is split in two, so that a window's half serves every query.
        self.visual_layer = nn.Linear(3 * feature_dim, config.mlp_size)
        query_dim = 2 * config.hidden if config.ablation == "bi" else word_dim
        self.query_layer = nn.Linear(query_dim, config.mlp_size, bias=False)
        self.output_layer = nn.Linear(config.mlp_size, 3)

    def project_windows(self, features: Tensor) -> Inputs:
        features = self.standardise(features) / math.sqrt(features.shape[-1])  # [..., 3, D]
        visual = self.visual_layer(functional.normalize(features.flatten(-2), dim=-1))  # [..., mlp_size]
        seen_by_attention = features[..., 1, :] if self.config.ablation == "nt" else features.sum(-2)
        return {"key": self.moment_key(seen_by_attention), "visual": visual}

    def read_query(self, inputs: Inputs) -> Inputs:
        words = inputs["words"]
        counts = inputs["word_counts"]
        is_real = length_mask(counts, words.shape[1])  # [B, W], false at the padding
        query = {"words": words, "real": is_real}
        if self.config.ablation == "eq":
            return query

        counts_on_cpu = word_counts_on_cpu(inputs)
        states = run_recurrent(self.lstm, words, counts_on_cpu)  # Equation 1: [B, W, 2 * H]
        if self.config.ablation == "bi":
            forward, backward = states.chunk(2, -1)
            final_states = torch.cat([at_last_word(forward, counts), backward[:, 0]], 1)
            return query | {"final": final_states}

        # The padding is skipped to save time. Finding the real words on the device would mean waiting for it.
        real_places = send(length_mask(counts_on_cpu, words.shape[1]).flatten().nonzero()[:, 0], words.device)
        real_keys = self.word_key(states.flatten(0, 1)[real_places])
        keys = real_keys.new_zeros(is_real.numel(), real_keys.shape[1]).index_put_((real_places,), real_keys)
        return query | {"key": keys.view(*is_real.shape, -1)}  # [B, W, attention_size]

    def attention(self, query: Inputs, window_keys: Tensor) -> Tensor:
        """Return the weight of each word for each window: Equation 2, with a softmax.

        Args:
            query: What `read_query` returned.
            window_keys: The `[B or 1, C, attention_size]` keys from `project_windows`.

        Returns:
            `[B, C, W]` weights, or `[B, 1, W]` in an ablation in which windows play no part.
        """
        is_real = query["real"][:, None]  # [B, 1, W]
        if self.config.ablation == "eq":
            return is_real / is_real.sum(2, keepdim=True)
        if self.config.ablation == "nv":
            window_keys = torch.zeros_like(window_keys[:, :1])

        query_count, _, word_count = is_real.shape
        numbers_per_query = window_keys[0].numel() * word_count
        block_numbers = ATTENTION_BLOCK_NUMBERS if window_keys.is_cpu else GPU_ATTENTION_BLOCK_NUMBERS
        queries_per_block = max(block_numbers // numbers_per_query, 1)
        word_blocks = query["key"].split(queries_per_block)
        window_blocks = window_keys.expand(query_count, -1, -1).split(queries_per_block)
        blocks = zip(word_blocks, window_blocks, strict=True)
        energy = torch.cat([self._energy(word_block, window_block) for word_block, window_block in blocks])
        return energy.float().masked_fill(~is_real, -math.inf).softmax(2)

    def forward(self, query: Inputs, windows: Inputs) -> Tensor:
        if self.config.ablation == "bi":
            sentence = query["final"][:, None]
        else:
            sentence = self.attention(query, windows["key"]) @ query["words"]  # Equation 3
        sentence = functional.normalize(sentence, dim=2)
        hidden = windows["visual"] + self.query_layer(sentence)  # Equations 4 and 5
        return self.output_layer(hidden.relu()).float()

    def word_attention(self, video: Encoded, words: Tensor) -> Tensor | None:
        if self.config.ablation == "bi":
            return None
        _, scores = self.score([video], [words])
        best_window_key = video.tensors["key"][scores[0].argmax()]
        query = self.read_query(to_device(pad_words([words]), self.device))
        return self.attention(query, best_window_key[None, None])[0, 0]

    def _energy(self, word_keys: Tensor, window_keys: Tensor) -> Tensor:
        """Return the `[B, C, W]` attention logits of every pair of a window and a word."""
        pairs = word_keys[:, None] + window_keys[:, :, None]  # [B, C, W, attention_size]
        return self.beta(pairs.relu_())[..., 0]
