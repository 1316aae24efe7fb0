"""The innermost step of the int16 products: a tile of a few rows times a panel of 16 columns.

Each row and each column is scaled to the same Euclidean length and rounded. By the Cauchy-Schwarz inequality
no sum can then overflow 32 bits, and the error lies about 70 dB down. Sixteen inputs make a chunk of eight
32-bit words, where word i holds the inputs i and i + 8. Tiles and panels are int32 arrays that start with a
header: for each row or column, the float32 that one integer step stands for, and minus its surplus (a row's
as a float32, times that step).

Without VNNI, each multiplication needs an addition, and the additions get in the multipliers' way. The inner
product of Winograd (1968) needs half the multipliers: for the words a and b of a row and v and w of a column,
av + bw = (a + w)(b + v) - ab - vw. The surplus is the sum of all ab, or of all vw.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from espnet2_realtse.layers.kernels import LANES, PANEL
from espnet2_realtse.layers.kernels.arrays import Array
from espnet2_realtse.layers.kernels.compiler import inline, routine
from espnet2_realtse.layers.kernels.simd import (
    FEATURES,
    REGISTER,
    ROUNDER,
    Vector,
    VectorType,
    halves,
    in_order,
    join,
    load,
    loader,
    primitive,
    scratch,
    shuffle,
    splat,
    sqrt,
    store,
    sum_rows,
    to_floats,
    zeros,
)

binding.initialize_native_asmparser()

WINOGRAD = not FEATURES & {"avx512vnni", "avxvnni"}
ROWS = 12 if REGISTER == 16 and not WINOGRAD else 4
"""In a tile. With AVX2, four take half the registers. With AVX-512, VNNI needs more to fill its waits."""

WORDS = PANEL // 2
TINY = 1e-30
"""Added to a squared length, so that zeros can be scaled too."""

_LENGTH = 16000  # A row's number plus a column's must fit 16 bits.
_QUAD = 4  # Rows that are rounded together. LLVM splits a vector well only if its length is a power of two.
_HALF = WORDS // 2  # From a word a to its b.
_STEPS = [(i, i + _HALF) for i in range(_HALF)] if WINOGRAD else [(i,) for i in range(WORDS)]
_INT16, _INT32, _index = ir.IntType(16), ir.IntType(32), cgutils.intp_t


def pack_panels(weight: Array, panels: Array) -> None:
    """From (outputs, inputs), which is overwritten, to (outputs / PANEL, 2 + inputs / 2, PANEL)."""
    units = np.sqrt(np.einsum("oi,oi->o", weight, weight) + TINY) / _LENGTH
    np.rint(np.divide(weight, units[:, None], out=weight), out=weight)
    with np.errstate(invalid="ignore"):  # A weight that is NaN reaches the output through its unit.
        chunks = weight.astype(np.int32).reshape(len(weight), -1, 2, WORDS)
    surplus = np.einsum("okhi,okhi->o", chunks[..., :_HALF], chunks[..., _HALF:])
    words = chunks[:, :, 0] & 0xFFFF | chunks[:, :, 1] << 16
    panels[:, 0], panels[:, 1] = units.view(np.int32).reshape(-1, PANEL), -surplus.reshape(-1, PANEL)
    panels[:, 2:] = words.reshape(len(panels), PANEL, -1).swapaxes(1, 2)


def dot_words(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Multiply two vectors of int16, and add neighbours. LLVM knows this as `pmaddwd`."""
    wide = ir.VectorType(_INT32, a.type.count)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.add(*(shuffle(builder, products, range(first, wide.count, 2)) for first in (0, 1)))


# Rounding works on long vectors, which hold a few numbers of each of a quad's rows in turn.


@primitive(lambda x, starts, offset: VectorType(types.float32, _QUAD * WORDS))
def _gather(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    x, starts = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in (0, 1))
    base, pointer = builder.gep(x, [values[2]]), ir.VectorType(ir.FloatType(), WORDS).as_pointer()
    rows = (builder.gep(base, [builder.load(builder.gep(starts, [_index(row)]))]) for row in range(_QUAD))
    return join(builder, [builder.load(builder.bitcast(row, pointer), align=4) for row in rows])


