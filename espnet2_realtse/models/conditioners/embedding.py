"""Fusing one vector for the whole enrollment."""

import torch
from torch import Tensor, nn

from espnet2_realtse.models.conditioners.config import EmbeddingConfig


def small_linear(inputs: int, outputs: int, bias: float) -> nn.Linear:
    """Starts near `bias`: a cue leaves the features almost alone at first, yet has a gradient."""
    linear = nn.Linear(inputs, outputs)
    nn.init.normal_(linear.weight, std=0.2 * inputs**-0.5)
    nn.init.constant_(linear.bias, bias)
    return linear


class EmbeddingFusion(nn.Module):
    """Scales each channel (`multiply`, as in WeSep), and also shifts it (`film`; Perez et al., 2018)."""

    def __init__(self, config: EmbeddingConfig, embedding_size: int, channels: int) -> None:
        super().__init__()
        self.scale = small_linear(embedding_size, channels, bias=1)
        self.shift = small_linear(embedding_size, channels, bias=0) if config.fusion == "film" else None

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        embedding = embedding[:, None, None]
        scale = self.scale(embedding)
        return (
            features * scale if self.shift is None else torch.addcmul(self.shift(embedding), features, scale)
        )
