"""From projected frames to attention's tokens, each way. See `layers.attention.FrameProjection`.

A head's width may be less than a vector, so these loops are left to the compiler.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, array, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import inline, kernel
from espnet2_realtse.layers.kernels.linear import pad
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.simd import load, loader, scratch, store

type Tokeniser = tuple[Array, Array, Array, Array]
"""A `FrameProjection` after its product: `_places`, the PReLU's slopes, and the norm's weight and bias."""

_EPS, _HALF = 1e-5, LANES // 2
_load_half = loader(_HALF)


@inline
def _gather(x: Array, places: Array, b: int, t: int, head: int, token: Array) -> None:
    """A head's places are read as one row."""
    if places.shape[2] % LANES == 0:
        for i in range(0, len(token), LANES):
            store(load(x, b, t, places[head, 0, i]), token, i)
    elif places.shape[2] % _HALF == 0:
        for i in range(0, len(token), _HALF):
            store(_load_half(x, b, t, places[head, 0, i]), token, i)
    else:
        for i in range(len(token)):
            token[i] = x[b, t, places[head, 0, i]]


@inline
def _standardise(raw: Array, slope: float, token: Array) -> np.float32:
    """Apply the PReLU and subtract the mean. Returns the scale that gives unit variance."""
    mean = variance = np.float32(0)
    for i in range(len(token)):
        token[i] = raw[i] if raw[i] > 0 else raw[i] * slope
        mean += token[i]
    mean /= np.float32(len(token))
    for i in range(len(token)):
        token[i] -= mean
        variance += token[i] * token[i]
    return np.float32(1 / math.sqrt(variance / len(token) + _EPS))


@kernel
def fill_tokens(x: Array, places: Array, slopes: Array, weight: Array, bias: Array, y: Array) -> None:
    batch, heads, frames, size = y.shape
    raw = scratch(np.float32, size)
    for b in range(batch):
        for t in range(frames):
            for head in range(heads):
                token = y[b, head, t]
                _gather(x, places, b, t, head, raw)
                scale = _standardise(raw, slopes[head], token)
                for i in range(size):
                    token[i] = token[i] * scale * weight[head, 0, i] + bias[head, 0, i]


@kernel
def _untokenise(
    x: Array, places: Array, slopes: Array, weight: Array, d_y: Array,
    d_x: Array, d_slopes: Array, d_weight: Array, d_bias: Array, raw: Array, token: Array,
) -> None:  # fmt: skip
    batch, heads, frames, size = d_y.shape
    for b in range(batch):
        for t in range(frames):
            for head in range(heads):
                _gather(x, places, b, t, head, raw)
                slope, dy = slopes[head], d_y[b, head, t]
                scale = _standardise(raw, slope, token)
                plain = weighted = d_slope = np.float32(0)
                for i in range(size):
                    token[i] *= scale
                    plain += dy[i] * weight[head, 0, i]
                    weighted += dy[i] * weight[head, 0, i] * token[i]
                for i in range(size):
                    d_weight[head, 0, i] += dy[i] * token[i]
                    d_bias[head, 0, i] += dy[i]
                plain, weighted = plain / np.float32(size), weighted / np.float32(size)
                for i in range(size):
                    gradient = scale * (dy[i] * weight[head, 0, i] - plain - token[i] * weighted)
                    d_slope += gradient * min(raw[i], np.float32(0))
                    token[i] = gradient if raw[i] > 0 else gradient * slope
                d_slopes[head] += d_slope
                for i in range(size):
                    d_x[b, t, places[head, 0, i]] = token[i]


@inline
def join_heads(tokens: Array, y: Array) -> None:
    """To (batch, frames, bins, heads * width)."""
    (batch, heads, frames, _), (bins, channels) = tokens.shape, y.shape[2:]
    width = channels // heads
    for b in range(batch):
        for t in range(frames):
            for head in range(heads):
                token, columns = tokens[b, head, t], y[b, t, :, head * width :]
                for f in range(bins):
                    for c in range(0, width - LANES + 1, LANES):
                        store(load(token, f * width + c), columns, f, c)
                    for c in range(width - width % LANES, width):
                        columns[f, c] = token[f * width + c]


@functools.cache
def _places(bins: int, row: int, heads: int, width: int) -> Array:
    """(heads, bins, width): where each number of each token lies in a frame, whose rows may be padded."""
    frame = np.arange(bins * row, dtype=np.uint32).reshape(bins, row)
    return frame[:, : heads * width].reshape(bins, heads, width).swapaxes(0, 1).copy()


def _check(bins: int, channels: int, weight: Array) -> None:
    if bins * channels != weight.size:
        raise ValueError(f"frames of {bins} x {channels} do not fit tokens of {weight.size} numbers in all")


def _run(frames: Array, places: Array, slopes: Array, weight: Array, bias: Array) -> Array:
    y = empty(len(frames), len(slopes), frames.shape[1], weight.shape[2])
    fill_tokens(frames, places, slopes, weight, bias, y)
    return y


def _forward(training: bool, x: Array, slopes: Array, weight: Array, bias: Array) -> tuple[Array, ...]:
    batch, frames, bins, channels = x.shape
    _check(bins, channels, weight)
    places = _places(bins, channels, len(slopes), channels // len(slopes))
    return (_run(x.reshape(batch, frames, -1), places, slopes, weight, bias),)


def _backward(x: Array, slopes: Array, weight: Array, bias: Array, d_y: Array) -> tuple[Array, ...]:
    frames, places = (
        x.reshape(*x.shape[:2], -1),
        _places(*x.shape[2:], len(slopes), x.shape[3] // len(slopes)),
    )
    d_frames, gradients = empty(*frames.shape), [np.zeros_like(part) for part in (slopes, weight, bias)]
    _untokenise(frames, places, slopes, weight, d_y, d_frames, *gradients, *empty(2, weight.shape[2]))
    return d_frames.reshape(x.shape), *gradients


tokenise = differentiable(_forward, _backward)


def tokeniser(layer: Any, row: int, start: int = 0) -> Tokeniser:
    """For a product whose rows have `row` numbers, with the layer's from `start` on."""
    slopes, weight, bias = map(array, (layer.activation.weight, layer.weight, layer.bias))
    channels = layer.linear.out_features
    return (
        start + _places(weight.size // channels, row, layer.heads, channels // layer.heads),
        slopes,
        weight,
        bias,
    )


def bind(layer: Any) -> Callable[[Array], Array]:
    matrix, bias = Matrix(array(layer.linear.weight)), pad(array(layer.linear.bias))
    channels, weights = layer.linear.out_features, tokeniser(layer, matrix.outputs)

    def call(x: Array) -> Array:
        batch, frames, bins, _ = x.shape
        _check(bins, channels, weights[2])
        return _run(matrix.apply(x, bias).reshape(batch, frames, -1), *weights)

    return call
