"""Chains of elementwise operations, each way, in one pass over the memory. Arrays are (rows, channels)."""

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import inline, kernel
from espnet2_realtse.layers.kernels.simd import Vector, if_above, load, store


def _rows(*arrays: Array) -> list[Array]:
    return [array.reshape(-1, array.shape[-1]) for array in arrays]


@kernel
def activate(x: Array, extra: Array, y: Array, scale: Array, bias: Array, slope: float) -> None:
    for n in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            value = load(x, n, c) + load(extra, n, c) if len(extra) else load(x, n, c)
            z = value * load(scale, c) + load(bias, c)
            store(if_above(z, 0, z, z * slope), y, n, c)


@kernel
def _deactivate(
    x: Array, extra: Array, d_y: Array, d_x: Array, scale: Array, bias: Array, slope: float, sums: Array
) -> None:
    """The rows of `sums` gather the gradients of the scale, the bias and the slope."""
    for n in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            value = load(x, n, c) + load(extra, n, c) if len(extra) else load(x, n, c)
            z, dy = value * load(scale, c) + load(bias, c), load(d_y, n, c)
            dz = if_above(z, 0, dy, dy * slope)
            store(dz * load(scale, c), d_x, n, c)
            store(load(sums, 0, c) + dz * value, sums, 0, c)
            store(load(sums, 1, c) + dz, sums, 1, c)
            store(load(sums, 2, c) + if_above(z, 0, 0, dy * z), sums, 2, c)


def _prelu_forward(
    training: bool, x: Array, scale: Array, bias: Array, slope: Array, extra: Array | None
) -> tuple[Array, ...]:
    y = empty(*x.shape)
    activate(*_rows(x, x[:0] if extra is None else extra.reshape(x.shape), y), scale, bias, slope[0])
    return (y,)


def _prelu_backward(
    x: Array, scale: Array, bias: Array, slope: Array, extra: Array | None, d_y: Array
) -> tuple[Array, ...]:
    d_x, sums = empty(*x.shape), np.zeros((3, len(scale)), np.float32)
    _deactivate(*_rows(x, x[:0] if extra is None else extra, d_y, d_x), scale, bias, slope[0], sums)
    return d_x, sums[0], sums[1], sums[2].sum(keepdims=True), *([] if extra is None else [d_x])


scaled_prelu = differentiable(_prelu_forward, _prelu_backward)
"""The PReLU of `(x + extra) * scale + bias`."""


@inline
def _load_complex(x: Array, n: int, c: int) -> tuple[Vector, Vector]:
    return load(x, n, c), load(x, n, x.shape[1] // 2 + c)


@inline
def _store_complex(real: Vector, imaginary: Vector, x: Array, n: int, c: int) -> None:
    store(real, x, n, c)
    store(imaginary, x, n, x.shape[1] // 2 + c)


@inline
def _load_rectified(mask: Array, n: int, c: int) -> tuple[Vector, Vector]:
    a, b = _load_complex(mask, n, c)
    return if_above(0, a, 0, a), if_above(0, b, 0, b)


@kernel
def _mask(mask: Array, x: Array, y: Array) -> None:
    for n in range(len(x)):
        for k in range(0, x.shape[1] // 2, LANES):
            (a, b), (c, d) = _load_rectified(mask, n, k), _load_complex(x, n, k)
            _store_complex(a * c - b * d, a * d + b * c, y, n, k)


@kernel
def _unmask(mask: Array, x: Array, d_y: Array, d_mask: Array, d_x: Array) -> None:
    for n in range(len(x)):
        for k in range(0, x.shape[1] // 2, LANES):
            (a, b), (c, d), (p, q) = (
                _load_rectified(mask, n, k),
                _load_complex(x, n, k),
                _load_complex(d_y, n, k),
            )
            _store_complex(if_above(a, 0, p * c + q * d, 0), if_above(b, 0, q * c - p * d, 0), d_mask, n, k)
            _store_complex(p * a + q * b, q * a - p * b, d_x, n, k)


def _mask_forward(training: bool, mask: Array, x: Array) -> tuple[Array, ...]:
    y = empty(*x.shape)
    _mask(*_rows(mask, x, y))
    return (y,)


def _mask_backward(mask: Array, x: Array, d_y: Array) -> tuple[Array, ...]:
    d_mask, d_x = empty(*x.shape), empty(*x.shape)
    _unmask(*_rows(mask, x, d_y, d_mask, d_x))
    return d_mask, d_x


apply_mask = differentiable(_mask_forward, _mask_backward)
