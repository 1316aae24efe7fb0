"""Large int16 products by Strassen's (1969) method: seven products of halves in place of eight.

`tiles.py` keeps the processor as busy as it gets, so only less arithmetic is faster. At a `side` of 4, both
matrices are cut into 4 x 4 blocks, and 49 products replace 64. At 1 there is one block, and nothing is saved.
The blocks are interleaved: they are dealt rows, chunks and panels in turn.

In integers the method is exact, and sums may wrap around on the way, since the result fits. So neither a
row's rounding nor its NaN reaches the rows that it is added to.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.compiler import any_layout, inline, kernel, routine
from espnet2_realtse.layers.kernels.simd import (
    REGISTER,
    ROUNDER,
    VectorType,
    if_above,
    loader,
    low_bits,
    primitive,
    scratch,
    shuffle,
    store,
    to_floats,
    total,
    view,
    zeros,
)
from espnet2_realtse.layers.kernels.tiles import (
    ROWS,
    TINY,
    WINOGRAD,
    WORDS,
    dot_words,
    emit_sums,
    less_surplus,
    no_surplus,
    row_totals,
)

TILE_ROWS = 144
"""The most rows that are multiplied together, and share one reading of the weights. 16s waste nothing."""

_LENGTH = 32000  # Of a row or column, so that no result overflows 32 bits.
_MOST_INPUTS = 128  # Of a block, for a full tile's factors to fit the second-level cache.
_PEAK = 16000  # Of a sum of blocks, so that a row's number plus a column's fits 16 bits.

# The seven factors are the same sums of quarters on both sides, in another order.
_LEFT, _RIGHT = (0, 1, 2, 3, 4, 5, 6), (0, 2, 6, 5, 3, 4, 1)

# Groups of seven slots, by the first and the step: within each quarter, and across the quarters.
_WITHIN, _ACROSS = [(first, 1) for first in range(0, 28, 7)], [(first, 7) for first in range(7)]
_EXPANSIONS, _CONTRACTIONS = (*_WITHIN, *_ACROSS), (*_ACROSS, *_WITHIN)

_load, _load_words, _load_tile = loader(PANEL), loader(2 * PANEL), loader(ROWS * PANEL)
_no_floats, _no_sums = zeros(types.float32, PANEL), zeros(types.int32, PANEL)


def best_side(rows: int, inputs: int, outputs: int) -> int:
    """The additions pay only in a large product, and only with AVX2.

    Faster multipliers would wait for the weights, which take three times the memory.
    """
    is_large = rows >= 16 and min(inputs, outputs) >= 128 and inputs * outputs >= 2**17
    return 4 if is_large and WINOGRAD and REGISTER == 8 else 1


@primitive(lambda x: VectorType(types.int32, x.count // 2))
def _as_words(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value) -> ir.Value:
    return builder.bitcast(x, context.get_value_type(signature.return_type))


@primitive(lambda vector: vector.element)
def _largest(context: Any, builder: ir.IRBuilder, signature: Any, vector: ir.Value) -> ir.Value:
    while (count := vector.type.count) > 1:
        a, b = (shuffle(builder, vector, range(at, at + count // 2)) for at in (0, count // 2))
        vector = builder.select(builder.fcmp_ordered(">", a, b), a, b)
    return builder.extract_element(vector, ir.IntType(32)(0))


@primitive(lambda a, b: VectorType(types.int16, 2 * PANEL))
def _interleave(context: Any, builder: ir.IRBuilder, signature: Any, a: ir.Value, b: ir.Value) -> ir.Value:
    lanes = [lane + half * PANEL for lane in range(PANEL) for half in (0, 1)]
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


@primitive(lambda a, b: VectorType(types.int32, PANEL))
def _dot_words(context: Any, builder: ir.IRBuilder, signature: Any, a: ir.Value, b: ir.Value) -> ir.Value:
    return dot_words(builder, a, b)


@primitive(lambda *kinds: types.none)
def _multiply_block(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> None:
    """`_multiply_block(left, right, sums, rows)`, on flat arrays. It takes up to `ROWS` rows at a time."""
    left, right, sums = (context.make_array(signature.args[i])(context, builder, values[i]) for i in range(3))
    index, word, panel = cgutils.intp_t, ir.IntType(32), ir.VectorType(ir.IntType(32), PANEL)
    tiles, columns = (builder.bitcast(part.data, word.as_pointer()) for part in (left, right))
    results = builder.bitcast(sums.data, panel.as_pointer())
    rows, start, chunks = values[3], index(0), builder.udiv(right.nitems, index(PANEL**2))
    for count in sorted({ROWS, min(ROWS, 8), 4, 1}, reverse=True):
        end = builder.sub(rows, builder.urem(builder.sub(rows, start), index(count)))
        with cgutils.for_range_slice(builder, start, end, index(count)) as (row, _):
            within = builder.urem(row, index(ROWS))
            place = builder.add(builder.mul(builder.sub(row, within), chunks), within)  # as in `_start`
            first = builder.gep(tiles, [builder.mul(place, index(WORDS))])
            found = emit_sums(builder, first, index(ROWS * WORDS), columns, chunks, [panel(None)] * count)
            for offset, result in enumerate(found):
                builder.store(result, builder.gep(results, [builder.add(row, index(offset))]), align=4)
        start = end


@inline
def _slot(i: int, j: int) -> int:
    """Where block (i, j) lies among 7 x 7 slots: its quarter, and then its quarter of that."""
    return 7 * (2 * (i >> 1) + (j >> 1)) + 2 * (i & 1) + (j & 1)


@inline
def _four_to_seven(x: Array, first: int, step: int, order: tuple[int, ...]) -> None:
    for k in range(0, x.shape[1], PANEL):
        a, b = _load(x, first, k), _load(x, first + step, k)
        c, d = _load(x, first + 2 * step, k), _load(x, first + 3 * step, k)
        sums = a + d, c + d, a, d, a + b, c - a, b - d
        for slot in range(7):
            store(sums[order[slot]], x, first + slot * step, k)


@inline
def _expand(x: Array, order: tuple[int, ...]) -> None:
    """From blocks in their slots to the factors of the products, in place."""
    if len(x) > 1:
        for first, step in _EXPANSIONS:
            _four_to_seven(x, first, step, order)


@inline
def _seven_to_four(x: Array, first: int, step: int, size: int) -> None:
    for k in range(0, size, PANEL):
        m1, m2, m3 = _load(x, first, k), _load(x, first + step, k), _load(x, first + 2 * step, k)
        m4, m5 = _load(x, first + 3 * step, k), _load(x, first + 4 * step, k)
        m6, m7 = _load(x, first + 5 * step, k), _load(x, first + 6 * step, k)
        store(m1 + m4 - m5 + m7, x, first, k)
        store(m3 + m5, x, first + step, k)
        store(m2 + m4, x, first + 2 * step, k)
        store(m1 - m2 + m3 + m6, x, first + 3 * step, k)


@routine
def _contract(x: Array, size: int) -> None:
    """From the first `size` numbers of each product to the result's blocks in their slots, in place."""
    if len(x) > 1:
        for first, step in _CONTRACTIONS:
            _seven_to_four(x, first, step, size)


