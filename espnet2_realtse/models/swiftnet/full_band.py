"""Our layer that sees all of a frame at once.

A voice's harmonics lie far apart, and the passes are slow to link them: their convolutions span five bands,
and their SRUs see the spectrum only halved. This layer runs once a frame, and so costs little.
"""

from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.norms import LayerNorm
from espnet2_realtse.layers.products import Linear
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig

_SHARE = 8  # Numbers that each band gives and takes.


class FullBand(nn.Module):
    """Adds to each band what a small network makes of the whole frame. Like a pass, it can run on arrays."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        frame = config.bins() * _SHARE
        self.narrow = Linear(config.channels, _SHARE)
        self.norm = LayerNorm(frame)
        self.hidden = Linear(frame, config.full_band_units)
        self.activation = nn.ReLU()
        self.shares = Linear(config.full_band_units, frame)
        self.widen = Linear(_SHARE, config.channels)

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(x, Tensor) and kernels.fit_products(x, self.narrow.in_features):
            return kernels.lowering.run(self, x.contiguous())
        given = self.narrow(x)
        taken = self.shares(self.activation(self.hidden(self.norm(given.reshape(*x.shape[:2], -1)))))
        return self.widen(taken.reshape(given.shape), onto=x)
