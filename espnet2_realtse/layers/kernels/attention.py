"""Attention over a sliding window, whose keys and values are not copied at each step. Inference only.

The state's tensors are stretches of longer buffers. New frames go into the room behind them, where no holder
of an older state looks. Only the first step from a state gets that room, and a second one copies.
"""

import itertools
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, empty, to_arrays, to_tensors
from espnet2_realtse.layers.kernels.simd import exp, fill, inline, kernel, load, prefetch, store, total

_QUERIES = 6  # They share one reading of the keys and values, which come from far away in memory.
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_buffers = itertools.count()


class _Stretch(np.ndarray):
    room: tuple[Array, int]
    """The buffer, and where in it these frames end."""


def _extend(past: Array, new: Array, window: int) -> tuple[Array, int, Array]:
    """Returns a buffer whose frames up to an end are `past` and `new`, that end, and the new state."""
    batch, heads, frames, size = new.shape
    count = past.shape[2]
    buffer, end = getattr(past, "__dict__", {}).pop("room", (None, 0))
    if buffer is None or end + frames > buffer.shape[2]:
        # Rooms differ in length, or all passes would run out and copy during the same block.
        room = window + int(window * (next(_buffers) * _GOLDEN_RATIO % 1))
        buffer, end = empty(batch, heads, count + frames + room, size + -size % LANES), count
        buffer[:, :, :end, :size], buffer[:, :, :end, size:] = past, 0
    fresh = buffer[:, :, end : end + frames]
    fresh[..., :size], fresh[..., size:] = new, 0
    end += frames
    state = buffer[:, :, end - min(count + frames, window - 1) : end, :size].view(_Stretch)
    state.room = buffer, end
    return buffer, end, state


@inline
def _score(queries: Array, keys: Array, scores: Array) -> None:
    for k in range(len(keys)):
        s0 = s1 = s2 = s3 = s4 = s5 = fill(0)
        for i in range(0, keys.shape[1], LANES):
            key = load(keys, k, i)
            prefetch(keys, k + 4, i)
            s0 += key * load(queries, 0, i)
            s1 += key * load(queries, 1, i)
            s2 += key * load(queries, 2, i)
            s3 += key * load(queries, 3, i)
            s4 += key * load(queries, 4, i)
            s5 += key * load(queries, 5, i)
        for q, score in enumerate((s0, s1, s2, s3, s4, s5)):
            scores[q, k] = total(score)


@inline
def _softmax(scores: Array, first: int, end: int) -> None:
    """Over the scores from `first` to `end`. The others become zero."""
    highest = scores[first]
    for k in range(first, end):
        highest = max(highest, scores[k])
    for k in range(first, end, LANES):
        store(exp(load(scores, k) - highest), scores, k)
    mass = np.float32(0)
    for k in range(first, end):
        mass += scores[k]
    for k in range(len(scores)):
        scores[k] = scores[k] / mass if first <= k < end else np.float32(0)


@inline
def _mix(weights: Array, values: Array, y: Array) -> None:
    # A few rows at a time, each read from start to end, as the processor's prefetcher expects.
    for start in range(0, len(values), 8):
        for i in range(0, values.shape[1], LANES):
            y0, y1, y2 = load(y, 0, i), load(y, 1, i), load(y, 2, i)
            y3, y4, y5 = load(y, 3, i), load(y, 4, i), load(y, 5, i)
            for k in range(start, min(start + 8, len(values))):
                value = load(values, k, i)
                prefetch(values, k + 8, i)
                y0 += value * weights[0, k]
                y1 += value * weights[1, k]
                y2 += value * weights[2, k]
                y3 += value * weights[3, k]
                y4 += value * weights[4, k]
                y5 += value * weights[5, k]
            for q, part in enumerate((y0, y1, y2, y3, y4, y5)):
                store(part, y, q, i)


@kernel
def _attend(
    queries: Array, keys: Array, values: Array, first_key: int, first_value: int, past: int, frames: int,
    window: int, y: Array, scores: Array,
) -> None:  # fmt: skip
    """From `first_key` and `first_value` on, the buffers hold `past` frames and then the queries' own."""
    for b in range(len(y)):
        for head in range(y.shape[1]):
            for t in range(0, frames, _QUERIES):
                count = min(_QUERIES, frames - t)
                start, end = max(past + t + 1 - window, 0), past + t + count
                _score(queries[b, head, t:], keys[b, head, first_key + start : first_key + end], scores)
                for q in range(count):
                    own = past + t + q - start
                    _softmax(scores[q], max(own + 1 - window, 0), own + 1)
                _mix(scores, values[b, head, first_value + start : first_value + end], y[b, head, t:])


def attend(*arguments: Any) -> Any:
    """`_attend_and_keep`, for tensors too."""
    if isinstance(arguments[0], np.ndarray):
        return _attend_and_keep(*arguments)
    return to_tensors(_attend_and_keep(*to_arrays(arguments)))


def _attend_and_keep(
    queries: Array, keys: Array, values: Array, past_keys: Array, past_values: Array, window: int
) -> tuple[Array, Array, Array]:
    """Returns what the queries hear, and the keys and values to keep."""
    batch, heads, frames, size = queries.shape
    count = past_keys.shape[2]
    key_buffer, key_end, kept_keys = _extend(past_keys, keys, window)
    value_buffer, value_end, kept_values = _extend(past_values, values, window)
    rows = frames + -frames % _QUERIES
    scaled = np.zeros((batch, heads, rows, key_buffer.shape[3]), np.float32)
    scaled[:, :, :frames, :size] = queries * size**-0.5
    y = empty(batch, heads, rows, value_buffer.shape[3])
    y.fill(0)
    scores = np.zeros((_QUERIES, window + _QUERIES + LANES), np.float32)
    starts = key_end - frames - count, value_end - frames - count
    _attend(scaled, key_buffer, value_buffer, *starts, count, frames, window, y, scores)
    return y[:, :, :frames, : values.shape[3]], kept_keys, kept_values
