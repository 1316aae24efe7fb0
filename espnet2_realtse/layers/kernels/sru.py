"""The SRU recurrence, each way. The shapes are those of `layers.sru.plain_recurrence`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.activations import rough_sigmoid, sigmoid
from espnet2_realtse.layers.kernels.arrays import Array, array, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import inline, kernel
from espnet2_realtse.layers.kernels.matrix import Matrix, multiply_rows
from espnet2_realtse.layers.kernels.simd import (
    REGISTER,
    Constant,
    Vector,
    constant,
    load,
    load_row,
    sizes,
    store,
    view,
)
from espnet2_realtse.layers.kernels.windows import bind_windows

# A step waits for the one before, so this many sequences advance together and fill the wait.
_TOGETHER = 8


@inline
def _gate(plan: Constant, drive: Vector, peepholes: Array, cell: Vector, which: int, h: int) -> Vector:
    """The forget gate (0) or the reset gate (1), with the peepholes of one group and direction."""
    weight, bias = load_row(plan, peepholes, which, h), load_row(plan, peepholes, 2 + which, h)
    return sigmoid(drive + bias + weight * cell)


@inline
def _rough_gate(plan: Constant, drive: Vector, peepholes: Array, cell: Vector, which: int, h: int) -> Vector:
    """For a `drive` from an int16 product, which holds the bias. Two directions mean few steps."""
    drive, directions = drive + load_row(plan, peepholes, which, h) * cell, sizes(plan)[1]
    return sigmoid(drive) if which == 0 and directions == 1 else rough_sigmoid(drive)


def _recurrence_with(gate: Callable[..., Vector]) -> Callable[..., None]:
    @inline
    def recur(
        plan: Constant, steps_first: bool, gates: Array, skip: Array, peepholes: Array, cell: Array,
        y: Array, past: Array,
    ) -> None:  # fmt: skip
        """One layer of one group. Each step of each sequence is a row. Updates `cell`, and `y` may be `skip`.

        Unless `past` is empty, it receives the cell before each step.
        """
        (lanes, directions, units), sequences, steps = sizes(plan), len(cell), len(y) // len(cell)
        per_sequence, per_step = (1, sequences) if steps_first else (steps, 1)
        for first in range(0, sequences, _TOGETHER):
            for step in range(steps):
                for d in range(directions):
                    t = steps - 1 - step if d else step
                    for h in range(0, units, lanes):
                        own, at, column = peepholes[d], d * units + h, 3 * d * units + h
                        for n in range(first, min(first + _TOGETHER, sequences)):
                            row, c = n * per_sequence + t * per_step, load_row(plan, cell, n, d, h)
                            if len(past):
                                store(c, past, row, at)
                            forget = gate(plan, load_row(plan, gates, row, column + units), own, c, 0, h)
                            reset = gate(plan, load_row(plan, gates, row, column + 2 * units), own, c, 1, h)
                            u, x = load_row(plan, gates, row, column), load_row(plan, skip, row, at)
                            c = u + forget * (c - u)
                            store(c, cell, n, d, h)
                            store(x + reset * (c - x), y, row, at)

    return recur


_recur, _recur_roughly = _recurrence_with(_gate), _recurrence_with(_rough_gate)


@kernel
def _advance(
    plan: Constant, gates: Array, skip: Array, peepholes: Array, cell: Array, y: Array, past: Array
) -> None:
    for g in range(len(y)):
        _recur(plan, False, gates[g], skip[g], peepholes[g], cell[g], y[g], past[g])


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
    return constant(math.gcd(units, 4 * REGISTER), directions, units)


def _forward(training: bool, gates: Array, skip: Array, peepholes: Array, cell: Array) -> tuple[Array, ...]:
    groups, rows, width = len(skip), math.prod(skip.shape[1:3]), math.prod(skip.shape[3:])
    y, past, cell = empty(groups, rows, width), empty(groups, rows * training, width), cell.copy()
    gates = gates.reshape(groups, rows, 3 * width)
    _advance(_plan(*skip.shape[3:]), gates, skip.reshape(y.shape), peepholes, cell, y, past)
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


@kernel
def _run_stack(
    plan: Constant, steps_first: bool, x: Array, panels: Array, biases: Array, peepholes: Array,
    cells: Array, gates: Array, y: Array,
) -> None:  # fmt: skip
    """`y` is (rows, G, D * H). So is `x`, unless the first layer has no `panels`.

    Then `x` is (G, rows, 4 * D * H), and holds that layer's gates and skip.
    """
    (_, groups, width), given, nothing = y.shape, len(peepholes) - len(panels), gates[:0]
    for g in range(groups):
        for layer in range(len(peepholes)):
            if layer < given:
                drives, skip = x[g], x[g, :, 3 * width :]
            else:
                drives, skip, rows = gates, (y if layer else x)[:, g], view(y if layer else x, y.size)
                weights, bias = panels[layer - given][g : g + 1], biases[layer, g]
                multiply_rows(rows[g * width :], groups * width, len(rows), weights, bias, nothing, gates)
            own, cell = peepholes[layer, g], cells[layer, g]
            _recur_roughly(plan, steps_first, drives, skip, own, cell, y[:, g], nothing)


def _bind_first(layer: Any, bias: Array, window: int) -> Callable[[Array], Array]:
    """For a first layer of another shape than the others, the gates and the skip of each window."""
    (groups, inputs, _), skip = layer.weight.shape, layer.skip_weight
    skip = np.stack([np.eye(inputs)] * groups) if skip is None else array(skip)
    both = np.concatenate([array(layer.weight), skip], 2).mT
    bias = np.pad(bias, [(0, 0), (0, skip.shape[2])]).ravel()
    return bind_windows(both.reshape(*both.shape[:2], window, -1), bias)


def bind(stack: Any) -> Callable[..., tuple[Array, Array]]:
    """A `GroupedSru`. The groups lie side by side in the result's memory, as its callers need them."""
    window, layers = stack.window, list(stack.layers)
    plan, width = _plan(*stack.shape), math.prod(stack.shape)
    peepholes = np.stack([array(layer.peepholes) for layer in layers])
    # Of the candidate, which has none, and of the two gates.
    biases = np.insert(peepholes[:, :, :, 2:], 0, 0, axis=3).reshape(len(layers), stack.groups, -1)
    is_special = window > 1 or layers[0].skip_weight is not None
    first = _bind_first(layers.pop(0), biases[0], window) if is_special else None
    weights = np.reshape([array(layer.weight) for layer in layers], (-1, stack.groups, width, 3 * width))
    panels = Matrix(weights.mT).panels
    panels = panels.reshape(*weights.shape[:2], *panels.shape[1:])

    def call(x: Array, cells: Array | None = None) -> tuple[Array, Array]:
        groups, sequences, steps, _ = x.shape
        size, steps = (len(peepholes), groups, sequences, *stack.shape), steps - window + 1
        cells = np.zeros(size, np.float32) if cells is None else cells.reshape(size).copy()
        # The rows keep the order that they have in memory.
        rows, steps_first = sequences * steps, not first and x.strides[1] < x.strides[2]
        if first:
            x = first(x).reshape(groups, rows, 4 * width)
        else:
            x = np.ascontiguousarray(x.transpose((2, 1, 0, 3) if steps_first else (1, 2, 0, 3)))
            x = x.reshape(rows, groups, width)
        y = empty(rows, groups, width)
        _run_stack(plan, steps_first, x, panels, biases, peepholes, cells, empty(rows, 3 * width), y)
        if steps_first:
            return y.reshape(steps, sequences, groups, width).swapaxes(0, 2), cells
        return y.reshape(sequences, steps, groups, width).transpose(2, 0, 1, 3), cells

    return call
