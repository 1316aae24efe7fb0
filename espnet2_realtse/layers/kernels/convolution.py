"""Dense convolutions as int16 products. Inference only."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels.arrays import Array, array
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.windows import bind_windows


def bind_causal(layer: Any) -> Callable[[Array, Array], Array]:
    """A `CausalConv` with few outputs. One product gives what each input adds through each tap."""
    weight = array(layer.conv.weight)
    outputs, inputs, size, _ = weight.shape
    matrix = Matrix(weight.transpose(2, 3, 0, 1).reshape(-1, inputs))
    bias = np.zeros(outputs, np.float32) if layer.conv.bias is None else array(layer.conv.bias)

    def call(x: Array, history: Array) -> Array:
        batch, frames, bins, _ = x.shape
        products = [matrix.apply(part).reshape(*part.shape[:3], -1) for part in (history, x)]
        planes = np.concatenate(products, 1).transpose(3, 0, 1, 2)[: size * size * outputs]
        shares = np.zeros((*planes.shape[:3], bins + size - 1), np.float32)
        shares[..., size // 2 : size // 2 + bins] = planes
        taps = shares.reshape(size, size, outputs, *shares.shape[1:])
        y = np.zeros((outputs, batch, frames, bins), np.float32)
        for i, j in np.ndindex(size, size):
            y += taps[i, j, :, :, i : i + frames, j : j + bins]
        return np.add(y.transpose(1, 2, 3, 0), bias, order="C")

    return call


def bind_fold(layer: Any) -> Callable[..., Array]:
    """A transposed convolution is a plain one, with its kernel flipped, of padded input."""
    flipped = array(layer.weight)[:, :, 0, ::-1].transpose(1, 2, 0)
    convolve = bind_windows(flipped[None], array(layer.bias), margin=flipped.shape[1] - 1)

    def call(x: Array, onto: Array) -> Array:
        rows = np.ascontiguousarray(onto).reshape(-1, len(flipped))
        return convolve(np.ascontiguousarray(x).reshape(1, -1, *x.shape[2:]), rows).reshape(onto.shape)

    return call
