"""The SRU recurrence, each way. The shapes are those of `layers.sru.plain_recurrence`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, array, differentiable, empty
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.simd import Vector, inline, kernel, load, sigmoid, store

# A step waits for the one before, so this many sequences advance together and fill the wait.
_TOGETHER = 4

_NO_PAST = np.empty((0, 0, 0, 0, 0), np.float32)


@inline
def _gate(gates: Array, peepholes: Array, cell: Vector, which: int, at: tuple[int, ...]) -> Vector:
    """The forget gate (0) or the reset gate (1)."""
    g, n, t, d, h = at
    drive = load(gates, g, n, t, d, 1 + which, h) + load(peepholes, g, d, 2 + which, h)
    return sigmoid(drive + load(peepholes, g, d, which, h) * cell)


@kernel
def _advance(gates: Array, skip: Array, peepholes: Array, cell: Array, y: Array, past: Array) -> None:
    """Updates `cell`. Unless `past` is empty, it receives the cell before each step."""
    groups, sequences, steps, directions, units = skip.shape
    for g in range(groups):
        for first in range(0, sequences, _TOGETHER):
            for step in range(steps):
                for d in range(directions):
                    t = steps - 1 - step if d else step
                    for h in range(0, units, LANES):
                        for n in range(first, min(first + _TOGETHER, sequences)):
                            c = load(cell, g, n, d, h)
                            if past.size:
                                store(c, past, g, n, t, d, h)
                            forget = _gate(gates, peepholes, c, 0, (g, n, t, d, h))
                            reset = _gate(gates, peepholes, c, 1, (g, n, t, d, h))
                            u, x = load(gates, g, n, t, d, 0, h), load(skip, g, n, t, d, h)
                            c = u + forget * (c - u)
                            store(c, cell, g, n, d, h)
                            store(x + reset * (c - x), y, g, n, t, d, h)


@kernel
def _retreat(
    gates: Array, skip: Array, peepholes: Array, past: Array, d_y: Array,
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
                        forget = _gate(gates, peepholes, c, 0, (g, n, t, d, h))
                        reset = _gate(gates, peepholes, c, 1, (g, n, t, d, h))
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


def _forward(training: bool, gates: Array, skip: Array, peepholes: Array, cell: Array) -> tuple[Array, ...]:
    y, cell = empty(*skip.shape), cell.copy()
    past = empty(*skip.shape) if training else _NO_PAST
    _advance(gates, skip, peepholes, cell, y, past)
    return y, cell, past


def _backward(
    gates: Array, skip: Array, peepholes: Array, cell: Array, past: Array, d_y: Array, d_cell: Array
) -> tuple[Array, ...]:
    d_gates, d_skip, d_cell = empty(*gates.shape), empty(*skip.shape), d_cell.copy()
    d_peepholes = np.zeros((*cell.shape[:3], *peepholes.shape[2:]), np.float32)
    _retreat(gates, skip, peepholes, past, d_y, d_gates, d_skip, d_peepholes, d_cell)
    return d_gates, d_skip, d_peepholes.sum(1), d_cell


_recurrence = differentiable(_forward, _backward, outputs=2)


def recurrence(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Takes any number of units, since the plain form is a Python loop over the steps."""
    units = inputs[0].shape[-1]
    if units % LANES == 0:
        return _recurrence(*inputs)
    y, cell = _recurrence(*(F.pad(x, (0, -units % LANES)) for x in inputs))
    return y[..., :units], cell[..., :units]


def bind(stack: Any) -> Callable[..., tuple[Array, Array]]:
    """A `GroupedSru`, which reads its windows in place and runs all layers in two buffers."""
    window, shape = stack.window, stack.shape
    layers = [
        (
            Matrix(array(layer.weight).mT),
            None if layer.skip_weight is None else Matrix(array(layer.skip_weight).mT),
            array(layer.peepholes),
        )
        for layer in stack.layers
    ]

    def call(x: Array, cells: Array | None = None) -> tuple[Array, Array]:
        groups, sequences, steps, hop = x.shape
        cells = (
            np.zeros((len(layers), groups, sequences, *shape), np.float32) if cells is None else cells.copy()
        )
        y = empty(groups, sequences, steps - window + 1, *shape)
        gates, outputs = empty(*y.shape[:4], 3, shape[1]), y.reshape(*y.shape[:3], -1)
        rows = np.ascontiguousarray(x).reshape(groups, sequences, -1)
        if layers[0][1] is None:
            for index in range(window):
                outputs[..., index * hop : (index + 1) * hop] = x[:, :, index : index + y.shape[2]]
        for cell, (to_gates, to_skip, peepholes) in zip(cells, layers, strict=True):
            to_gates.apply(rows, hop=hop, out=gates)
            if to_skip:
                to_skip.apply(rows, hop=hop, out=y)
            # Each output needs the skip at its own place alone, so it can take that place.
            _advance(gates, y, peepholes, cell, y, _NO_PAST)
            rows, hop = outputs, 0
        return outputs, cells

    return call
