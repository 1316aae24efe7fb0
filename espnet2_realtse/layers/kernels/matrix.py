"""Matrix products in 16-bit integers, of which an x86 instruction makes twice as many as of floats.

Each row of the input and each column of the weights is scaled to the same Euclidean length and rounded. By
the Cauchy-Schwarz inequality no sum can then overflow 32 bits, and the error lies about 70 dB down.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.simd import (
    ROUNDER,
    Vector,
    VectorType,
    as_vector,
    inline,
    kernel,
    loader,
    primitive,
    shuffle,
    store,
    total,
)

_LENGTH = 32000
_TINY = 1e-30  # Added to a squared length, so that zeros can be scaled too.
_ROWS = 6  # With a panel's 16 columns, their sums take 12 of AVX2's 16 registers.

_load, _load_pairs = loader(PANEL), loader(2 * PANEL)


@primitive(lambda: VectorType(types.int32, PANEL))
def _zeros(context: Any, builder: ir.IRBuilder, signature: Any) -> ir.Value:
    return context.get_value_type(signature.return_type)(None)


@primitive(lambda sums: VectorType(types.float32, PANEL))
def _to_floats(context: Any, builder: ir.IRBuilder, signature: Any, sums: ir.Value) -> ir.Value:
    return builder.sitofp(sums, context.get_value_type(signature.return_type))


@primitive(lambda x: VectorType(types.int16, PANEL))
def _low_bits(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value) -> ir.Value:
    bits = builder.bitcast(x, ir.VectorType(ir.IntType(32), PANEL))
    return builder.trunc(bits, context.get_value_type(signature.return_type))


@primitive(lambda sums, pair, weights: sums)
def _add_products(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    """Multiply one pair of inputs by each column's pair of weights. LLVM knows this as `pmaddwd`."""
    sums, pair, weights = values
    pairs = as_vector(context, builder, pair, types.int32, signature.return_type)
    wide = ir.VectorType(ir.IntType(32), 2 * PANEL)
    products = builder.mul(
        builder.sext(builder.bitcast(pairs, weights.type), wide), builder.sext(weights, wide)
    )
    halves = (shuffle(builder, products, list(range(first, 2 * PANEL, 2))) for first in (0, 1))
    return builder.add(sums, builder.add(*halves))


@inline
def _round_row(x: Array, sequence: int, start: int, pairs: Array, row: int) -> float:
    """Fill a row of `pairs`, two int16 to an int32. Returns what one integer step stands for."""
    squares = _to_floats(_zeros())
    for k in range(0, 2 * pairs.shape[1], PANEL):
        squares += _load(x, sequence, start + k) * _load(x, sequence, start + k)
    unit = np.float32(math.sqrt(total(squares) + np.float32(_TINY)) * np.float32(1 / _LENGTH))
    for k in range(0, pairs.shape[1], PANEL // 2):
        store(_low_bits(_load(x, sequence, start + 2 * k) * (np.float32(1) / unit) + ROUNDER), pairs, row, k)
    return unit


@inline
def _write(sums: Vector, unit: Vector, bias: Vector, onto: Array, y: Array, row: int, column: int) -> None:
    if row < len(y):
        if len(onto):
            bias += _load(onto, row, column)
        store(_to_floats(sums) * unit + bias, y, row, column)


@kernel
def _multiply(
    x: Array, hop: int, panels: Array, column_units: Array, bias: Array, onto: Array, y: Array,
    pairs: Array, units: Array,
) -> None:  # fmt: skip
    """Every `hop` numbers along a row of `x` starts an input. `pairs` and `units` are scratch."""
    sequence = start = 0
    for m in range(0, len(y), _ROWS):
        for row in range(min(_ROWS, len(y) - m)):
            units[row] = _round_row(x, sequence, start, pairs, row)
            start += hop
            if start + 2 * pairs.shape[1] > x.shape[1]:
                sequence, start = sequence + 1, 0
        for panel in range(len(panels)):
            s0 = s1 = s2 = s3 = s4 = s5 = _zeros()
            for k in range(pairs.shape[1]):
                weights = _load_pairs(panels, panel, k, 0)
                s0 = _add_products(s0, pairs[0, k], weights)
                s1 = _add_products(s1, pairs[1, k], weights)
                s2 = _add_products(s2, pairs[2, k], weights)
                s3 = _add_products(s3, pairs[3, k], weights)
                s4 = _add_products(s4, pairs[4, k], weights)
                s5 = _add_products(s5, pairs[5, k], weights)
            n = panel * PANEL
            unit, offset = _load(column_units, n), _load(bias, n)
            _write(s0, unit * units[0], offset, onto, y, m, n)
            _write(s1, unit * units[1], offset, onto, y, m + 1, n)
            _write(s2, unit * units[2], offset, onto, y, m + 2, n)
            _write(s3, unit * units[3], offset, onto, y, m + 3, n)
            _write(s4, unit * units[4], offset, onto, y, m + 4, n)
            _write(s5, unit * units[5], offset, onto, y, m + 5, n)


_NOTHING = np.empty((0, 0), np.float32)


class Matrix:
    """Weights of (outputs, inputs), rounded and laid out for the kernel."""

    def __init__(self, weight: Array) -> None:
        self.outputs, self.inputs = weight.shape
        self.units = np.sqrt(np.square(weight).sum(1) + _TINY) / _LENGTH
        integers = np.nan_to_num(np.rint(weight / self.units[:, None])).reshape(
            -1, PANEL, self.inputs // 2, 2
        )
        self.panels = empty(self.outputs // PANEL, self.inputs // 2, 2 * PANEL, dtype=np.int16)
        self.panels[:] = integers.swapaxes(1, 2).reshape(self.panels.shape)
        self.no_bias = np.zeros(self.outputs, np.float32)

    def apply(
        self,
        x: Array,
        bias: Array | None = None,
        *,
        onto: Array | None = None,
        hop: int = 0,
        out: Array | None = None,
    ) -> Array:
        """`x @ weight.T + bias + onto`, as (rows, outputs). `out` receives it, and may be `onto`.

        With a `hop`, `x` is (sequences, numbers), and a row is a window that starts every `hop` numbers.
        """
        if not hop:
            x, hop = x.reshape(-1, self.inputs), self.inputs
        rows = len(x) * ((x.shape[1] - self.inputs) // hop + 1)
        y = empty(rows, self.outputs) if out is None else out.reshape(rows, self.outputs)
        bias = self.no_bias if bias is None else bias
        onto = _NOTHING if onto is None else onto.reshape(y.shape)
        scratch = np.empty((_ROWS, self.inputs // 2), np.int32), np.empty(_ROWS, np.float32)
        _multiply(x, hop, self.panels, self.units, bias, onto, y, *scratch)
        return y