@primitive(lambda x: VectorType(x.element, _QUAD))
def row_totals(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value) -> ir.Value:
    return sum_rows(builder, x, _QUAD)


@primitive(lambda *numbers: VectorType(types.float32, _QUAD * WORDS))
def _along_rows(context: Any, builder: ir.IRBuilder, signature: Any, *numbers: ir.Value) -> ir.Value:
    return join(builder, [splat(builder, number, WORDS) for number in numbers])


@primitive(lambda low, high: VectorType(types.int32, low.count))
def _pair_low_bits(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    words = context.get_value_type(signature.return_type)
    low, high = (builder.bitcast(x, words) for x in values)
    return builder.or_(builder.and_(low, words(0xFFFF)), builder.shl(high, words(16)))


@primitive(lambda sums, chunks: sums)
def less_surplus(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    sums, chunks = values
    a, b = (builder.bitcast(x, ir.VectorType(_INT16, _QUAD * WORDS)) for x in halves(builder, chunks, _QUAD))
    return builder.sub(sums, dot_words(builder, a, b)) if WINOGRAD else sums


_no_squares, no_surplus = zeros(types.float32, _QUAD * WORDS), zeros(types.int32, _QUAD * _HALF)
_load_quad = loader(_QUAD)


@inline
def _gather_chunks(x: Array, starts: Array, k: int) -> tuple[Vector, Vector]:
    return _gather(x, starts, k * PANEL), _gather(x, starts, k * PANEL + WORDS)


@inline
def tile_size(inputs: int) -> int:
    """In words. After the header come the chunks, and in each chunk the rows."""
    return ROWS * (WORDS + inputs // 2)


@routine
def round_tiles(x: Array, starts: Array, tiles: Array) -> None:
    """Fill `tiles` with the rows that begin at `starts` in the flat `x`."""
    chunks, rows = tiles.shape[1] // (ROWS * WORDS) - 1, len(tiles) * ROWS
    units, scales = scratch(np.float32, rows + _QUAD), scratch(np.float32, rows + _QUAD)
    # Three short loops, or each quad would wait for its square root.
    for row in range(0, rows, _QUAD):
        squares = _no_squares()
        for k in range(chunks):
            low, high = _gather_chunks(x, starts[row:], k)
            squares = squares + low * low + high * high
        store(row_totals(squares), units, row)
    store(row_totals(_no_squares()), units, rows)
    for row in range(0, rows, LANES):
        found = sqrt(load(units, row) + TINY) * (1 / _LENGTH)
        store(found, units, row)
        store(1 / found, scales, row)
    for i in range(len(tiles)):
        for row in range(0, ROWS, _QUAD):
            at, surplus = i * ROWS + row, no_surplus()
            scale = _along_rows(scales[at], scales[at + 1], scales[at + 2], scales[at + 3])
            for k in range(chunks):
                low, high = _gather_chunks(x, starts[at:], k)
                words = _pair_low_bits(low * scale + ROUNDER, high * scale + ROUNDER)
                store(words, tiles, i, ((k + 1) * ROWS + row) * WORDS)
                surplus = less_surplus(surplus, words)
            store(_load_quad(units, at), tiles, i, row)
            store(to_floats(row_totals(surplus)) * _load_quad(units, at), tiles, i, ROWS + row)


def _accumulate(
    builder: ir.IRBuilder, sums: list[ir.Value], inputs: list[ir.Value], columns: list[list[ir.Value]]
) -> list[ir.Value]:
    """One step for one row's registers. VNNI's instruction is spelled out, since LLVM would split it."""
    kind = sums[0].type
    if "avx2" in FEATURES and not WINOGRAD:
        code = ("" if "avx512vnni" in FEATURES else "{vex} ") + "vpdpwssd $3, $2, $0"
        operands = ([total, *inputs, *column] for total, column in zip(sums, columns, strict=True))
        return [builder.asm(ir.FunctionType(kind, [kind] * 3), code, "=v,0,v,v", x, True) for x in operands]
    shorts = ir.VectorType(_INT16, 2 * kind.count)
    factors = [[builder.bitcast(x, shorts) for x in inputs + column] for column in columns]
    # Stage by stage, so that no instruction follows the one that it waits for.
    if WINOGRAD:
        factors = [[in_order(builder, builder.add(*x)) for x in ((a, w), (b, v))] for a, b, v, w in factors]
    products = [in_order(builder, dot_words(builder, *pair)) for pair in factors]
    return [in_order(builder, builder.add(*pair)) for pair in zip(sums, products, strict=True)]


def _of_row(builder: ir.IRBuilder, rows: ir.Value, word: int, count: int = PANEL) -> ir.Value:
    return splat(builder, builder.load(builder.gep(rows, [_index(word)])), count)


def _of_columns(builder: ir.IRBuilder, columns: ir.Value, word: int, count: int = PANEL) -> ir.Value:
    pointer = ir.VectorType(_INT32, count).as_pointer()
    return builder.load(builder.bitcast(builder.gep(columns, [_index(word)]), pointer), align=4)


def emit_sums(
    builder: ir.IRBuilder, rows: ir.Value, stride: ir.Value, columns: ir.Value, chunks: ir.Value,
    initial: list[ir.Value],
) -> list[ir.Value]:  # fmt: skip
    """Add its products, and any surplus, to each row's `initial` sums. `stride` words lie between chunks."""
    parts = range(0, PANEL, REGISTER)
    sums = [
        [cgutils.alloca_once_value(builder, shuffle(builder, row, range(n, n + REGISTER))) for n in parts]
        for row in initial
    ]
    with cgutils.for_range(builder, chunks) as loop:
        rows = builder.gep(rows, [builder.mul(loop.index, stride)])
        columns = builder.gep(columns, [builder.mul(loop.index, _index(WORDS * PANEL))])
        for step in _STEPS:
            weights = [[_of_columns(builder, columns, i * PANEL + n, REGISTER) for i in step] for n in parts]
            for row, places in enumerate(sums):
                inputs = [_of_row(builder, rows, row * WORDS + i, REGISTER) for i in step]
                found = _accumulate(builder, [builder.load(place) for place in places], inputs, weights)
                for place, total in zip(places, found, strict=True):
                    builder.store(total, place)
    return [join(builder, [builder.load(place) for place in places]) for places in sums]


@primitive(lambda tile, panel, bias: types.UniTuple(VectorType(types.float32, PANEL), ROWS))
def multiply_tile(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    """`multiply_tile(tile, panel, bias)`: each row's products with the columns, plus the start of `bias`."""
    tile, panel, bias = (context.make_array(signature.args[i])(context, builder, values[i]) for i in range(3))
    initial = _of_columns(builder, panel.data, PANEL) if WINOGRAD else ir.VectorType(_INT32, PANEL)(None)
    stride, chunks = _index(ROWS * WORDS), builder.udiv(builder.extract_value(panel.shape, 0), _index(WORDS))
    rows, columns = builder.gep(tile.data, [stride]), builder.gep(panel.data, [_index(2 * PANEL)])
    floats, products = ir.VectorType(ir.FloatType(), PANEL), []

    def scale(x: ir.Value, unit: ir.Value, offset: ir.Value) -> ir.Value:
        product = builder.fmul(x, builder.bitcast(unit, floats), flags=["contract"])
        return builder.fadd(product, builder.bitcast(offset, floats), flags=["contract"])

    found = emit_sums(builder, rows, stride, columns, chunks, [initial] * ROWS)
    of_columns = _of_columns(builder, panel.data, 0), _of_columns(builder, bias.data, 0)
    for row, sums in enumerate(found):
        of_row = _of_row(builder, tile.data, row), _of_row(builder, tile.data, ROWS + row)
        products.append(scale(scale(builder.sitofp(sums, floats), *of_row), *of_columns))
    return context.make_tuple(builder, signature.return_type, products)
