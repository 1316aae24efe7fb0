"""The SRU recurrence, each way. The shapes are those of `layers.sru.plain_recurrence`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, array, differentiable, empty
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.simd import (
    REGISTER,
    Constant,
    Vector,
    constant,
    inline,
    kernel,
    load,
    load_row,
    sigmoid,
    sizes,
    store,
)
from espnet2_realtse.layers.kernels.windows import bind_windows

# A step waits for the one before, so this many sequences advance together and fill the wait.
_TOGETHER = 4

_NO_PAST = np.empty((0, 0), np.float32)


@inline
def _gate(plan: Constant, drive: Vector, peepholes: Array, cell: Vector, which: int, h: int) -> Vector:
    """The forget gate (0) or the reset gate (1), with the peepholes of one group and direction."""
    weight, bias = load_row(plan, peepholes, which, h), load_row(plan, peepholes, 2 + which, h)
    return sigmoid(drive + bias + weight * cell)


@kernel
def _advance(
    plan: Constant, gates: Array, skip: Array, peepholes: Array, cell: Array, y: Array, past: Array
) -> None:
    """Each step of each sequence is a row, and the skip is the end of its row. Updates `cell`.

    Unless `past` is empty, it receives the cell before each step.
    """
    (lanes, directions, units), (groups, sequences, _, _) = sizes(plan), cell.shape
    steps, offset = len(y) // (groups * sequences), skip.shape[1] - directions * units
    for g in range(groups):
        for first in range(0, sequences, _TOGETHER):
            for step in range(steps):
                for d in range(directions):
                    t = steps - 1 - step if d else step
                    for h in range(0, units, lanes):
                        own, at, column = peepholes[g, d], d * units + h, 3 * d * units + h
                        for n in range(first, min(first + _TOGETHER, sequences)):
                            row, c = (g * sequences + n) * steps + t, load_row(plan, cell, g, n, d, h)
                            if len(past):
                                store(c, past, row, at)
                            forget = _gate(plan, load_row(plan, gates, row, column + units), own, c, 0, h)
                            reset = _gate(plan, load_row(plan, gates, row, column + 2 * units), own, c, 1, h)
                            u, x = load_row(plan, gates, row, column), load_row(plan, skip, row, offset + at)
                            c = u + forget * (c - u)
                            store(c, cell, g, n, d, h)
                            store(x + reset * (c - x), y, row, at)


@kernel
def _retreat(
    vector: Constant, gates: Array, skip: Array, peepholes: Array, past: Array, d_y: Array,
    d_gates: Array, d_skip: Array, d_peepholes: Array, d_cell: Array,
) -> None:  # fmt: skip
    """`d_cell` goes from the last cell's gradient to the first one's. `d_peepholes` is for each sequence."""
    groups, sequences, steps, directions, units = skip.shape
    for g in range(groups):
        for n in range(sequences):
            for step in range(steps):
                for d in range(directions):
                    t = step if d else steps - 1 - step
                    for h in range(0, units, LANES):
                        c, dy = load(past, g, n, t, d, h), load(d_y, g, n, t, d, h)
                        forget = _gate(vector, load(gates, g, n, t, d, 1, h), peepholes[g, d], c, 0, h)
                        reset = _gate(vector, load(gates, g, n, t, d, 2, h), peepholes[g, d], c, 1, h)
                        u, x = load(gates, g, n, t, d, 0, h), load(skip, g, n, t, d, h)
                        dc = load(d_cell, g, n, d, h) + dy * reset
                        df = dc * ((c - u) * forget * (1 - forget))
                        dr = dy * (u + forget * (c - u) - x) * reset * (1 - reset)
                        store(dc * (1 - forget), d_gates, g, n, t, d, 0, h)
                        store(df, d_gates, g, n, t, d, 1, h)
                        store(dr, d_gates, g, n, t, d, 2, h)
                        store(dy * (1 - reset), d_skip, g, n, t, d, h)
                        store(load(d_peepholes, g, n, d, 0, h) + df * c, d_peepholes, g, n, d, 0, h)
                        store(load(d_peepholes, g, n, d, 1, h) + dr * c, d_peepholes, g, n, d, 1, h)
                        store(load(d_peepholes, g, n, d, 2, h) + df, d_peepholes, g, n, d, 2, h)
                        store(load(d_peepholes, g, n, d, 3, h) + dr, d_peepholes, g, n, d, 3, h)
                        dc = dc * forget + df * load(peepholes, g, d, 0, h) + dr * load(peepholes, g, d, 1, h)
                        store(dc, d_cell, g, n, d, h)


def _plan(directions: int, units: int) -> Constant:
    return constant(math.gcd(units, 2 * REGISTER), directions, units)


def _forward(training: bool, gates: Array, skip: Array, peepholes: Array, cell: Array) -> tuple[Array, ...]:
    rows = skip.reshape(-1, math.prod(skip.shape[3:]))
    y, past, cell = empty(*rows.shape), empty(*rows.shape) if training else _NO_PAST, cell.copy()
    _advance(_plan(*skip.shape[3:]), gates.reshape(-1, 3 * rows.shape[1]), rows, peepholes, cell, y, past)
    return y.reshape(skip.shape), cell, past


def _backward(
    gates: Array, skip: Array, peepholes: Array, cell: Array, past: Array, d_y: Array, d_cell: Array
) -> tuple[Array, ...]:
    d_gates, d_skip, d_cell = empty(*gates.shape), empty(*skip.shape), d_cell.copy()
    d_peepholes = np.zeros((*cell.shape[:3], *peepholes.shape[2:]), np.float32)
    past = past.reshape(skip.shape)
    _retreat(constant(LANES), gates, skip, peepholes, past, d_y, d_gates, d_skip, d_peepholes, d_cell)
    return d_gates, d_skip, d_peepholes.sum(1), d_cell


_recurrence = differentiable(_forward, _backward, outputs=2)


def recurrence(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Takes any number of units, since the plain form is a Python loop over the steps."""
    units = inputs[0].shape[-1]
    if units % LANES == 0:
        return _recurrence(*inputs)
    y, cell = _recurrence(*(F.pad(x, (0, -units % LANES)) for x in inputs))
    return y[..., :units], cell[..., :units]


