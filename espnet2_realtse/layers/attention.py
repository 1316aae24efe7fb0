"""Attention in which a whole frame is one token, as in TF-GridNet (Wang et al., 2023) and Swift-Net."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.products import Linear, matmul


class FrameProjection(nn.Module):
    """Per head: a 1x1 convolution, a PReLU, and a norm over the frame with a gain for each bin and channel.

    Takes (batch, frames, bins, channels) and gives tokens, (batch, heads, frames, bins * width).
    """

    def __init__(self, channels: int, heads: int, width: int, bins: int) -> None:
        super().__init__()
        self.heads = heads
        self.linear = Linear(channels, heads * width)
        self.activation = nn.PReLU(heads)
        self.weight = nn.Parameter(torch.ones(heads, 1, bins * width))
        self.bias = nn.Parameter(torch.zeros(heads, 1, bins * width))

    def forward(self, x: Tensor) -> Tensor:
        if kernels.fit_products(x, x.shape[3]):
            return kernels.lowering.run(self, x.contiguous())
        x = self.linear(x)
        if kernels.fit(x):
            return kernels.tokens.tokenise(x, self.activation.weight, self.weight, self.bias)
        tokens = x.unflatten(3, (self.heads, -1)).permute(0, 3, 1, 2, 4).flatten(3)
        tokens = F.layer_norm(self.activation(tokens).float(), self.weight.shape[2:])
        return torch.addcmul(self.bias, tokens, self.weight)


def join_heads(tokens: Tensor, bins: int) -> Tensor:
    """From (batch, heads, frames, bins * width) back to (batch, frames, bins, heads * width)."""
    batch, heads, frames, _ = tokens.shape
    split = tokens.reshape(batch, heads, frames, bins, -1)
    return split.swapaxes(1, 2).swapaxes(2, 3).reshape(batch, frames, bins, -1)


def attend(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    """Scaled dot-product attention. Written out, since torch's fused kernels need equal widths.

    Where `visible` is (batch, 1, 1, keys), the keys and values are a cue's, and worth rounding to int16 once.
    """
    is_cue = visible.dim() == 4 and kernels.fit_products(queries) and keys.shape[:2] == queries.shape[:2]
    times = kernels.linear.times if is_cue else matmul
    scores = times(queries * queries.shape[-1] ** -0.5, keys, transposed=True)
    return times(scores.masked_fill(~visible, float("-inf")).softmax(-1), values, transposed=False)


class AttentionState(NamedTuple):
    keys: Tensor
    values: Tensor


class CausalAttention(nn.Module):
    """Self-attention over the last `window` frames, the current one included."""

    def __init__(self, channels: int, bins: int, heads: int, query_width: int, window: int) -> None:
        super().__init__()
        self.bins, self.window = bins, window
        self.query = FrameProjection(channels, heads, query_width, bins)
        self.key = FrameProjection(channels, heads, query_width, bins)
        self.value = FrameProjection(channels, heads, channels // heads, bins)
        self.output = FrameProjection(channels, 1, channels, bins)

    def initial_state(self, batch: int) -> AttentionState:
        """Empty. It grows to `window - 1` frames."""
        return AttentionState(
            *(
                part.weight.new_zeros(batch, part.heads, 0, part.weight.shape[2])
                for part in (self.key, self.value)
            )
        )

    def forward(self, x: Tensor, state: AttentionState) -> tuple[Tensor, AttentionState]:
        heard, state = self._attend(self.query(x), self.key(x), self.value(x), state)
        return join_heads(self.output(join_heads(heard, self.bins)), self.bins), state

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, state: AttentionState
    ) -> tuple[Tensor, AttentionState]:
        if kernels.fit_inference(queries):
            heard, *kept = kernels.attention.attend(queries, keys, values, *state, self.window)
            return heard, AttentionState(*kept)
        keys, values = torch.cat([state.keys, keys], dim=2), torch.cat([state.values, values], dim=2)
        index = torch.arange(keys.shape[2], device=keys.device)
        age = index[state.keys.shape[2] :, None] - index
        heard = attend(queries, keys, values, (age >= 0) & (age < self.window))
        return heard, AttentionState(keys[:, :, 1 - self.window :], values[:, :, 1 - self.window :])
