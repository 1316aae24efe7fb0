"""Convolutions that are centred in frequency and see only the past in time."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.norms import CumulativeNorm


def strided_count(count: int, stride: int) -> int:
    """How many of `count` frames or bins a stride keeps: the first, and every `stride`-th after it."""
    return (count + stride - 1) // stride


class CausalConv(nn.Module):
    """A square kernel whose newest frame is the output's. Its state is the last `kernel - 1` input frames."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bins: int,
        kernel: int,
        *,
        stride: int = 1,
        groups: int = 1,
        bias: bool,
    ) -> None:
        super().__init__()
        self.history_shape = (kernel - 1, bins, inputs)
        self.stride, self.is_dense = stride, stride == groups == 1
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (0, kernel // 2), groups=groups, bias=bias)

    def initial_state(self, batch: int) -> Tensor:
        return self.conv.weight.new_zeros(batch, *self.history_shape)

    def forward(self, x: Tensor, history: Tensor, position: int = 0) -> tuple[Tensor, Tensor]:
        """`position` counts the frames before `x`, which tells a stride where it left off."""
        if self.is_dense and kernels.fit_products(x, max(self.conv.in_channels, self.conv.out_channels)):
            return kernels.lowering.run(self, x.contiguous(), history), _newest(history, x)
        frames = torch.cat([history.to(x.dtype), x], dim=1)
        due = frames if self.stride == 1 else frames[:, -position % self.stride :]
        y = self.conv(due.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return y, frames[:, -self.history_shape[0] :]


class DepthwiseConv(CausalConv):
    """5x5, on each channel alone."""

    def __init__(self, channels: int, bins: int, stride: int, bias: bool) -> None:
        super().__init__(channels, channels, bins, 5, stride=stride, groups=channels, bias=bias)

    def forward(self, x: Tensor, history: Tensor, position: int = 0) -> tuple[Tensor, Tensor]:
        if not kernels.fit(x, x.shape[3]):
            return super().forward(x, history, position)
        conv, stride = self.conv, self.stride
        y = kernels.depthwise.convolve(x, history, conv.weight, conv.bias, stride, -position % stride)
        return y, _newest(history, x)


def _newest(history: Tensor, x: Tensor) -> Tensor:
    """The history after `x`, without copying a long `x`."""
    count = history.shape[1]
    return (x if x.shape[1] >= count else torch.cat([history, x], dim=1))[:, -count:]


class DepthwiseState(NamedTuple):
    history: Tensor
    sums: Tensor


class Depthwise(nn.Module):
    """A causal 5x5 depthwise convolution, then `norm`."""

    def __init__(self, norm: CumulativeNorm, bins: int, *, stride: int = 1, bias: bool = False) -> None:
        super().__init__()
        self.conv = DepthwiseConv(len(norm.weight), bins, stride, bias)
        self.norm = norm

    def initial_state(self, batch: int) -> DepthwiseState:
        return DepthwiseState(self.conv.initial_state(batch), self.norm.initial_state(batch))

    def forward(self, x: Tensor, state: DepthwiseState, position: int) -> tuple[Tensor, DepthwiseState]:
        if kernels.fit_inference(x, x.shape[3]):
            return kernels.lowering.run(self, x, state, position)
        y, history = self.conv(x, state.history, position)
        y, sums = self.norm(y, state.sums, strided_count(position, self.conv.stride))
        return y, DepthwiseState(history, sums)


class Fold(nn.ConvTranspose2d):
    """Spreads each input over `width` neighbouring bins, and adds the result to `onto`."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(channels, channels, (1, width))

    def forward(self, x: Tensor, onto: Tensor) -> Tensor:  # type: ignore[override]
        return onto + super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
