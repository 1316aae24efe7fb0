"""Attention over a sliding window, whose keys and values are not copied at each step. Inference only.

The state's tensors are stretches of longer buffers. New frames go into the room behind them, where no holder
of an older state looks. Only the first step from a state gets that room, and a second one copies.

A pass reads its whole cache from main memory for each block. So a pass on arrays keeps it in float16, which
numba can hold only as int16.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from torch import Tensor

from espnet2_realtse.layers.kernels import LANES, PANEL
from espnet2_realtse.layers.kernels.activations import exp
from espnet2_realtse.layers.kernels.arrays import Array, aligned, array, empty, to_arrays, to_tensors
from espnet2_realtse.layers.kernels.compiler import inline, kernel, routine
from espnet2_realtse.layers.kernels.simd import (
    FEATURES,
    Vector,
    VectorType,
    fill,
    if_above,
    load,
    loader,
    prefetch,
    primitive,
    scratch,
    store,
    totals,
    zeros,
)

_QUERIES = 6  # They share one reading of the keys and values.
_KEYS = 16  # Values that are mixed between two visits to the sums.
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
_GOLDEN_RATIO = (1 + 5**0.5) / 2
SHORT = np.float16 if FEATURES & {"f16c", "fp-armv8"} else np.float32
_buffers = itertools.count()
_load, _zeros = loader(PANEL), zeros(types.float32, PANEL)


type Cache = tuple[Array, Array, int, int, Array]
"""The buffers of the keys and of the values, where in them the past starts and ends, and room for scores."""


class _Stretch(np.ndarray):
    room: tuple[Array, Array, Array, Array, int]
    """The buffers, the same as the kernel takes them, and where in them these frames end."""


@primitive(lambda x: VectorType(types.float32, x.count))
def _expand(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value) -> ir.Value:
    floats = context.get_value_type(signature.return_type)
    if x.type == floats:
        return x
    return builder.fpext(builder.bitcast(x, ir.VectorType(ir.HalfType(), floats.count)), floats)


@primitive(lambda x, buffer: VectorType(buffer.dtype, x.count))
def _shorten(context: Any, builder: ir.IRBuilder, signature: Any, x: ir.Value, buffer: ir.Value) -> ir.Value:
    kind = context.get_value_type(signature.return_type)
    if x.type == kind:
        return x
    return builder.bitcast(builder.fptrunc(x, ir.VectorType(ir.HalfType(), kind.count)), kind)


@routine
def _copy_padded(source: Array, target: Array) -> None:
    """Of one token, whose length may be no multiple of a vector's."""
    whole, rest = len(source) // PANEL * PANEL, scratch(np.float32, PANEL)
    for i in range(0, whole, PANEL):
        store(_shorten(_load(source, i), target), target, i)
    if whole < len(target):
        for i in range(PANEL):
            rest[i] = source[whole + i] if whole + i < len(source) else 0
        store(_shorten(_load(rest, 0), target), target, whole)


@inline
def _score(queries: Array, keys: Array, scores: Array) -> None:
    """Each key gets a vector, with a lane for each query."""
    for k in range(len(keys)):
        s0 = s1 = s2 = s3 = s4 = s5 = fill(0)
        for i in range(0, keys.shape[1], LANES):
            key = _expand(load(keys, k, i))
            prefetch(keys, k + 8, i)
            s0 += key * load(queries, 0, i)
            s1 += key * load(queries, 1, i)
            s2 += key * load(queries, 2, i)
            s3 += key * load(queries, 3, i)
            s4 += key * load(queries, 4, i)
            s5 += key * load(queries, 5, i)
        store(totals(s0, s1, s2, s3, s4, s5, fill(0), fill(0)), scores, k, 0)


@inline
def _if_visible(age: Vector, window: int, then: Vector, otherwise: float) -> Vector:
    return if_above(age, -1, if_above(window, age, then, otherwise), otherwise)


@inline
def _softmax(scores: Array, scale: float, own: int, window: int) -> None:
    """`own` is the key of the first query's frame."""
    ages, highest, mass = load(_LANE_NUMBERS, 0) + own, fill(-np.inf), fill(0)
    for k in range(len(scores)):
        score = _if_visible(ages - k, window, load(scores, k, 0), -np.inf)
        highest = if_above(score, highest, score, highest)
    for k in range(len(scores)):
        weight = _if_visible(ages - k, window, exp((load(scores, k, 0) - highest) * scale), 0.0)
        store(weight, scores, k, 0)
        mass += weight
    for k in range(len(scores)):
        store(load(scores, k, 0) / mass, scores, k, 0)


