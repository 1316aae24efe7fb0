"""Products of a matrix with every window of a sequence, which is to say a convolution. Inference only.

Long windows take the algorithm of Toom and Cook, as in Lavin and Gray (2016). Four outputs of four taps read
seven inputs. Inputs and taps are each mixed into seven terms, and the outputs are mixed from the terms' seven
products, in place of sixteen. Eight taps are two such sets, and so windows of two terms.
"""

from collections.abc import Callable

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.matrix import NOTHING, Matrix
from espnet2_realtse.layers.kernels.simd import Vector, fill, inline, kernel, load, store

_STEP, _TERMS = 4, 7


def _evaluation(coefficients: int) -> Array:
    """A polynomial's scaled values at tan(k pi / 7). Spread so evenly, they magnify rounding by 10 dB."""
    angles, powers = np.arange(_TERMS)[:, None] * np.pi / _TERMS, np.arange(coefficients)
    return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]


_FROM_INPUTS = np.ascontiguousarray(np.linalg.inv(_evaluation(_TERMS)).T, np.float32)
_FROM_TAPS = _evaluation(_STEP)
_TO_OUTPUTS = np.ascontiguousarray(_FROM_TAPS.T, np.float32)


@inline
def _mix(weights: Array, x: tuple[Vector, ...]) -> Vector:
    first = x[0] * weights[0] + x[1] * weights[1] + x[2] * weights[2] + x[3] * weights[3]
    return first + (x[4] * weights[4] + x[5] * weights[5] + x[6] * weights[6])


@inline
def _load_padded(x: Array, i: int, c: int) -> Vector:
    return load(x, i, c) if 0 <= i < len(x) else fill(0)


@inline
def _load_seven(x: Array, i: int, c: int) -> tuple[Vector, ...]:
    first = _load_padded(x, i, c), _load_padded(x, i + 1, c), _load_padded(x, i + 2, c)
    second = _load_padded(x, i + 3, c), _load_padded(x, i + 4, c), _load_padded(x, i + 5, c)
    return (*first, *second, _load_padded(x, i + 6, c))


@kernel
def _mix_inputs(x: Array, margin: int, terms: Array) -> None:
    groups, _, sequences, count, channels = terms.shape
    for g in range(groups):
        for n in range(sequences):
            for j in range(count):
                rows, i = x[g, n], j * _STEP - margin
                for c in range(0, channels, LANES):
                    inputs = _load_seven(rows, i, c)
                    for term in range(_TERMS):
                        store(_mix(_FROM_INPUTS[term], inputs), terms, g, term, n, j, c)


@kernel
def _mix_outputs(products: Array, bias: Array, onto: Array, y: Array) -> None:
    groups, _, sequences, count, outputs = products.shape
    steps = len(y) // (groups * sequences)
    for g in range(groups):
        for n in range(sequences):
            for j in range(count):
                p, first = products[g, :, n, j], (g * sequences + n) * steps + j * _STEP
                for c in range(0, outputs, LANES):
                    terms = _load_seven(p, 0, c)
                    for i in range(_STEP):
                        if j * _STEP + i < steps:
                            value = _mix(_TO_OUTPUTS[i], terms) + load(bias, g * outputs + c)
                            store(value + load(onto, first + i, c) if len(onto) else value, y, first + i, c)


def bind_windows(weight: Array, margin: int = 0) -> Callable[..., Array]:
    """`weight` is (groups, outputs, taps, inputs), and `margin` counts the zeros at each end of a sequence.

    The result takes (groups, sequences, steps, inputs), and a bias and an `onto` as `Matrix.apply` does.
    """
    groups, outputs, taps, inputs = weight.shape
    if taps % _STEP or taps == _STEP:
        matrix = Matrix(weight.reshape(groups, outputs, -1))

        def directly(x: Array, bias: Array | None = None, onto: Array | None = None) -> Array:
            if margin:
                x, inner = np.zeros((*x.shape[:2], x.shape[2] + 2 * margin, inputs), np.float32), x
                x[:, :, margin:-margin] = inner
            return matrix.apply(x.reshape(*x.shape[:2], -1), bias, onto=onto, hop=inputs)

        return directly
    sets = weight.reshape(groups, outputs, -1, _STEP, inputs)
    matrix = Matrix(np.einsum("pt,gosti->gposi", _FROM_TAPS, sets).reshape(groups, _TERMS, outputs, -1))

    def by_terms(x: Array, bias: Array = matrix.no_bias, onto: Array = NOTHING) -> Array:
        sequences, steps = x.shape[1], x.shape[2] + 2 * margin - taps + 1
        terms = empty(groups, _TERMS, sequences, (steps + taps - 1) // _STEP, inputs)
        _mix_inputs(x, margin, terms)
        products = matrix.apply(terms.reshape(groups, _TERMS, sequences, -1), hop=inputs)
        y = empty(groups * sequences * steps, outputs)
        _mix_outputs(products.reshape(groups, _TERMS, sequences, -1, outputs), bias, onto, y)
        return y

    return by_terms
