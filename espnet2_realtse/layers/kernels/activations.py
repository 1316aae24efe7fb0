"""The exponential, the sigmoid and tanh of vectors."""

from typing import Any

from llvmlite import ir

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.compiler import inline, kernel
from espnet2_realtse.layers.kernels.simd import ROUNDER, Vector, if_above, load, primitive, store


@primitive(lambda x: x)
def _low_bits_as_exponent(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value) -> ir.Value:
    integers = ir.VectorType(ir.IntType(32), x.type.count)
    return builder.bitcast(builder.shl(builder.bitcast(x, integers), integers(23)), x.type)


@inline
def exp(x: Vector) -> Vector:
    """To 3e-7. It stops at 2 ** -60 and 2 ** 60, short of denormal numbers, which are slow. NaN stays NaN."""
    x = x * 1.442695041
    x = if_above(x, 60, 60, x)
    x = if_above(-60, x, -60, x)
    whole = x + (ROUNDER + 127)
    f = x - (whole - (ROUNDER + 127))
    power = 1 + f * (0.69314697 + f * (0.2402212 + f * (0.05550713 + f * (0.00967554 + f * 0.00132765))))
    return power * _low_bits_as_exponent(whole)


@inline
def _centred_sigmoid(x: Vector) -> Vector:
    """To 3e-7, as a minimax ratio of polynomials. The steps of `exp` would wait longer for one another."""
    x = if_above(x, 16.5, 16.5, x)
    x = if_above(-16.5, x, -16.5, x)
    z = x * x
    above = 0.249999794 + z * (0.0080567284 + z * (4.55385767e-05 + z * 4.31690221e-08))
    below = 1 + z * (0.115559505 + z * (0.00147897665 + z * (3.6501718e-06 + z * 9.14808042e-10)))
    return x * above / below


@inline
def sigmoid(x: Vector) -> Vector:
    return _centred_sigmoid(x) + 0.5


@inline
def tanh(x: Vector) -> Vector:
    return 2 * _centred_sigmoid(x + x)


@inline
def _rough_tanh(x: Vector, width: float) -> Vector:
    """`tanh(x / width) / width`. A constant `width` goes into the coefficients, and costs nothing."""
    x = if_above(x, 5.2 * width, 5.2 * width, x)
    x = if_above(-5.2 * width, x, -5.2 * width, x)
    z, w = x * x, width * width
    above = (z + 156.366218 * w) * z + 1536.35655 * w * w
    below = (z * (19.394216 * w) + 667.924293 * w * w) * z + 1536.45662 * w * w * w
    return x * above / below


@inline
def rough_tanh(x: Vector) -> Vector:
    """To 7e-5 of its value, which is less than an int16 product errs, in 9 operations for 15."""
    return _rough_tanh(x, 1.0)


@inline
def rough_sigmoid(x: Vector) -> Vector:
    """To 4e-5. Not for a forget gate, whose distance from 1 sets the length of the memory."""
    return _rough_tanh(x, 2.0) + 0.5


@kernel
def _squash(x: Array, y: Array) -> None:
    for k in range(0, len(x), LANES):
        store(rough_tanh(load(x, k)), y, k)


def squash(x: Array) -> Array:
    """A tanh between int16 products. torch's takes several times as long on AMD's processors."""
    y = empty(*x.shape)
    _squash(x.ravel(), y.ravel())
    return y
