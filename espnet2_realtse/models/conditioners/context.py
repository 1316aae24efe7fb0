"""The context: each band of each frame attends to the speaker encoder's frames (Zhang et al., 2025)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.errors import InputError
from espnet2_realtse.layers.memory import in_tiles
from espnet2_realtse.models.base import Cue
from espnet2_realtse.models.conditioners.config import ContextConfig
from espnet2_realtse.models.conditioners.embedding import small_linear

TILE_FRAMES = 192


class Context(nn.Module):
    """The result multiplies the features. The frames are projected `views` times: once, or once a band."""

    def __init__(self, config: ContextConfig, frame_size: int, channels: int, views: int) -> None:
        super().__init__()
        if channels % config.heads:
            raise InputError(f"context: {config.heads} heads do not divide {channels} channels")
        self.heads = config.heads
        self.views = nn.ModuleList(nn.Linear(frame_size, channels) for _ in range(views))
        self.projection = nn.Linear(channels, 3 * channels)  # queries, keys, values
        self.output = nn.Linear(channels, channels)
        self.scale = small_linear(channels, channels, bias=1)

    def _project(self, tokens: Tensor, role: int) -> Tensor:
        """(batch, views, tokens, channels) to (batch, views * heads, tokens, channels of a head)."""
        tokens = F.linear(tokens, self.projection.weight.chunk(3)[role], self.projection.bias.chunk(3)[role])
        return tokens.unflatten(3, (self.heads, -1)).transpose(2, 3).flatten(1, 2)

    def enroll(self, frames: Tensor, valid: Tensor) -> Cue:
        tokens = torch.stack([view(frames) for view in self.views], dim=1)
        keys, values = self._project(tokens, role=1), self._project(tokens, role=2)
        return {"context_keys": keys.float(), "context_values": values.float(), "context_valid": valid}

    def forward(self, features: Tensor, cue: Cue) -> Tensor:
        return in_tiles(lambda tile: self._fuse(tile, cue), features, 1, TILE_FRAMES)

    def _fuse(self, features: Tensor, cue: Cue) -> Tensor:
        batch, frames, bands, channels = features.shape
        queries = features.transpose(1, 2).reshape(batch, len(self.views), -1, channels)
        attended = F.scaled_dot_product_attention(
            self._project(queries, role=0),
            cue["context_keys"],
            cue["context_values"],
            cue["context_valid"][:, None, None],
        )
        attended = attended.unflatten(1, (-1, self.heads)).transpose(2, 3)
        attended = attended.reshape(batch, bands, frames, channels).transpose(1, 2)
        return features * self.scale(self.output(attended))
