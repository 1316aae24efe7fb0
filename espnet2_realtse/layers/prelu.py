"""A PReLU with one slope. On the CPU, torch's own is over ten times as slow in the backward pass."""

import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers import kernels


class PReLU(nn.PReLU):
    def __init__(self) -> None:
        super().__init__(1)

    def forward(self, x: Tensor) -> Tensor:
        channels = x.shape[-1]
        if kernels.fit(x, channels):
            return kernels.pointwise.scaled_prelu(
                x, x.new_ones(channels), x.new_zeros(channels), self.weight, None
            )
        return F.prelu(x, self.weight)
