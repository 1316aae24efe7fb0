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
    scratch,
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


@inline
def _sum_panel(pairs: Array, panel: Array) -> tuple[Vector, ...]:
    s0 = s1 = s2 = s3 = s4 = s5 = _zeros()
    for k in range(pairs.shape[1]):
        weights = _load_pairs(panel, k, 0)
        s0 = _add_products(s0, pairs[0, k], weights)
        s1 = _add_products(s1, pairs[1, k], weights)
        s2 = _add_products(s2, pairs[2, k], weights)
        s3 = _add_products(s3, pairs[3, k], weights)
        s4 = _add_products(s4, pairs[4, k], weights)
        s5 = _add_products(s5, pairs[5, k], weights)
    return s0, s1, s2, s3, s4, s5


@kernel
def _multiply(
    x: Array, hop: int, length: int, panels: Array, column_units: Array, bias: Array, onto: Array, y: Array
) -> None:
    """`x` is flat: sequences of `length`, with a row every `hop`. The groups share the rows equally."""
    groups, width, share = len(panels), 2 * panels.shape[2], len(y) // len(panels)
    pairs = scratch(np.int32, _ROWS, width // 2)
    starts, units = scratch(np.intp, _ROWS), scratch(np.float32, _ROWS)
    sequence = start = 0
    for g in range(groups):
        for m in range(g * share, (g + 1) * share, _ROWS):
            rows = min(_ROWS, (g + 1) * share - m)
            for row in range(_ROWS):
                starts[row] = sequence + start if row < rows else 0
                start += hop if row < rows else 0
                if start + width > length:
                    sequence, start = sequence + length, 0
            _round_rows(x, starts, pairs, units)
            for n in range(0, y.shape[1], PANEL):
                unit, offset = _load(column_units, g, n), _load(bias, g * y.shape[1] + n)
                for row, sums in enumerate(_sum_panel(pairs, panels[g, n // PANEL])):
                    if row < rows:
                        base = offset + _load(onto, m + row, n) if len(onto) else offset
                        store(_to_floats(sums) * unit * units[row] + base, y, m + row, n)


_NOTHING = np.empty((0, 0), np.float32)


class Matrix:
    """Weights of (outputs, inputs) or (*groups, outputs, inputs), rounded and laid out for the kernel.

    Zeros fill both sides up to a multiple of `PANEL`.
    """

    def __init__(self, weight: Array) -> None:
        *groups, outputs, inputs = weight.shape
        self.outputs, self.inputs = outputs + -outputs % PANEL, inputs + -inputs % PANEL
        count, padded = math.prod(groups), np.zeros((self.outputs, self.inputs), np.float32)
        self.units = np.empty((count, self.outputs), np.float32)
        self.panels = empty(count, self.outputs // PANEL, self.inputs // 2, 2 * PANEL, dtype=np.int16)
        for group, units, panels in zip(np.ndindex(*groups), self.units, self.panels, strict=True):
            padded[:outputs, :inputs] = weight[group]
            units[:] = np.sqrt(np.einsum("oi,oi->o", padded, padded) + _TINY) / _LENGTH
            np.rint(np.divide(padded, units[:, None], out=padded), out=padded)
            with np.errstate(invalid="ignore"):  # A weight that is NaN reaches the output through its unit.
                pairs = padded.astype(np.int16).view(np.int32)
            panels.view(np.int32)[:] = pairs.reshape(len(panels), PANEL, -1).swapaxes(1, 2)
        self.no_bias = np.zeros(self.units.size, np.float32)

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

        With a `hop`, the rows are the windows that start every `hop` numbers along the last axis of `x`.
        With groups, the rows and the flat bias come group after group.
        """
        if not hop and x.shape[-1] != self.inputs:
            raise ValueError(f"rows of {x.shape[-1]} numbers do not fit a matrix with {self.inputs} inputs")
        hop, length = hop or self.inputs, x.shape[-1]
        rows = x.size // length * ((length - self.inputs) // hop + 1)
        y = empty(rows, self.outputs) if out is None else out.reshape(rows, self.outputs)
        bias = self.no_bias if bias is None else bias
        onto = _NOTHING if onto is None else onto.reshape(y.shape)
        _multiply(x.ravel(), hop, length, self.panels, self.units, bias, onto, y)
        return y
