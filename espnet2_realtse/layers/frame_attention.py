"""TF-GridNet's attention (Wang et al., 2023), for a signal's own frames or for another signal's."""

import torch
from torch import Tensor, nn

from espnet2_realtse.layers.attention import FrameProjection, attend, join_heads
from espnet2_realtse.layers.memory import in_tiles

_TILE_BINS = 3200  # Frames times bins, in a tile of the projections.
_QUERY_FRAMES = 1500  # Many, since each tile of queries reads all the values.


class FrameAttention(nn.Module):
    """A frame is one token. A head's query has `query_size` numbers, rounded up to a multiple of the bins."""

    def __init__(self, channels: int, bins: int, heads: int, query_size: int) -> None:
        super().__init__()
        self.bins, width = bins, -(-query_size // bins)
        self.tile_frames = -(-_TILE_BINS // bins)
        self.query = FrameProjection(channels, heads, width, bins)
        self.key = FrameProjection(channels, heads, width, bins)
        self.value = FrameProjection(channels, heads, channels // heads, bins)
        self.output = FrameProjection(channels, 1, channels, bins)

    def memorise(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values of (batch, frames, bins, channels), each (batch, heads, frames, size)."""
        return self._project(self.key, x), self._project(self.value, x)

    def _project(self, part: FrameProjection, x: Tensor) -> Tensor:
        return in_tiles(lambda tile: part(tile.squeeze(1)), x[:, None], 2, self.tile_frames)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, valid: Tensor | None = None, residual: bool = False
    ) -> Tensor:
        """`valid` is (batch, keys), and false for those to be ignored. `residual` adds `x` to the result."""
        visible = torch.ones(1, dtype=torch.bool, device=x.device) if valid is None else valid[:, None, None]
        queries = self._project(self.query, x)
        heard = in_tiles(lambda tile: attend(tile, keys, values, visible), queries, 2, _QUERY_FRAMES)

        def finish(tile: Tensor) -> Tensor:
            return self.output(join_heads(tile, self.bins))

        y = join_heads(in_tiles(finish, heard, 2, self.tile_frames), self.bins)
        return y.add_(x) if residual else y
