"""Products of a matrix with every window of a sequence, which is to say a convolution. Inference only.

Long windows take the algorithm of Toom and Cook, as in Lavin and Gray (2016). Four outputs of four taps read
seven inputs. Inputs and taps are each mixed into seven terms, and the outputs are mixed from the terms' seven
products, in place of sixteen. Eight taps are two such sets, and so windows of two terms.
"""

from collections.abc import Callable

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.compiler import any_layout, inline, kernel
from espnet2_realtse.layers.kernels.matrix import NOTHING, Matrix, multiply_rows
from espnet2_realtse.layers.kernels.simd import Vector, fill, load, store, view

_STEP, _TERMS = 4, 7
_ROWS = 48  # Of each term's product at a time, so that all seven stay in the cache.


def _evaluation(coefficients: int) -> Array:
    """A polynomial's scaled values at tan(k pi / 7). Spread so evenly, they magnify rounding by 10 dB.

    The order is k = 0, 1, 2, 3, -1, -2, -3, so the last three differ only in the odd powers' signs.
    """
    angles, powers = np.array([0, 1, 2, 3, -1, -2, -3])[:, None] * np.pi / _TERMS, np.arange(coefficients)
    return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]


_FROM_INPUTS = np.ascontiguousarray(np.linalg.inv(_evaluation(_TERMS)).T, np.float32)
_FROM_TAPS = _evaluation(_STEP)
_TO_OUTPUTS = np.ascontiguousarray(_FROM_TAPS.T, np.float32)


@inline
def _load_padded(x: Array, i: int, c: int) -> Vector:
    return load(x, i, c) if 0 <= i < len(x) else fill(0)


@inline
def _mix_inputs(x: Array, first: int, terms: Array) -> None:
    """From the seven rows of `x` that start at `first`, with zeros beyond its ends."""
    for c in range(0, x.shape[1], LANES):
        x0, x1, x2 = _load_padded(x, first, c), _load_padded(x, first + 1, c), _load_padded(x, first + 2, c)
        x3, x4 = _load_padded(x, first + 3, c), _load_padded(x, first + 4, c)
        x5, x6 = _load_padded(x, first + 5, c), _load_padded(x, first + 6, c)
        for k in range(4):
            w = _FROM_INPUTS[k]
            even, odd = x0 * w[0] + x2 * w[2] + x4 * w[4] + x6 * w[6], x1 * w[1] + x3 * w[3] + x5 * w[5]
            store(even + odd if k else even, terms, k, c)
            if k:
                store(even - odd, terms, k + 3, c)


@inline
def _mix_outputs(products: Array, bias: Array, onto: Array, y: Array) -> None:
    """Into the first four rows of `y`, or as many as it has."""
    for c in range(0, y.shape[1], LANES):
        p1, p2, p3 = load(products, 1, c), load(products, 2, c), load(products, 3, c)
        q1, q2, q3 = load(products, 4, c), load(products, 5, c), load(products, 6, c)
        even, odd = (p1 + q1, p2 + q2, p3 + q3), (p1 - q1, p2 - q2, p3 - q3)
        for i in range(_STEP):
            (s1, s2, s3), w = odd if i % 2 else even, _TO_OUTPUTS[i]
            value = load(bias, c) + s1 * w[1] + s2 * w[2] + s3 * w[3]
            value = value if i else value + load(products, 0, c)
            if i < len(y):
                store(value + load(onto, i, c) if len(onto) else value, y, i, c)


@any_layout(
    "(f4[:, :, :, :], i8, i4[:, :, :, ::1], f4[::1], f4[:, ::1], f4[::1], f4[:, ::1], f4[::1], f4[:, ::1])"
)
@kernel
def _convolve(
    x: Array, margin: int, panels: Array, bias: Array, onto: Array, terms: Array, products: Array,
    no_bias: Array, y: Array,
) -> None:  # fmt: skip
    """A few sequences at a time: as many as `terms` and `products` have room for."""
    (groups, sequences, _, inputs), outputs = x.shape, y.shape[1]
    steps, sets = len(y) // (groups * sequences), 2 * (panels.shape[2] - 2) // inputs
    count = (steps + _STEP - 1) // _STEP
    reads, together = count + sets - 1, len(products) // (_TERMS * count)
    for g in range(groups):
        for first in range(0, sequences, together):
            taken = min(together, sequences - first)
            mixed = view(terms, _TERMS, taken, reads, inputs)
            for n in range(taken):
                for j in range(reads):
                    _mix_inputs(x[g, first + n], j * _STEP - margin, mixed[:, n, j])
            weights, rows = panels[g * _TERMS : (g + 1) * _TERMS], products[: _TERMS * taken * count]
            multiply_rows(terms, inputs, reads * inputs, weights, no_bias, y[:0], rows)
            found = view(products, _TERMS, taken, count, outputs)
            for n in range(taken):
                start = (g * sequences + first + n) * steps
                for j in range(count):
                    at = start + j * _STEP
                    _mix_outputs(found[:, n, j], bias[g * outputs :], onto[at:], y[at : start + steps])


def bind_windows(weight: Array, bias: Array, margin: int = 0) -> Callable[..., Array]:
    """`weight` is (groups, outputs, taps, inputs), and `margin` counts the zeros at each end of a sequence.

    The result takes (groups, sequences, steps, inputs). Its `onto` and its rows are as in `Matrix.apply`.
    """
    groups, outputs, taps, inputs = weight.shape
    if taps % _STEP or taps == _STEP:
        matrix = Matrix(weight.reshape(groups, outputs, -1))

        def directly(x: Array, onto: Array | None = None) -> Array:
            if margin:
                x, inner = np.zeros((*x.shape[:2], x.shape[2] + 2 * margin, inputs), np.float32), x
                x[:, :, margin:-margin] = inner
            return matrix.apply(x.reshape(*x.shape[:2], -1), bias, onto=onto, hop=inputs)

        return directly
    sets = weight.reshape(groups, outputs, -1, _STEP, inputs)
    matrix = Matrix(np.einsum("pt,gosti->gposi", _FROM_TAPS, sets).reshape(groups, _TERMS, outputs, -1))

    def by_terms(x: Array, onto: Array = NOTHING) -> Array:
        sequences, steps = x.shape[1], x.shape[2] + 2 * margin - taps + 1
        count = -(-steps // _STEP)
        together = max(_ROWS // count, 1)
        terms = empty(_TERMS * together * (count * inputs + matrix.inputs))
        products, y = empty(_TERMS * together * count, outputs), empty(groups * sequences * steps, outputs)
        _convolve(x, margin, matrix.panels, bias, onto, terms, products, matrix.no_bias, y)
        return y

    return by_terms
