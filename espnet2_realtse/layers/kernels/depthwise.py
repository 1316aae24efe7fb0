"""The causal depthwise convolution, each way. See `layers.convolution.CausalConv`.

Frames are counted from the start of the history, and `taps` is the weight as (time, bins, channels).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, array, differentiable, empty
from espnet2_realtse.layers.kernels.norms import NO_RECORD, normalise
from espnet2_realtse.layers.kernels.simd import Vector, fill, inline, kernel, load, prefetch, scratch, store

SIZE = 5
_REACH, _PAST = SIZE // 2, SIZE - 1
_BINS = 8  # Outputs that are summed side by side, in registers.
_WIDTH = _BINS + 2 * _REACH
_FRAMES, _STRETCH = 16, 33  # Frames and bins that are finished while their inputs are in the cache.


@inline
def _locate(history: Array, x: Array, frame: int) -> tuple[Array, int]:
    return (history, frame) if frame < _PAST else (x, frame - _PAST)


@inline
def _load_padded(x: Array, b: int, t: int, f: int, c: int) -> Vector:
    return load(x, b, t, f, c) if 0 <= f < x.shape[2] else fill(0)


@inline
def _cut_patch(history: Array, x: Array, at: tuple[int, ...], frames: int, patch: Array) -> None:
    """Copy one vector of channels, with zeros outside `x`. The sums then need no checks and no strides."""
    b, oldest, f, c = at
    for row in range(frames):
        source, t = _locate(history, x, oldest + row)
        for k in range(0, _BINS, 2):  # Two vectors share a cache line, and each fetches half of those ahead.
            prefetch(source, b, t, f + _BINS + _REACH + k + (c // LANES & 1), c)
        if t < source.shape[1] and _REACH <= f <= x.shape[2] - _BINS - _REACH:
            for k in range(_WIDTH):
                store(load(source, b, t, f - _REACH + k, c), patch, (row * _WIDTH + k) * LANES)
        else:
            for k in range(_WIDTH):
                value = _load_padded(source, b, t, f - _REACH + k, c) if t < source.shape[1] else fill(0)
                store(value, patch, (row * _WIDTH + k) * LANES)


@inline
def _convolve_patch(patch: Array, oldest: int, taps: Array, c: int, bias: Vector) -> tuple[Vector, ...]:
    y0 = y1 = y2 = y3 = y4 = y5 = y6 = y7 = bias
    for i in range(len(taps)):
        for j in range(SIZE):
            tap, at = load(taps, i, j, c), ((oldest + i) * _WIDTH + j) * LANES
            y0 += tap * load(patch, at)
            y1 += tap * load(patch, at + LANES)
            y2 += tap * load(patch, at + 2 * LANES)
            y3 += tap * load(patch, at + 3 * LANES)
            y4 += tap * load(patch, at + 4 * LANES)
            y5 += tap * load(patch, at + 5 * LANES)
            y6 += tap * load(patch, at + 6 * LANES)
            y7 += tap * load(patch, at + 7 * LANES)
    return y0, y1, y2, y3, y4, y5, y6, y7


@kernel
def _convolve(history: Array, x: Array, taps: Array, bias: Array, stride: int, first: int, y: Array) -> None:
    """Output frame t reads from frame `first + t * stride` on. `stride` is 1 or 2."""
    batch, frames, _, channels = y.shape
    bins, halve = x.shape[2], stride - 1
    patch = scratch(np.float32, (2 * _FRAMES + _PAST) * _WIDTH * LANES)
    for b in range(batch):
        for start in range(0, frames, _FRAMES):
            count = min(_FRAMES, frames - start)
            for f in range(0, bins, _BINS):
                for c in range(0, channels, LANES):
                    _cut_patch(
                        history, x, (b, first + start * stride, f, c), (count - 1) * stride + SIZE, patch
                    )
                    for t in range(count):
                        for k in range(0, _BINS, 2):
                            prefetch(y, b, start + t, (f + _BINS + k + (c // LANES & 1)) >> halve, c)
                        sums = _convolve_patch(patch, t * stride, taps, c, load(bias, c))
                        for k, one in enumerate(sums):
                            if f + k < bins and not k & halve:
                                store(one, y, b, start + t, (f + k) >> halve, c)


@kernel
def _correlate(history: Array, x: Array, d_y: Array, stride: int, first: int, d_taps: Array) -> None:
    """`d_y` has the shape of `x`, with zeros where the stride makes no output."""
    batch, frames, bins, channels = d_y.shape
    for b in range(batch):
        for t in range(first, frames, stride):
            for start in range(0, bins, _STRETCH):
                for i in range(SIZE):
                    source, s = _locate(history, x, t + i)
                    for c in range(0, channels, LANES):
                        d0 = d1 = d2 = d3 = d4 = fill(0)
                        x0, x1 = (
                            _load_padded(source, b, s, start - 2, c),
                            _load_padded(source, b, s, start - 1, c),
                        )
                        x2, x3 = load(source, b, s, start, c), _load_padded(source, b, s, start + 1, c)
                        for f in range(start, min(start + _STRETCH, bins)):
                            dy, x4 = load(d_y, b, t, f, c), _load_padded(source, b, s, f + 2, c)
                            d0, d1, d2, d3, d4 = (
                                d0 + dy * x0,
                                d1 + dy * x1,
                                d2 + dy * x2,
                                d3 + dy * x3,
                                d4 + dy * x4,
                            )
                            x0, x1, x2, x3 = x1, x2, x3, x4
                        for j, part in enumerate((d0, d1, d2, d3, d4)):
                            store(load(d_taps, i, j, c) + part, d_taps, i, j, c)


def _taps(weight: Array) -> Array:
    taps = empty(SIZE, SIZE, len(weight))
    taps[:] = weight[:, 0].transpose(1, 2, 0)
    return taps


def _run(x: Array, history: Array, taps: Array, bias: Array, stride: int, first: int) -> Array:
    batch, frames, bins, channels = x.shape
    if history.shape != (batch, _PAST, bins, len(bias)) or channels != len(bias):
        raise ValueError(f"input of {x.shape} does not fit a history of {history.shape}")
    y = empty(batch, (frames - first + stride - 1) // stride, (bins + stride - 1) // stride, channels)
    _convolve(history, x, taps, bias, stride, first, y)
    return y


def _forward(
    training: bool, x: Array, history: Array, weight: Array, bias: Array | None, stride: int, first: int
) -> tuple[Array, ...]:
    bias = np.zeros(len(weight), np.float32) if bias is None else bias
    return (_run(x, history, _taps(weight), bias, stride, first),)


def _backward(
    x: Array, history: Array, weight: Array, bias: Array | None, stride: int, first: int, d_y: Array
) -> tuple[Array, ...]:
    d_bias = [] if bias is None else [np.einsum("btfc->c", d_y)]
    if stride > 1:
        d_y, sparse = np.zeros_like(x), d_y
        d_y[:, first::stride, ::stride] = sparse
    d_taps = np.zeros((SIZE, SIZE, len(weight)), np.float32)
    _correlate(history, x, d_y, stride, first, d_taps)
    # The input's gradient is the output's, convolved with the flipped kernel.
    flipped, d_history, d_x = _taps(weight[..., ::-1, ::-1]), empty(*history.shape), empty(*x.shape)
    no_history, no_bias = np.zeros_like(history), np.zeros(len(weight), np.float32)
    for start, part in ((0, d_history), (_PAST, d_x)):
        _convolve(no_history, d_y, flipped, no_bias, 1, start, part)
    return d_x, d_history, d_taps.transpose(2, 0, 1)[:, None].copy(), *d_bias


convolve = differentiable(_forward, _backward)


def bind(layer: Any) -> Callable[..., tuple[Array, Any]]:
    """A `Depthwise`, whose norm works in place."""
    conv, norm = layer.conv.conv, layer.norm
    taps, stride = _taps(array(conv.weight)), conv.stride[0]
    bias = np.zeros(conv.out_channels, np.float32) if conv.bias is None else array(conv.bias)
    gain, shift, memory, eps = array(norm.weight), array(norm.bias), norm.memory, norm.EPS

    def call(x: Array, state: Any, position: int) -> tuple[Array, Any]:
        history, sums = np.ascontiguousarray(state.history), state.sums.copy()
        y = _run(np.ascontiguousarray(x), history, taps, bias, stride, -position % stride)
        normalise(y, gain, shift, -(-position // stride), memory, eps, sums, y, NO_RECORD)
        history = x[:, -_PAST:] if x.shape[1] >= _PAST else np.concatenate([history[:, x.shape[1] :], x], 1)
        return y, state._make((history, sums))

    return call