def _weights(layer: Any) -> Array:
    """(G, outputs, inputs), for the gates and then any skip."""
    parts = [array(part) for part in (layer.weight, layer.skip_weight) if part is not None]
    return np.concatenate(parts, 2).mT


def _unfold(x: Array, window: int) -> Array:
    return np.concatenate([x[:, :, start : start + x.shape[2] - window + 1] for start in range(window)], 3)


def bind(stack: Any) -> Callable[..., tuple[Array, Array]]:
    """A `GroupedSru`, which reads its windows in place and runs all layers in two buffers."""
    window, shape, plan, width = stack.window, stack.shape, _plan(*stack.shape), math.prod(stack.shape)
    first, *later = map(_weights, stack.layers)
    from_windows = bind_windows(first.reshape(*first.shape[:2], window, -1))
    matrices, peepholes = list(map(Matrix, later)), [array(layer.peepholes) for layer in stack.layers]
    projects_skip = stack.layers[0].skip_weight is not None

    def call(x: Array, cells: Array | None = None) -> tuple[Array, Array]:
        x, size = np.ascontiguousarray(x), (len(peepholes), *x.shape[:2], *shape)
        cells = np.zeros(size, np.float32) if cells is None else cells.reshape(size).copy()
        gates = from_windows(x)
        skip = gates if projects_skip else (x if window == 1 else _unfold(x, window)).reshape(-1, width)
        y = empty(len(gates), width)
        _advance(plan, gates, skip, peepholes[0], cells[0], y, _NO_PAST)
        if projects_skip:
            gates = gates.ravel()[: 3 * y.size].reshape(-1, 3 * width)
        for index, matrix in enumerate(matrices, 1):
            matrix.multiply(y, gates)
            # Each output needs the skip at its own place alone, so it can take that place.
            _advance(plan, gates, y, peepholes[index], cells[index], y, _NO_PAST)
        return y.reshape(*x.shape[:2], -1, width), cells

    return call