@inline
def _unit(squares: np.float32, peak: np.float32, side: int) -> np.float32:
    """What one integer step stands for, from the sum of the squares and the largest square."""
    bound = max(squares, peak * np.float32((side * _LENGTH / _PEAK) ** 2))
    return math.sqrt(bound + np.float32(TINY)) * np.float32(1 / _LENGTH)


@inline
def _start(row: int, chunks: int) -> int:
    """Where a row's first chunk lies in a factor."""
    return ((row - row % ROWS) * chunks + row % ROWS) * PANEL


@inline
def _round_rows(x: Array, side: int, chunks: int, factors: Array, units: Array, surplus: Array) -> None:
    """A factor is (tiles, chunks, `ROWS`, 16). `surplus` gets minus Winograd's, block by block."""
    for row in range(len(x)):
        squares = peak = _no_floats()
        for k in range(0, x.shape[1], PANEL):
            square = _load(x, row, k) * _load(x, row, k)
            squares, peak = squares + square, if_above(peak, square, peak, square)
        units[row] = _unit(total(squares), _largest(peak), side)
    rows = (len(x) + side - 1) // side
    for row in range(rows * side):
        width, scale = (x.shape[1], np.float32(1) / units[row]) if row < len(x) else (0, np.float32(0))
        for j in range(side):
            slot, start = _slot(row % side, j), _start(row // side, chunks)
            for chunk in range(chunks):
                k = (chunk * side + j) * PANEL
                value = _load(x, row, k) if k < width else _no_floats()
                store(low_bits(value * scale + ROUNDER), factors, slot, start + chunk * ROWS * PANEL)
    _expand(factors, _LEFT)
    if WINOGRAD:
        for p in range(len(factors)):
            for row in range(0, rows, ROWS):
                found = no_surplus()
                for k in range(row * chunks * PANEL, (row + ROWS) * chunks * PANEL, ROWS * PANEL):
                    found = less_surplus(found, _as_words(_load_tile(factors, p, k)))
                store(row_totals(found), surplus, p, row)
        _contract(surplus, rows)


@any_layout("(f4[:, :], i2[:, :, ::1], f4[::1], i4[:, :, ::1], i2[:, ::1], f4[::1], b1, f4[:, :])")
@kernel
def multiply(
    x: Array, panels: Array, column_units: Array, column_surplus: Array, room: Array,
    bias: Array, adding: bool, y: Array,
) -> None:  # fmt: skip
    """`y = x @ matrix + bias`, or `y +=` that. The four arrays after `x` are `LargeMatrix.arrays()`."""
    products, chunks = panels.shape[1], panels.shape[2] // PANEL**2
    side = 4 if products > 1 else 1
    most = room.shape[1] // (chunks * PANEL) * side
    units, surplus = scratch(np.float32, most), scratch(np.int32, products, most // side + PANEL)
    all_sums = scratch(np.int32, products, most // side * PANEL)
    for m in range(0, len(x), most):
        tile = x[m : m + most]
        rows = (len(tile) + side - 1) // side
        # Packed tightly, since gaps would crowd them into a few of the cache's sets.
        factors = view(room, products, (rows + -rows % ROWS) * chunks * PANEL)
        sums = view(all_sums, products, rows * PANEL)
        _round_rows(tile, side, chunks, factors, units, surplus)
        for group in range(len(panels)):
            for p in range(products):
                _multiply_block(factors[p], panels[group, p], sums[p], rows)
            _contract(sums, rows * PANEL)
            for j in range(min(side, y.shape[1] // PANEL - group * side)):
                n = (group * side + j) * PANEL
                unit, offset = _load(column_units, n), _load(bias, n)
                for i in range(side):
                    slot = _slot(i, j)
                    of_columns = _load(column_surplus, group, slot, 0)
                    for at, row in enumerate(range(i, len(tile), side)):
                        found = _load(sums, slot, at * PANEL)
                        if WINOGRAD:
                            found = found + of_columns + surplus[slot, at]
                        base = offset + _load(y, m + row, n) if adding else offset
                        store(to_floats(found) * unit * units[row] + base, y, m + row, n)


@inline
def _measure_columns(x: Array, side: int, units: Array, peaks: Array) -> None:
    for row in range(len(x)):
        for n in range(0, x.shape[1], PANEL):
            square, peak = _load(x, row, n) * _load(x, row, n), _load(peaks, n)
            store(_load(units, n) + square, units, n)
            store(if_above(peak, square, peak, square), peaks, n)
    for n in range(len(units)):
        units[n] = _unit(units[n], peaks[n], side)


@any_layout("(f4[:, :], i2[:, :, ::1], f4[::1], i4[:, :, ::1], f4[::1])")
@kernel
def _round_columns(x: Array, panels: Array, units: Array, surplus: Array, peaks: Array) -> None:
    """A factor is (chunks, 8 words, 16 columns). `units` and `peaks` start as zeros."""
    products, chunks = panels.shape[1], panels.shape[2] // PANEL**2
    side = 4 if products > 1 else 1
    _measure_columns(x, side, units, peaks)
    for group in range(len(panels)):
        for j in range(side):
            n = (group * side + j) * PANEL
            height, scale = len(x) if n < x.shape[1] else 0, 1 / _load(units, n)
            for i in range(side):
                for at in range(0, chunks * PANEL, 2):
                    k = (at // PANEL * side + i) * PANEL + at % PANEL
                    first = _load(x, k, n) if k < height else _no_floats()
                    second = _load(x, k + 1, n) if k + 1 < height else _no_floats()
                    words = _interleave(low_bits(first * scale + ROUNDER), low_bits(second * scale + ROUNDER))
                    store(words, panels, group, _slot(i, j), at * PANEL)
        factors = panels[group]
        _expand(factors, _RIGHT)
        if WINOGRAD:
            for p in range(products):
                found, half = _no_sums(), PANEL**2 // 2
                for chunk in range(0, factors.shape[1], 2 * half):
                    for k in range(chunk, chunk + half, 2 * PANEL):
                        found -= _dot_words(_load_words(factors, p, k), _load_words(factors, p, k + half))
                store(found, surplus, group, p, 0)
            _contract(surplus[group], PANEL)


class LargeMatrix:
    """Weights of (inputs, outputs), rounded and laid out for `multiply`. The outputs fill whole panels."""

    def __init__(self, weight: Array, side: int) -> None:
        self.side = side
        chunks, groups = (-(-size // (side * PANEL)) for size in weight.shape)
        self.panels = empty(groups, {1: 1, 4: 49}[side], chunks * PANEL**2, dtype=np.int16)
        self.surplus = empty(*self.panels.shape[:2], PANEL, dtype=np.int32)
        self.units, peaks, self.no_bias = np.zeros((3, groups * side * PANEL), np.float32)
        _round_columns(weight, self.panels, self.units, self.surplus, peaks)

    def arrays(self) -> tuple[Array, ...]:
        """The last one is fresh room for the rounded rows."""
        _, products, size = self.panels.shape
        inputs = size // PANEL  # Of a block.
        rows = TILE_ROWS if self.side > 1 and inputs <= _MOST_INPUTS else TILE_ROWS // 3
        room = empty(products, inputs * rows // self.side, dtype=np.int16)
        return self.panels, self.units, self.surplus, room
