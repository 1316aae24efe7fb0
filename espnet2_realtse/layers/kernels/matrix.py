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
def _round_rows(x: Array, starts: Array, pairs: Array, units: Array) -> None:
    """Fill `pairs`, two int16 to an int32, and `units` with what one integer step stands for in each row."""
    for row in range(_ROWS):
        squares = _to_floats(_zeros())
        for k in range(starts[row], starts[row] + 2 * pairs.shape[1], PANEL):
            squares += _load(x, k) * _load(x, k)
        units[row] = math.sqrt(total(squares) + np.float32(_TINY)) * np.float32(1 / _LENGTH)
    for row in range(_ROWS):
        start, scale = starts[row], np.float32(1) / units[row]
        for k in range(0, pairs.shape[1], PANEL // 2):
            store(_low_bits(_load(x, start + 2 * k) * scale + ROUNDER), pairs, row, k)


@kernel
def _multiply(
    x: Array, hop: int, length: int, panels: Array, column_units: Array, bias: Array, onto: Array, y: Array,
    starts: Array, pairs: Array, units: Array,
) -> None:  # fmt: skip
    """`x` is flat: sequences of `length`, with a row every `hop`. The last three arrays are scratch."""
    sequence = start = 0
    for m in range(0, len(y), _ROWS):
        rows = min(_ROWS, len(y) - m)
        for row in range(_ROWS):
            starts[row] = sequence + start if row < rows else 0
            start += hop
            if start + 2 * pairs.shape[1] > length:
                sequence, start = sequence + length, 0
        _round_rows(x, starts, pairs, units)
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
            for row, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                if row < rows:
                    base = offset + _load(onto, m + row, n) if len(onto) else offset
                    store(_to_floats(sums) * unit * units[row] + base, y, m + row, n)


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
        scratch = (
            np.empty(_ROWS, np.intp),
            np.empty((_ROWS, self.inputs // 2), np.int32),
            np.empty(_ROWS, np.float32),
        )
        _multiply(x.reshape(-1), hop, x.shape[1], self.panels, self.units, bias, onto, y, *scratch)
        return y
