"""int16 products of two large matrices that both change, as in attention and in a weight's gradient."""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from espnet2_realtse.layers.kernels import LANES, PANEL
from espnet2_realtse.layers.kernels.arrays import Array, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import any_layout, inline, kernel
from espnet2_realtse.layers.kernels.simd import Vector, fill, load, primitive, store
from espnet2_realtse.layers.kernels.strassen import LargeMatrix, best_side, multiply
from espnet2_realtse.layers.memory import feature_map

# The right matrix is rounded in pieces of about this many rows and columns, which stay in the cache.
_PIECE = 1024


@primitive(lambda rows: rows)
def _transpose(context: Any, builder: ir.IRBuilder, signature: Any, rows: ir.Value) -> ir.Value:
    """Of a tuple of eight vectors. Each round swaps the corners of squares twice as large."""
    vectors = list(cgutils.unpack_tuple(builder, rows))
    for size in (1, 2, 4):
        lanes = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
        masks = [ir.VectorType(ir.IntType(32), LANES)([lane + by for lane in lanes]) for by in (0, size)]
        for row in (row for row in range(LANES) if not row & size):
            pair = vectors[row], vectors[row + size]
            vectors[row], vectors[row + size] = (builder.shuffle_vector(*pair, mask) for mask in masks)
    return context.make_tuple(builder, signature.return_type, vectors)


@inline
def _row_or_zeros(x: Array, row: int, n: int) -> Vector:
    return load(x, row, n) if row < len(x) else fill(0)


@any_layout("(f4[:, :], f4[:, :])")
@kernel
def _fill_transposed(x: Array, y: Array) -> None:
    for n in range(0, len(y), PANEL):
        for m in range(0, y.shape[1], LANES):
            for k in range(n, n + PANEL, LANES):
                get = _row_or_zeros
                upper = get(x, m, k), get(x, m + 1, k), get(x, m + 2, k), get(x, m + 3, k)
                lower = get(x, m + 4, k), get(x, m + 5, k), get(x, m + 6, k), get(x, m + 7, k)
                for row, vector in enumerate(_transpose(upper + lower)):
                    store(vector, y, k + row, m)


def transposed(x: Array) -> Array:
    """`x.T`, for `x` of whole panels, and filled up to whole panels with zeros."""
    y = empty(x.shape[1], len(x) + -len(x) % PANEL)
    _fill_transposed(x, y)
    return y


def _in_panels(x: Array) -> Array:
    """`x` with contiguous rows of whole panels. Zeros fill it up, perhaps with more rows too."""
    if x.strides[1] > x.itemsize:
        return transposed(_in_panels(x.T))
    if x.shape[1] % PANEL:
        return np.pad(x, [(0, 0), (0, -x.shape[1] % PANEL)])
    return x


def _pieces(size: int) -> list[slice]:
    """Of nearly equal sizes, and all but the last a multiple of four panels."""
    count, unit = -(-size // _PIECE), 4 * PANEL
    edges = (size * piece // count // unit * unit for piece in range(count))
    return list(itertools.starmap(slice, itertools.pairwise([*edges, size])))


def multiply_into(a: Array, b: Array, y: Array, adding: bool = False) -> None:
    """`y = a @ b`, or `y +=` that, where `y` has whole panels. `a` and `b` may be transposed views."""
    for inner in _pieces(len(b)):
        left = _in_panels(a[:, inner])[: len(a)]
        for columns in _pieces(b.shape[1]):
            right = b[inner, columns]
            matrix = LargeMatrix(_in_panels(right), best_side(len(a), *right.shape))
            multiply(left, *matrix.arrays(), matrix.no_bias, adding or inner.start > 0, y[:, columns.start :])


def _product(a: Array, b: Array) -> Array:
    """Of two equal stacks of matrices."""
    y = feature_map(*a.shape[:-1], b.shape[-1] + -b.shape[-1] % PANEL)
    for index in np.ndindex(a.shape[:-2]):
        multiply_into(a[index], b[index], y[index])
    return y[..., : b.shape[-1]]


def _forward(_: bool, a: Array, b: Array, b_transposed: bool) -> tuple[Array]:
    return (_product(a, b.mT if b_transposed else b),)


def _backward(a: Array, b: Array, b_transposed: bool, d_y: Array) -> tuple[Array, Array]:
    if b_transposed:
        return _product(d_y, b), _product(d_y.mT, a)
    return _product(d_y, b.mT), _product(a.mT, d_y)


matmul = differentiable(_forward, _backward)
