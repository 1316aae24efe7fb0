"""TF-GridNet's attention (Wang et al., 2023), for a signal's own frames or for another signal's."""

import torch
from torch import Tensor, nn

from espnet2_realtse.layers.attention import FrameProjection, attend, join_heads
from espnet2_realtse.layers.memory import in_tiles

TILE_FRAMES = 24
QUERY_FRAMES = 1500


class FrameAttention(nn.Module):
    """A frame is one token. A head's query has `query_size` numbers, rounded up to a multiple of the bins."""

    def __init__(self, channels: int, bins: int, heads: int, query_size: int) -> None:
        super().__init__()
        self.bins, width = bins, -(-query_size // bins)
        self.query = FrameProjection(channels, heads, width, bins)
        self.key = FrameProjection(channels, heads, width, bins)
        self.value = FrameProjection(channels, heads, channels // heads, bins)
        self.output = FrameProjection(channels, 1, channels, bins)

    def memorise(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values of (batch, frames, bins, channels), each (batch, heads, frames, size)."""
        return self._project(self.key, x), self._project(self.value, x)

    @staticmethod
    def _project(part: FrameProjection, x: Tensor) -> Tensor:
        return in_tiles(lambda tile: part(tile.squeeze(1)), x[:, None], 2, TILE_FRAMES)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, valid: Tensor | None = None, residual: bool = False
    ) -> Tensor:
        """`valid` is (batch, keys), and false for those to be ignored. `residual` adds `x` to the result."""
        visible = torch.ones(1, dtype=torch.bool, device=x.device) if valid is None else valid[:, None, None]
        queries = self._project(self.query, x)
        heard = in_tiles(lambda tile: attend(tile, keys, values, visible), queries, 2, QUERY_FRAMES)

        def finish(tile: Tensor) -> Tensor:
            return self.output(join_heads(tile, self.bins))

        y = join_heads(in_tiles(finish, heard, 2, TILE_FRAMES), self.bins)
        return y.add_(x) if residual else y
