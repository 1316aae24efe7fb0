"""The cumulative norm (`layers.norms`), each way, and the layer norm."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, array, differentiable, empty
from espnet2_realtse.layers.kernels.simd import fill, inline, kernel, load, scratch, store, total

NO_RECORD = np.empty((0, 0, 0, 0), np.float32)


@inline
def _pool_bins(values: Array, bins: int) -> None:
    """Where all bins share their statistics, sum each row of `values` into its first column."""
    if bins == 1:
        for row in range(len(values)):
            pooled = 0.0
            for f in range(values.shape[1]):
                pooled += values[row, f]
            values[row, 0] = pooled


@kernel
def normalise(
    x: Array, weight: Array, bias: Array, position: int, memory: int, eps: float,
    sums: Array, y: Array, record: Array,
) -> None:  # fmt: skip
    """Updates `sums`. `y` may be `x`. Unless empty, `record` receives each frame's means and scales."""
    batch, frames, bins, channels = x.shape
    shared = sums.shape[1] == 1
    share = 1 / (channels * bins if shared else channels)
    moments, statistics = scratch(np.float32, 2, bins), scratch(np.float32, 2, bins)
    for b in range(batch):
        for t in range(frames):
            for f in range(bins):
                plain = squares = fill(0)
                for c in range(0, channels, LANES):
                    plain += load(x, b, t, f, c)
                    squares += load(x, b, t, f, c) * load(x, b, t, f, c)
                moments[0, f], moments[1, f] = total(plain), total(squares)
            _pool_bins(moments, sums.shape[1])
            seen = position + t + 1
            decay, each = 1 - (seen > memory) / memory, 1 / min(seen, memory)
            for f in range(sums.shape[1]):
                sums[b, f, 0] = decay * sums[b, f, 0] + share * moments[0, f]
                sums[b, f, 1] = decay * sums[b, f, 1] + share * moments[1, f]
                mean = sums[b, f, 0] * each
                variance = np.float32(max(sums[b, f, 1] * each - mean * mean, 0.0) + eps)
                statistics[0, f], statistics[1, f] = mean, np.float32(1) / math.sqrt(variance)
            for f in range(sums.shape[1] if record.size else 0):
                record[b, t, 0, f], record[b, t, 1, f] = statistics[0, f], statistics[1, f]
            for f in range(bins):
                own = 0 if shared else f
                centre, scale = fill(statistics[0, own]), fill(statistics[1, own])
                for c in range(0, channels, LANES):
                    store(
                        (load(x, b, t, f, c) - centre) * scale * load(weight, c) + load(bias, c),
                        y,
                        b,
                        t,
                        f,
                        c,
                    )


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
                own = 0 if shared else f
                centre, scale = fill(statistics[b, t, 0, own]), fill(statistics[b, t, 1, own])
                plain = weighted = fill(0)
                for c in range(0, channels, LANES):
                    dy = load(d_y, b, t, f, c)
                    product = dy * (load(x, b, t, f, c) - centre) * scale
                    store(load(d_weight, c) + product, d_weight, c)
                    store(load(d_bias, c) + dy, d_bias, c)
                    plain += dy * load(weight, c)
                    weighted += product * load(weight, c)
                moments[0, f], moments[1, f] = total(plain), total(weighted)
            _pool_bins(moments, d_sums.shape[1])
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
                    fill(statistics[b, t, 1, own]),
                    fill(moments[0, own]),
                    fill(moments[1, own]),
                )
                for c in range(0, channels, LANES):
                    direct = load(d_y, b, t, f, c) * load(weight, c) * scale
                    store(direct + (offset + slope * load(x, b, t, f, c)), d_x, b, t, f, c)


def _forward(
    training: bool, x: Array, sums: Array, weight: Array, bias: Array, position: int, memory: int, eps: float
) -> tuple[Array, ...]:
    if len(x) != len(sums) or sums.shape[1] not in (1, x.shape[2]) or x.shape[3] != len(weight):
        raise ValueError(f"input of {x.shape} does not fit sums of {sums.shape} and {len(weight)} channels")
    y, sums = empty(*x.shape), sums.copy()
    statistics = np.empty((*x.shape[:2], 2, sums.shape[1]), np.float32) if training else NO_RECORD
    normalise(x, weight, bias, position, memory, eps, sums, y, statistics)
    return y, sums, statistics


def _backward(
    x: Array, sums: Array, weight: Array, bias: Array, position: int, memory: int, eps: float,
    statistics: Array, d_y: Array, d_sums: Array,
) -> tuple[Array, ...]:  # fmt: skip
    d_x, d_sums, d_weight, d_bias = empty(*x.shape), d_sums.copy(), np.zeros_like(weight), np.zeros_like(bias)
    _differentiate(x, weight, position, memory, statistics, d_y, d_sums, d_x, d_weight, d_bias)
    return d_x, d_sums, d_weight, d_bias


cumulative_norm = differentiable(_forward, _backward, outputs=2)


def bind_cumulative(layer: Any) -> Callable[..., tuple[Array, ...]]:
    weight, bias, memory, eps = array(layer.weight), array(layer.bias), layer.memory, layer.EPS
    return lambda x, sums, position: cumulative_norm(x, sums, weight, bias, position, memory, eps)


@kernel
def _standardise(x: Array, weight: Array, bias: Array, eps: float, y: Array) -> None:
    rows, channels = x.shape
    share = np.float32(1 / channels)
    for n in range(rows):
        plain = squares = fill(0)
        for c in range(0, channels, LANES):
            plain += load(x, n, c)
        mean = total(plain) * share
        for c in range(0, channels, LANES):
            squares += (load(x, n, c) - mean) * (load(x, n, c) - mean)
        scale = np.float32(1) / math.sqrt(total(squares) * share + np.float32(eps))
        for c in range(0, channels, LANES):
            store((load(x, n, c) - mean) * scale * load(weight, c) + load(bias, c), y, n, c)


def bind_layer_norm(layer: Any) -> Callable[[Array], Array]:
    weight, bias, eps = array(layer.weight), array(layer.bias), layer.eps

    def call(x: Array) -> Array:
        y = empty(*x.shape)
        _standardise(x.reshape(-1, len(weight)), weight, bias, eps, y.reshape(-1, len(weight)))
        return y

    return call
