"""Dense convolutions as int16 products. Inference only."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.arrays import Array, array
from espnet2_realtse.layers.kernels.linear import pad
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.simd import kernel
from espnet2_realtse.layers.kernels.windows import bind_windows


@kernel
def _gather_patches(frames: Array, size: int, patches: Array) -> None:
    """Each output's inputs, as (time, bins, channels). Those outside the spectrum are left as they are."""
    (batch, count, bins, _), channels = patches.shape, frames.shape[3]
    for b in range(batch):
        for t in range(count):
            for f in range(bins):
                for i in range(size):
                    for j in range(max(size // 2 - f, 0), min(bins + size // 2 - f, size)):
                        for c in range(channels):
                            patches[b, t, f, (i * size + j) * channels + c] = frames[
                                b, t + i, f + j - size // 2, c
                            ]


@kernel
def _sum_shares(shares: Array, size: int, y: Array) -> None:
    """`shares` has what each input gives each output through each tap, as (time, bins, outputs)."""
    batch, count, bins, outputs = y.shape
    for b in range(batch):
        for t in range(count):
            for f in range(bins):
                for c in range(outputs):
                    value = y[b, t, f, c]
                    for i in range(size):
                        for j in range(max(size // 2 - f, 0), min(bins + size // 2 - f, size)):
                            value += shares[b, t + i, f + j - size // 2, (i * size + j) * outputs + c]
                    y[b, t, f, c] = value


def bind_causal(layer: Any) -> Callable[[Array, Array], Array]:
    """A `CausalConv`. The taps join the narrower side of the product, since they multiply its width."""
    weight = array(layer.conv.weight)
    outputs, inputs, size, _ = weight.shape
    bias = np.zeros(outputs, np.float32) if layer.conv.bias is None else array(layer.conv.bias)
    by_patches = inputs <= outputs or inputs % PANEL
    if by_patches:
        matrix, bias = Matrix(weight.transpose(0, 2, 3, 1).reshape(outputs, -1)), pad(bias)
    else:
        matrix = Matrix(weight.transpose(2, 3, 0, 1).reshape(-1, inputs))

    def call(x: Array, history: Array) -> Array:
        if history.shape[2:] != x.shape[2:] or history.shape[1::2] != (size - 1, inputs):
            raise ValueError(f"input of {x.shape} does not fit a history of {history.shape}")
        if by_patches:
            patches = np.zeros((*x.shape[:3], matrix.inputs), np.float32)
            _gather_patches(np.concatenate((history, x), 1), size, patches)
            return matrix.apply(patches, bias).reshape(*x.shape[:3], -1)[..., :outputs]
        y = np.full((*x.shape[:3], outputs), bias)
        shares = [matrix.apply(part).reshape(*part.shape[:3], -1) for part in (history, x)]
        _sum_shares(np.concatenate(shares, 1), size, y)
        return y

    return call


def bind_fold(layer: Any) -> Callable[..., Array]:
    """A transposed convolution is a plain one, with its kernel flipped, of padded input."""
    flipped = array(layer.weight)[:, :, 0, ::-1].transpose(1, 2, 0)
    convolve, bias = bind_windows(flipped[None], margin=flipped.shape[1] - 1), array(layer.bias)

    def call(x: Array, onto: Array) -> Array:
        rows = np.ascontiguousarray(onto).reshape(-1, len(bias))
        return convolve(np.ascontiguousarray(x).reshape(1, -1, *x.shape[2:]), bias, rows).reshape(onto.shape)

    return call
