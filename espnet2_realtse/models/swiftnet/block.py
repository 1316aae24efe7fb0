"""One pass of the separator. It halves time and frequency, models both there, and rebuilds the detail.

The published Swift-Net looks 12 frames ahead in each pass and normalises over the whole utterance. This one
is causal: see `layers.resolution`.

In inference on the CPU, the `forward` methods here run on NumPy arrays: see `layers.kernels.lowering`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.attention import AttentionState, CausalAttention
from espnet2_realtse.layers.convolution import Depthwise, DepthwiseState, Fold
from espnet2_realtse.layers.norms import LayerNorm
from espnet2_realtse.layers.prelu import PReLU
from espnet2_realtse.layers.products import Linear
from espnet2_realtse.layers.resolution import Injection, InjectionState, add_pooled
from espnet2_realtse.layers.sru import GroupedSru
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig


class FrequencyPath(nn.Module):
    """Adds what bidirectional SRUs find over the bins of each frame."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        self.groups = config.groups
        width = config.hidden // config.groups
        self.norm = LayerNorm(config.hidden)
        self.sru = GroupedSru(config.groups, width, 2, width // 2, config.sru_layers, config.unfold)
        self.fold = Fold(config.hidden, config.unfold)

    def forward(self, x: Tensor) -> Tensor:
        batch, frames, bins, hidden = x.shape
        grouped = self.norm(x).reshape(batch * frames, bins, self.groups, -1).swapaxes(1, 2).swapaxes(0, 1)
        y, _ = self.sru(grouped)
        return self.fold(y.swapaxes(0, 1).swapaxes(1, 2).reshape(batch, frames, -1, hidden), onto=x)


class TimePath(nn.Module):
    """Forward SRUs over the frames of each bin."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        self.bins, self.groups = config.bins(2), config.groups
        width = config.hidden // config.groups
        self.norm = LayerNorm(config.hidden)
        self.sru = GroupedSru(config.groups, width, 1, width, config.sru_layers)

    def initial_state(self, batch: int) -> Tensor:
        return self.sru.initial_state(batch * self.bins)

    def forward(self, x: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        batch, frames, bins, _ = x.shape
        grouped = self.norm(x).reshape(batch, frames, bins, self.groups, -1).swapaxes(1, 3).swapaxes(0, 1)
        y, cells = self.sru(grouped.reshape(self.groups, batch * bins, frames, -1), cells)
        return y.reshape(grouped.shape).swapaxes(0, 1).swapaxes(1, 3).reshape(x.shape), cells


def _injection(config: SwiftNetConfig, stride: int) -> Injection:
    local, gate, shift = (
        Depthwise(config.norm(config.hidden, own), config.bins(own)) for own in (stride, 2, 2)
    )
    return Injection(local, gate, shift, stride)


class BlockState(NamedTuple):
    sums: Tensor
    fine: DepthwiseState
    coarse: DepthwiseState
    time: Tensor
    attention: AttentionState
    into_fine: InjectionState
    into_coarse: InjectionState
    merge: InjectionState


class Block(nn.Module):
    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        channels, hidden = config.channels, config.hidden
        self.widths = channels, hidden // config.groups
        # A depthwise 1x1 convolution, and initialised as one.
        self.scale = nn.Parameter(torch.empty(channels).uniform_(-1, 1))
        self.bias = nn.Parameter(torch.empty(channels).uniform_(-1, 1))
        self.activation = nn.PReLU()
        self.narrow = Linear(channels, hidden)
        self.narrow_norm = config.norm(hidden)
        self.narrow_activation = PReLU()
        self.fine = Depthwise(config.norm(hidden), config.bins(), bias=True)
        self.coarse = Depthwise(config.norm(hidden, 2), config.bins(), stride=2, bias=True)
        self.frequency = FrequencyPath(config)
        self.time = TimePath(config)
        self.attention = CausalAttention(
            hidden, config.bins(2), config.heads, config.query_width, config.memory(2)
        )
        self.into_fine = _injection(config, 1)
        self.into_coarse = _injection(config, 2)
        self.merge = _injection(config, 1)
        self.widen = Linear(hidden, channels)

    def initial_state(self, batch: int) -> BlockState:
        parts = [getattr(self, name) for name in ("narrow_norm", *BlockState._fields[1:])]
        return BlockState(*(part.initial_state(batch) for part in parts))

    def forward(
        self, x: Tensor, state: BlockState, position: int, extra: Tensor | None = None
    ) -> tuple[Tensor, BlockState]:
        """`extra` is added to `x`. It comes apart so that a kernel need not store the sum."""
        if isinstance(x, Tensor):
            if kernels.fit_products(x, *self.widths):
                return kernels.lowering.step(self, x, state, position, extra)
            if not isinstance(state.sums, Tensor):
                state = kernels.arrays.to_tensors(state)
        residual, x = self._enter(x, extra)
        x, sums = self._activate(x, state.sums, position)
        fine, fine_state = self.fine(x, state.fine, position)
        coarse, coarse_state = self.coarse(fine, state.coarse, position)

        context = add_pooled(coarse, fine, state.coarse.history, position)
        context = self.frequency(context)
        update, time = self.time(context, state.time)
        context = context + update
        update, attention = self.attention(context, state.attention)
        context = context + update

        x, into_fine = self.into_fine(fine, context, state.into_fine, position)
        coarse, into_coarse = self.into_coarse(coarse, context, state.into_coarse, position)
        x, merge = self.merge(x, coarse, state.merge, position, fine)
        state = BlockState(sums, fine_state, coarse_state, time, attention, into_fine, into_coarse, merge)
        return self._leave(x, residual), state

    def _enter(self, x: Tensor, extra: Tensor | None) -> tuple[Tensor, Tensor]:
        """The residual, and the narrow features."""
        weights = self.scale, self.bias, self.activation.weight
        if not isinstance(x, Tensor):
            return kernels.residual.enter(x, extra, *weights, self.narrow)
        if kernels.fit(x, x.shape[3]):
            residual = kernels.pointwise.scaled_prelu(x, *weights, extra)
        else:
            residual = self.activation(
                torch.addcmul(self.bias, x if extra is None else x + extra, self.scale)
            )
        return residual, self.narrow(residual)

    def _activate(self, x: Tensor, sums: Tensor, position: int) -> tuple[Tensor, Tensor]:
        if not isinstance(x, Tensor):
            return self.narrow_norm(x, sums, position, self.narrow_activation.weight)
        x, sums = self.narrow_norm(x, sums, position)
        return self.narrow_activation(x), sums

    def _leave(self, x: Tensor, residual: Tensor) -> Tensor:
        if not isinstance(x, Tensor):
            return kernels.residual.leave(x, self.widen, residual)
        return self.widen(x, onto=residual)
