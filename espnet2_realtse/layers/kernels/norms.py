"""The cumulative norm (`layers.norms`), each way, and the layer norm."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, aligned, array, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import inline, kernel, routine
from espnet2_realtse.layers.kernels.simd import (
    Constant,
    Vector,
    constant,
    fill,
    if_above,
    load,
    load_row,
    scratch,
    sizes,
    sqrt,
    store,
    total,
    view,
)


@inline
def _pool_bins(values: Array, bins: int, shared: bool) -> None:
    """Where all bins share their statistics, sum each row of `values` into its first column."""
    if shared:
        for row in range(len(values)):
            pooled = 0.0
            for f in range(bins):
                pooled += values[row, f]
            values[row, 0] = pooled


@routine
def measure_frame(
    width: Constant, x: Array, seen: int, memory: int, eps: float, sums: Array, statistics: Array
) -> None:
    """Of (bins, channels), the `seen`-th frame. Updates `sums`.

    `statistics` is (2, bins + LANES), and receives each bin's mean and scale.
    """
    (bins, channels), shared = x.shape, len(sums) == 1
    for f in range(bins):
        row = load_row(width, x, f, 0)
        statistics[0, f], statistics[1, f] = total(row), total(row * row)
    _pool_bins(statistics, bins, shared)
    share = 1 / (channels * bins if shared else channels)
    decay, each = 1 - (seen > memory) / memory, 1 / min(seen, memory)
    for f in range(len(sums)):
        plain = decay * sums[f, 0] + share * statistics[0, f]
        squares = decay * sums[f, 1] + share * statistics[1, f]
        sums[f, 0], sums[f, 1], mean = plain, squares, plain * each
        statistics[0, f], statistics[1, f] = mean, max(squares * each - mean * mean, 0.0) + eps
    for f in range(0, len(sums), LANES):
        store(1 / sqrt(load(statistics, 1, f)), statistics, 1, f)
    for f in range(1, bins if shared else 0):
        statistics[0, f], statistics[1, f] = statistics[0, 0], statistics[1, 0]


@inline
def normalised(width: Constant, x: Array, f: int, statistics: Array, weights: Array) -> Vector:
    """Row `f` of `x`. The first two rows of `weights` are the gain and the bias."""
    standard = (load_row(width, x, f, 0) - statistics[0, f]) * statistics[1, f]
    return standard * load_row(width, weights, 0, 0) + load_row(width, weights, 1, 0)


@inline
def _scaled(x: Array, f: int, c: int, statistics: Array, affine: Array) -> Vector:
    """One vector of `normalised`. A wide row would not fit the registers."""
    return (load(x, f, c) - statistics[0, f]) * statistics[1, f] * load(affine, 0, c) + load(affine, 1, c)


@kernel
def _normalise(
    width: Constant, x: Array, affine: Array, slope: Array, position: int, memory: int, eps: float,
    sums: Array, y: Array, statistics: Array,
) -> None:  # fmt: skip
    """Unless `slope` is empty, a PReLU follows. `y` may be `x`."""
    for b in range(len(x)):
        for t in range(x.shape[1]):
            measure_frame(width, x[b, t], position + t + 1, memory, eps, sums[b], statistics[b, t])
            for f in range(x.shape[2]):
                for c in range(0, sizes(width)[0], LANES):
                    z = _scaled(x[b, t], f, c, statistics[b, t], affine)
                    store(if_above(z, 0, z, z * slope[0]) if len(slope) else z, y, b, t, f, c)


@kernel
def _differentiate(
    x: Array, weight: Array, position: int, memory: int, statistics: Array, d_y: Array,
    d_sums: Array, d_x: Array, d_weight: Array, d_bias: Array,
) -> None:  # fmt: skip
    """`d_sums` goes from the last sums' gradient to the first ones'."""
    batch, frames, bins, channels = x.shape
    shared, moments = d_sums.shape[1] == 1, scratch(np.float64, 2, bins)
    share = 1 / (channels * bins if shared else channels)
    for b in range(batch):
        for t in range(frames - 1, -1, -1):
            for f in range(bins):
                centre, scale = fill(statistics[b, t, 0, f]), fill(statistics[b, t, 1, f])
                plain = weighted = fill(0)
                for c in range(0, channels, LANES):
                    dy = load(d_y, b, t, f, c)
                    product = dy * (load(x, b, t, f, c) - centre) * scale
                    store(load(d_weight, c) + product, d_weight, c)
                    store(load(d_bias, c) + dy, d_bias, c)
                    plain += dy * load(weight, c)
                    weighted += product * load(weight, c)
                moments[0, f], moments[1, f] = total(plain), total(weighted)
            _pool_bins(moments, bins, shared)
            seen = position + t + 1
            decay, each = 1 - (seen > memory) / memory, 1 / min(seen, memory)
            for f in range(d_sums.shape[1]):
                mean, factor = statistics[b, t, 0, f], statistics[b, t, 1, f]
                d_variance = -0.5 * factor * factor * moments[1, f]
                d_plain = d_sums[b, f, 0] - each * (factor * moments[0, f] + 2 * mean * d_variance)
                d_squares = d_sums[b, f, 1] + each * d_variance
                moments[0, f], moments[1, f] = share * d_plain, 2 * share * d_squares
                d_sums[b, f, 0], d_sums[b, f, 1] = decay * d_plain, decay * d_squares
            for f in range(bins):
                own = 0 if shared else f
                scale, offset, slope = (
                    fill(statistics[b, t, 1, f]),
                    fill(moments[0, own]),
                    fill(moments[1, own]),
                )
                for c in range(0, channels, LANES):
                    direct = load(d_y, b, t, f, c) * load(weight, c) * scale
                    store(direct + (offset + slope * load(x, b, t, f, c)), d_x, b, t, f, c)


def stack_affine(weight: Array, bias: Array) -> Array:
    affine = aligned(2, len(weight))
    affine[0], affine[1] = weight, bias
    return affine


def _run(
    x: Array, y: Array, sums: Array, affine: Array, slope: Array, position: int, memory: int, eps: float
) -> tuple[Array, ...]:
    batch, frames, bins, channels = x.shape
    if batch != len(sums) or sums.shape[1] not in (1, bins) or channels != affine.shape[1]:
        raise ValueError(
            f"input of {x.shape} does not fit sums of {sums.shape} and {affine.shape[1]} channels"
        )
    sums, statistics = sums.copy(), np.zeros((batch, frames, 2, bins + LANES), np.float32)
    _normalise(constant(channels), x, affine, slope, position, memory, eps, sums, y, statistics)
    return y, sums, statistics


def _forward(
    training: bool, x: Array, sums: Array, weight: Array, bias: Array, *settings: Any
) -> tuple[Array, ...]:
    return _run(x, empty(*x.shape), sums, stack_affine(weight, bias), bias[:0], *settings)


def _backward(
    x: Array, sums: Array, weight: Array, bias: Array, position: int, memory: int, eps: float,
    statistics: Array, d_y: Array, d_sums: Array,
) -> tuple[Array, ...]:  # fmt: skip
    d_x, d_sums, d_weight, d_bias = empty(*x.shape), d_sums.copy(), np.zeros_like(weight), np.zeros_like(bias)
    _differentiate(x, weight, position, memory, statistics, d_y, d_sums, d_x, d_weight, d_bias)
    return d_x, d_sums, d_weight, d_bias


cumulative_norm = differentiable(_forward, _backward, outputs=2)


def bind_cumulative(layer: Any) -> Callable[..., tuple[Array, ...]]:
    """The result works in place, and ends in a PReLU if it is given a slope."""
    affine, memory, eps = stack_affine(array(layer.weight), array(layer.bias)), layer.memory, layer.EPS
    none = affine[0, :0]
    return lambda x, sums, position, slope=none: _run(x, x, sums, affine, slope, position, memory, eps)[:2]


@inline
def moments(x: Array, eps: float) -> tuple[np.float32, np.float32]:
    """The mean of (rows, channels), and the scale that gives them unit variance."""
    sums = squares = fill(0)
    for n in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            sums += load(x, n, c)
    mean = total(sums) * (np.float32(1) / np.float32(x.size))
    for n in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            squares += (load(x, n, c) - mean) * (load(x, n, c) - mean)
    variance = total(squares) * (np.float32(1) / np.float32(x.size))
    return mean, np.float32(1) / math.sqrt(variance + np.float32(eps))


@inline
def standardise(x: Array, known: Array, affine: Array, eps: float, statistics: Array, y: Array) -> None:
    """Each row by its own `moments`, unless some are `known`. `statistics` is room for (2, a few rows)."""
    # Each step for several rows, or the next would wait for it.
    for first in range(0, len(x), statistics.shape[1]):
        rows = x[first : first + statistics.shape[1]]
        for n in range(len(rows)):
            statistics[0, n], statistics[1, n] = (
                (known[0], known[1]) if len(known) else moments(rows[n : n + 1], eps)
            )
        for n in range(len(rows)):
            for c in range(0, x.shape[1], LANES):
                store(_scaled(rows, n, c, statistics, affine), y, first + n, c)


@kernel
def _layer_norm(width: Constant, x: Array, affine: Array, eps: float, y: Array) -> None:
    (channels,), statistics = sizes(width), scratch(np.float32, 2, 16)
    rows = x.size // channels
    standardise(view(x, rows, channels), x[:0], affine, eps, statistics, view(y, rows, channels))


def bind_layer_norm(layer: Any) -> Callable[[Array], Array]:
    affine, eps = stack_affine(array(layer.weight), array(layer.bias)), layer.eps
    width = constant(len(layer.bias))

    def call(x: Array) -> Array:
        y = empty(*x.shape)
        _layer_norm(width, x.ravel(), affine, eps, y.ravel())
        return y

    return call
