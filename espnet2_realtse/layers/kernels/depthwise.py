"""The causal depthwise convolution, each way. See `layers.convolution.CausalConv`.

Frames are counted from the start of the history, and `taps` is the weight as (time x bins, channels), with
the bias as one more row. A `plan` holds the channels, the outputs to sum at once, and the stride.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, aligned, array, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import inline, kernel, pasted, routine
from espnet2_realtse.layers.kernels.norms import measure_frame, normalised
from espnet2_realtse.layers.kernels.simd import (
    REGISTER,
    Constant,
    Vector,
    VectorType,
    address,
    constant,
    fill,
    in_order,
    load,
    prefetch,
    primitive,
    scratch,
    sizes,
    store,
)

type Layer = tuple[Constant, Constant, Array, int, float]
"""A `Depthwise`: its plan and width, the norm's gain and bias above the taps, and its memory and eps."""

SIZE = 5
_REACH, _PAST = SIZE // 2, SIZE - 1
_COUNTS = 11, 8  # Of outputs that are summed side by side, in registers. Each is another compilation.
_STRETCH = 33  # Bins whose gradients are finished while they are in the cache.


@inline
def _locate(history: Array, x: Array, frame: int) -> tuple[Array, int]:
    return (history, frame) if frame < _PAST else (x, frame - _PAST)


@inline
def _load_padded(x: Array, b: int, t: int, f: int, c: int) -> Vector:
    return load(x, b, t, f, c) if 0 <= f < x.shape[2] else fill(0)


def _sums_type(plan: Any, *others: types.Type) -> types.Type:
    channels, count, _ = plan.dtype.shape
    return types.UniTuple(VectorType(types.float32, math.gcd(channels, REGISTER)), count)


@primitive(_sums_type)
def _convolve_bins(context: Any, builder: ir.IRBuilder, signature: Any, *values: ir.Value) -> ir.Value:
    """`(plan, frames, taps, f, c, bins)`: one vector of channels, for the outputs from bin `f` on.

    `frames` holds addresses. With the plan's sizes constant, so are the distances between all loads.
    """
    (channels, count, stride), (f, c, bins), index = signature.args[0].dtype.shape, values[3:], cgutils.intp_t
    frames, taps = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in (1, 2))
    vector = context.get_value_type(signature.return_type.dtype)
    first, reads = builder.sub(builder.mul(f, index(stride)), index(_REACH)), (count - 1) * stride + SIZE
    taps, nothing = builder.gep(taps, [c]), cgutils.alloca_once_value(builder, vector(None))

    def place(base: ir.Value, row: int) -> ir.Value:
        return builder.bitcast(builder.gep(base, [index(row * channels)]), vector.as_pointer())

    sums = [builder.load(place(taps, SIZE * SIZE), align=4)] * count
    for i in range(SIZE):
        frame = builder.inttoptr(builder.load(builder.gep(frames, [index(i)])), taps.type)
        frame = builder.gep(frame, [builder.add(builder.mul(first, index(channels)), c)])
        weights = [builder.load(place(taps, i * SIZE + j), align=4) for j in range(SIZE)]
        for k in range(reads):
            source = place(frame, k)
            if not _REACH <= k < reads - _REACH:
                is_inside = builder.icmp_unsigned("<", builder.add(first, index(k)), bins)
                source = builder.select(is_inside, source, nothing)
            x = builder.load(source, align=4)
            for n in range(count):
                if 0 <= k - n * stride < SIZE:
                    product = builder.fmul(x, weights[k - n * stride], flags=["contract"])
                    sums[n] = in_order(builder, builder.fadd(sums[n], product, flags=["contract"]))
    return context.make_tuple(builder, signature.return_type, sums)