@inline
def _mix(weights: Array, values: Array, y: Array) -> None:
    for start in range(0, len(values), _KEYS):
        for i in range(0, values.shape[1], PANEL):
            y0 = y1 = y2 = y3 = y4 = y5 = _zeros()
            if start:
                y0, y1, y2 = _load(y, 0, i), _load(y, 1, i), _load(y, 2, i)
                y3, y4, y5 = _load(y, 3, i), _load(y, 4, i), _load(y, 5, i)
            for k in range(start, min(start + _KEYS, len(values))):
                value = _expand(_load(values, k, i))
                prefetch(values, start + _KEYS, i * _KEYS + (k - start) * PANEL)  # The next rows, in order.
                y0 += value * weights[k, 0]
                y1 += value * weights[k, 1]
                y2 += value * weights[k, 2]
                y3 += value * weights[k, 3]
                y4 += value * weights[k, 4]
                y5 += value * weights[k, 5]
            for q, part in enumerate((y0, y1, y2, y3, y4, y5)):
                store(part, y, q, i)


@kernel
def attend_in_cache(
    queries: Array, new_keys: Array, new_values: Array, cache: Cache, window: int, y: Array
) -> None:
    """`y` may be `new_values`."""
    keys, values, oldest, first, scores = cache
    batch, heads, frames, size = queries.shape
    padded = scratch(np.float32, _QUERIES, keys.shape[3])
    heard = scratch(np.float32, _QUERIES, values.shape[3])
    for b in range(batch):
        for head in range(heads):
            for t in range(frames):
                _copy_padded(new_keys[b, head, t], keys[b, head, first + t])
                _copy_padded(new_values[b, head, t], values[b, head, first + t])
            for t in range(0, frames, _QUERIES):
                count = min(_QUERIES, frames - t)
                start, end = max(first + t + 1 - window, oldest), first + t + count
                for q in range(_QUERIES):
                    _copy_padded(queries[b, head, t + min(q, count - 1)], padded[q])
                _score(padded, keys[b, head, start:end], scores)
                _softmax(scores[: end - start], size**-0.5, first + t - start, window)
                _mix(scores, values[b, head, start:end], heard)
                for q in range(count):
                    for i in range(y.shape[3]):
                        y[b, head, t + q, i] = heard[q, i]


def _new_buffer(past: Array, length: int, dtype: type[np.generic]) -> Array:
    batch, heads, count, size = past.shape
    buffer = aligned(batch, heads, length, size + -size % PANEL, dtype=dtype)
    buffer[:, :, :count, :size], buffer[:, :, :count, size:] = past, 0
    return buffer


def extend_cache(
    dtype: type[np.generic], past_keys: Array, past_values: Array, frames: int, window: int
) -> tuple[Cache, Array, Array]:
    """Find room for more frames. Also returns the keys and values to keep, once the kernel has filled it."""
    (_, _, count, size), room = past_keys.shape, getattr(past_keys, "__dict__", {}).pop("room", None)
    if room is None or room[4] + frames > room[0].shape[2]:
        # Rooms differ in length, or all passes would run out and copy during the same block.
        length = count + frames + window + int(window * (next(_buffers) * _GOLDEN_RATIO % 1))
        buffers = [_new_buffer(past, length, dtype) for past in (past_keys, past_values)]
        room = *buffers, *(x.view(np.int16) if x.itemsize == 2 else x for x in buffers), count
    keys, values, raw_keys, raw_values, first = room
    end = first + frames
    start = max(first - count, end - window + 1)
    kept_keys = keys[:, :, start:end, :size].view(_Stretch)
    kept_keys.room = keys, values, raw_keys, raw_values, end
    cache = raw_keys, raw_values, first - count, first, empty(min(count + frames, window + _QUERIES), LANES)
    return cache, kept_keys, values[:, :, start:end, : past_values.shape[3]]


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, past_keys: Tensor, past_values: Tensor, window: int
) -> tuple[Tensor, ...]:
    """Returns what the queries hear, and the keys and values to keep."""
    if (len(keys), keys.shape[3]) != (len(past_keys), past_keys.shape[3]):
        raise ValueError(f"keys of {keys.shape} do not fit past ones of {past_keys.shape}")
    old_keys, old_values = to_arrays((past_keys, past_values))
    cache, *kept = extend_cache(np.float32, old_keys, old_values, queries.shape[2], window)
    y = empty(*values.shape)
    attend_in_cache(*map(array, (queries, keys, values)), cache, window, y)
    return to_tensors((y, *kept))
