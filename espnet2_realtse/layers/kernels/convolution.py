"""Dense convolutions as int16 products. Inference only."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels.arrays import Array, array, empty
from espnet2_realtse.layers.kernels.compiler import kernel
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.windows import bind_windows


@kernel
def _add_shares(old: Array, new: Array, bias: Array, y: Array) -> None:
    """`old` and `new` hold what each input of the history and of `x` adds through each tap."""
    (batch, frames, bins, outputs), size = y.shape, old.shape[1] + 1
    for b in range(batch):
        for t in range(frames):
            for o in range(outputs):
                for f in range(bins):
                    y[b, t, f, o] = bias[o]
                for i in range(size):
                    shares = old[b, t + i] if t + i < size - 1 else new[b, t + i - size + 1]
                    for j in range(size):
                        shift, column = j - size // 2, (i * size + j) * outputs + o
                        for f in range(max(-shift, 0), min(bins - shift, bins)):
                            y[b, t, f, o] += shares[f + shift, column]


def _bind_narrowing(weight: Array, bias: Array) -> Callable[[Array, Array], Array]:
    """For few outputs, one product gives what each input adds through each tap."""
    matrix = Matrix(weight.transpose(2, 3, 0, 1).reshape(-1, weight.shape[1]))

    def call(x: Array, history: Array) -> Array:
        old, new = (matrix.apply(part).reshape(*part.shape[:3], -1) for part in (history, x))
        y = empty(*x.shape[:3], len(bias))
        _add_shares(old, new, bias, y)
        return y

    return call


def _bind_widening(weight: Array, bias: Array) -> Callable[[Array, Array], Array]:
    """For few inputs, each bin gets its frames side by side, and a window of those bins is a row."""
    outputs, inputs, size, _ = weight.shape
    matrix, hop = Matrix(weight.transpose(0, 3, 2, 1).reshape(outputs, -1)), size * inputs

    def call(x: Array, history: Array) -> Array:
        (batch, frames, bins, _), planes = x.shape, np.concatenate((history, x), 1)
        rows = np.zeros((batch, frames, (bins - 1) * hop + matrix.inputs), np.float32)
        stacked = rows[..., size // 2 * hop :][..., : bins * hop].reshape(batch, frames, bins, size, inputs)
        for i, plane in np.ndindex(size, inputs):
            stacked[..., i, plane] = planes[:, i : i + frames, :, plane]
        return matrix.apply(rows, bias, hop=hop).reshape(batch, frames, bins, outputs)

    return call


def bind_causal(layer: Any) -> Callable[[Array, Array], Array]:
    """A dense `CausalConv` at stride 1."""
    weight = array(layer.conv.weight)
    bias = np.zeros(len(weight), np.float32) if layer.conv.bias is None else array(layer.conv.bias)
    convolve = (_bind_narrowing if len(weight) < weight.shape[1] else _bind_widening)(weight, bias)

    def call(x: Array, history: Array) -> Array:
        if history.shape != (len(x), weight.shape[2] - 1, x.shape[2], weight.shape[1]):
            raise ValueError(f"input of {x.shape} does not fit a history of {history.shape}")
        return convolve(x, history)

    return call


def bind_fold(layer: Any) -> Callable[..., Array]:
    """A transposed convolution is a plain one, with its kernel flipped, of padded input."""
    flipped = array(layer.weight)[:, :, 0, ::-1].transpose(1, 2, 0)
    convolve = bind_windows(flipped[None], array(layer.bias), margin=flipped.shape[1] - 1)

    def call(x: Array, onto: Array) -> Array:
        rows = np.ascontiguousarray(onto).reshape(-1, len(flipped))
        return convolve(np.ascontiguousarray(x).reshape(1, -1, *x.shape[2:]), rows).reshape(onto.shape)

    return call