@routine
def _convolve_frame(
    plan: Constant, history: Array, x: Array, b: int, oldest: int, taps: Array, y: Array
) -> None:
    """`y` is one frame. Beyond the end of `x` comes the history again, which the backward pass makes zero."""
    frames, (channels, count, stride) = scratch(np.intp, SIZE), sizes(plan)
    for i in range(SIZE):
        source, t = _locate(history, x, oldest + i if oldest + i < _PAST + x.shape[1] else 0)
        frames[i] = address(source, b, t, 0, 0)
    lanes = REGISTER if channels % REGISTER == 0 else LANES
    for start in range(0, len(y), count):
        f = min(start, len(y) - count)  # The last outputs overlap those before.
        for c in range(0, channels, lanes):
            for k in range(0, count * lanes, 16):
                ahead = (f + count) * channels + c * count + k  # A share of the next outputs' cache lines.
                prefetch(y, 0, ahead)
                prefetch(x, b, oldest, 0, ahead * stride)
            for k, sums in enumerate(_convolve_bins(plan, frames, taps, f, c, x.shape[2])):
                store(sums, y, 0, (f + k) * channels + c)


@kernel
def _convolve(plan: Constant, history: Array, x: Array, taps: Array, first: int, y: Array) -> None:
    """Output frame t reads from frame `first + t * stride` on."""
    for b in range(len(y)):
        for t in range(y.shape[1]):
            _convolve_frame(plan, history, x, b, first + t * sizes(plan)[2], taps, y[b, t])


@pasted
def convolve_and_measure(
    layer: Layer, history: Array, x: Array, at: tuple[int, int, int], sums: Array, y: Array, statistics: Array
) -> None:
    """One frame of a `Depthwise`, short of its last step, `normalised`.

    `at` holds the example, the oldest frame to read, and how many frames the norm will have seen.
    """
    (plan, width, weights, memory, eps), (b, oldest, seen) = layer, at
    _convolve_frame(plan, history, x, b, oldest, weights[2:], y)
    measure_frame(width, y, seen, memory, eps, sums[b], statistics)


@pasted
def run_frame(
    layer: Layer, history: Array, x: Array, at: tuple[int, int, int], sums: Array, y: Array, statistics: Array
) -> None:
    convolve_and_measure(layer, history, x, at, sums, y, statistics)
    for f in range(len(y)):
        store(normalised(layer[1], y, f, statistics, layer[2]), y, f, 0)


@kernel
def _run_frames(layer: Layer, history: Array, x: Array, position: int, sums: Array, y: Array) -> None:
    stride, statistics = sizes(layer[0])[2], scratch(np.float32, 2, y.shape[2] + LANES)
    first, before = -position % stride, (position + stride - 1) // stride
    for b in range(len(y)):
        for t in range(y.shape[1]):
            run_frame(layer, history, x, (b, first + t * stride, before + t + 1), sums, y[b, t], statistics)


@kernel
def _correlate(history: Array, x: Array, d_y: Array, stride: int, first: int, d_taps: Array) -> None:
    """`d_y` has the shape of `x`, with zeros where the stride makes no output."""
    batch, frames, bins, channels = d_y.shape
    for b in range(batch):
        for t in range(first, frames, stride):
            for start in range(0, bins, _STRETCH):
                for i in range(SIZE):
                    source, s = _locate(history, x, t + i)
                    for c in range(0, channels, LANES):
                        d0 = d1 = d2 = d3 = d4 = fill(0)
                        x0, x1 = (
                            _load_padded(source, b, s, start - 2, c),
                            _load_padded(source, b, s, start - 1, c),
                        )
                        x2, x3 = load(source, b, s, start, c), _load_padded(source, b, s, start + 1, c)
                        for f in range(start, min(start + _STRETCH, bins)):
                            dy, x4 = load(d_y, b, t, f, c), _load_padded(source, b, s, f + 2, c)
                            d0, d1, d2, d3, d4 = (
                                d0 + dy * x0,
                                d1 + dy * x1,
                                d2 + dy * x2,
                                d3 + dy * x3,
                                d4 + dy * x4,
                            )
                            x0, x1, x2, x3 = x1, x2, x3, x4
                        for j, part in enumerate((d0, d1, d2, d3, d4)):
                            store(load(d_taps, i, j, c) + part, d_taps, i, j, c)


