"""Between a fine grid and a coarse one, which has every second frame and bin.

Coarse frame j is made from fine frames up to 2j, and serves fine frames 2j and 2j + 1. `position` counts the
fine frames before the input, so it also tells whether the input starts on an even frame.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.convolution import Depthwise, DepthwiseState, strided_count


class InjectionState(NamedTuple):
    local: DepthwiseState
    gate: DepthwiseState
    shift: DepthwiseState
    last: Tensor
    """The newest coarse frame's gate and shift, which an odd first frame still needs."""


class Injection(nn.Module):
    """Gates and shifts local features by coarse ones. `stride` is 1 where the local ones are fine, else 2."""

    def __init__(self, local: Depthwise, gate: Depthwise, shift: Depthwise, stride: int) -> None:
        super().__init__()
        self.local, self.gate, self.shift, self.stride = local, gate, shift, stride
        _, bins, channels = gate.conv.history_shape
        self.last_shape = (1 if stride == 1 else 0, bins, 2 * channels)

    def initial_state(self, batch: int) -> InjectionState:
        last = self.local.norm.weight.new_zeros(batch, *self.last_shape)
        return InjectionState(
            self.local.initial_state(batch),
            self.gate.initial_state(batch),
            self.shift.initial_state(batch),
            last,
        )

    def forward(
        self, x: Tensor, coarse: Tensor, state: InjectionState, position: int, onto: Tensor | None = None
    ) -> tuple[Tensor, InjectionState]:
        """`onto` is added to the result."""
        if kernels.fit_inference(x, x.shape[3]):
            return kernels.lowering.run(self, x, coarse, state, position, onto)
        x, local = self.local(x, state.local, strided_count(position, self.stride))
        gates, gate = self.gate(coarse, state.gate, strided_count(position, 2))
        shifts, shift = self.shift(coarse, state.shift, strided_count(position, 2))
        x, last = self._modulate(x, gates, shifts, state.last, position)
        return x if onto is None else x + onto, InjectionState(local, gate, shift, last)

    def _modulate(
        self, x: Tensor, gates: Tensor, shifts: Tensor, last: Tensor, position: int
    ) -> tuple[Tensor, Tensor]:
        if kernels.fit(x, x.shape[3]):
            return kernels.resolution.inject(x, gates, shifts, last, position % 2)
        control = torch.cat([gates.sigmoid(), shifts], dim=3)
        if self.stride == 1:
            control, last = _upsample(torch.cat([last, control], dim=1)), control[:, -1:]
            control = control.narrow(1, 2 - position % 2, x.shape[1])[:, :, : x.shape[2]]
        gates, shifts = control.chunk(2, dim=3)
        return torch.addcmul(shifts, x, gates), last


def _upsample(x: Tensor) -> Tensor:
    """Repeat every frame and every bin."""
    return x[:, :, None, :, None].expand(-1, -1, 2, -1, 2, -1).flatten(3, 4).flatten(1, 2)


def add_pooled(coarse: Tensor, x: Tensor, history: Tensor, position: int) -> Tensor:
    """Add the average of frames 2j - 1 and 2j, and of three neighbouring bins (two at the edges)."""
    if kernels.fit(x, x.shape[3]):
        return kernels.resolution.add_pooled(x, history, coarse, position % 2)
    frames = torch.cat([history[:, -1:], x], dim=1)[:, position % 2 :].permute(0, 3, 1, 2)
    return coarse + F.avg_pool2d(frames, (2, 3), 2, (0, 1), count_include_pad=False).permute(0, 2, 3, 1)