def _taps(weight: Array, bias: Array | None = None) -> Array:
    taps = aligned(SIZE * SIZE + 1, len(weight))
    taps[:-1], taps[-1] = weight.reshape(len(weight), -1).T, 0 if bias is None else bias
    return taps


def _plan(bins: int, channels: int, stride: int) -> Constant:
    outputs = -(-bins // stride)
    return constant(channels, min(outputs, min(_COUNTS, key=lambda count: -outputs % count)), stride)


def _check(x: Array, history: Array, bins: int, channels: int) -> None:
    if history.shape != (len(x), _PAST, bins, channels) or x.shape[2:] != (bins, channels):
        raise ValueError(f"input of {x.shape} does not fit a history of {history.shape}")


def _forward(
    training: bool, x: Array, history: Array, weight: Array, bias: Array | None, stride: int, first: int
) -> tuple[Array, ...]:
    batch, frames, bins, channels = x.shape
    _check(x, history, bins, len(weight))
    y = empty(batch, len(range(first, frames, stride)), -(-bins // stride), channels)
    _convolve(_plan(bins, channels, stride), history, x, _taps(weight, bias), first, y)
    return (y,)


def _backward(
    x: Array, history: Array, weight: Array, bias: Array | None, stride: int, first: int, d_y: Array
) -> tuple[Array, ...]:
    d_bias = [] if bias is None else [np.einsum("btfc->c", d_y)]
    if stride > 1:
        d_y, sparse = np.zeros_like(x), d_y
        d_y[:, first::stride, ::stride] = sparse
    d_taps = np.zeros((SIZE, SIZE, len(weight)), np.float32)
    _correlate(history, x, d_y, stride, first, d_taps)
    # The input's gradient is the output's, convolved with the flipped kernel.
    flipped, d_history, d_x = _taps(weight[..., ::-1, ::-1]), empty(*history.shape), empty(*x.shape)
    plan, silence = _plan(x.shape[2], x.shape[3], 1), np.zeros_like(history)
    for start, part in ((0, d_history), (_PAST, d_x)):
        _convolve(plan, silence, d_y, flipped, start, part)
    return d_x, d_history, d_taps.transpose(2, 0, 1)[:, None].copy(), *d_bias


convolve = differentiable(_forward, _backward)


class Bound:
    """A `Depthwise`."""

    def __init__(self, module: Any) -> None:
        conv, norm, (_, self.bins, self.channels) = module.conv.conv, module.norm, module.conv.history_shape
        self.stride, weights = conv.stride[0], aligned(2 + SIZE * SIZE + 1, self.channels)
        weights[:2] = array(norm.weight), array(norm.bias)
        weights[2:] = _taps(array(conv.weight), None if conv.bias is None else array(conv.bias))
        plan = _plan(self.bins, self.channels, self.stride)
        self.layer: Layer = plan, constant(self.channels), weights, norm.memory, norm.EPS

    def prepare(self, x: Array, state: Any) -> tuple[Array, Array, Array]:
        """Checks both. Returns the history and `x`, contiguous, and the next history."""
        history, x, frames = np.ascontiguousarray(state.history), np.ascontiguousarray(x), x.shape[1]
        _check(x, history, self.bins, self.channels)
        return history, x, x[:, -_PAST:] if frames >= _PAST else np.concatenate((history[:, frames:], x), 1)

    def __call__(self, x: Array, state: Any, position: int) -> tuple[Array, Any]:
        (history, x, newest), sums, stride = self.prepare(x, state), state.sums.copy(), self.stride
        frames = len(range(-position % stride, x.shape[1], stride))
        y = empty(len(x), frames, -(-self.bins // stride), self.channels)
        _run_frames(self.layer, history, x, position, sums, y)
        return y, type(state)(newest, sums)
