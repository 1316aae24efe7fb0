"""An LSTM with int16 products. A step is one product: of its input and its state, side by side."""

import numpy as np
import torch
from torch import Tensor, nn

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.activations import rough_sigmoid, rough_tanh, sigmoid
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty
from espnet2_realtse.layers.kernels.compiler import inline, kernel
from espnet2_realtse.layers.kernels.matmul import transposed
from espnet2_realtse.layers.kernels.simd import ROUNDER, loader, low_bits, store
from espnet2_realtse.layers.kernels.strassen import TILE_ROWS, LargeMatrix, best_side, multiply

type Direction = tuple[LargeMatrix, Array]
"""The weights, (inputs + units, 4 * units), and the bias."""

GATE_STEPS = 32767
"""Gates that are kept for the backward pass are int16, with this many steps from 0 to 1."""

_NO_RECORD = np.empty((0, 0, 0), np.int16), np.empty((0, 0, 0), np.float32)
load = loader(PANEL)


@inline
def _advance(gates: Array, cell: Array) -> None:
    """Of one sequence. `gates` are replaced by their activations."""
    units = len(cell)
    # Short loops, so that the processor overlaps their long chains of operations.
    for h in range(units, 2 * units, PANEL):
        store(sigmoid(load(gates, h)), gates, h)
    for h in range(2 * units, 3 * units, PANEL):
        store(rough_tanh(load(gates, h)), gates, h)
    for first in range(0, 4 * units, 3 * units):
        for h in range(first, first + units, PANEL):
            store(rough_sigmoid(load(gates, h)), gates, h)
    for h in range(0, units, PANEL):
        store(load(gates, units + h) * load(cell, h) + load(gates, h) * load(gates, 2 * units + h), cell, h)


@inline
def _copy(source: Array, target: Array) -> None:
    for k in range(0, len(source), PANEL):
        store(load(source, k), target, k)


@kernel
def _run(
    x: Array, panels: Array, column_units: Array, surplus: Array, room: Array, bias: Array, direction: int,
    hidden: Array, cell: Array, y: Array, all_gates: Array, cells: Array, joined: Array, gates: Array,
) -> None:  # fmt: skip
    (steps, sequences, inputs), units = x.shape, cell.shape[1]
    place = direction * (y.shape[2] - units)
    for first in range(0, sequences, TILE_ROWS):
        rows = min(TILE_ROWS, sequences - first)
        for row in range(rows):
            _copy(hidden[first + row], joined[row, inputs:])
        for step in range(steps):
            t = steps - 1 - step if direction else step
            for row in range(rows):
                _copy(x[t, first + row], joined[row])
            multiply(joined[:rows], panels, column_units, surplus, room, bias, False, gates)
            for row, n in enumerate(range(first, first + rows)):
                _advance(gates[row], cell[n])
                for h in range(0, units, PANEL):
                    output = load(gates, row, 3 * units + h) * rough_tanh(load(cell, n, h))
                    store(output, joined, row, inputs + h)
                    store(output, y, t, n, place + h)
                if len(cells):
                    _copy(cell[n], cells[t, n])
                    for h in range(0, 4 * units, PANEL):
                        store(low_bits(load(gates, row, h) * GATE_STEPS + ROUNDER), all_gates, t, n, h)
        for row in range(rows):
            _copy(joined[row, inputs:], hidden[first + row])


def run_direction(
    weights: Direction,
    direction: int,
    x: Array,
    hidden: Array,
    cell: Array,
    y: Array,
    record: tuple[Array, Array] = _NO_RECORD,
) -> None:
    """Fill `y`, or the direction's half of it, and advance `hidden` and `cell`, (sequences, units), in place.

    `record` receives each step's gates and cells.
    """
    (matrix, bias), rows = weights, min(TILE_ROWS, len(cell))
    joined, gates = empty(rows, x.shape[2] + cell.shape[1]), empty(rows, len(bias))
    _run(x, *matrix.arrays(), bias, direction, hidden, cell, y, *record, joined, gates)


def joined_weights(module: nn.LSTM) -> list[Array]:
    """For each layer and direction, (4 * units, inputs + units)."""
    return [np.hstack([array(part) for part in weights[:2]]) for weights in module.all_weights]


def _round_weights(module: nn.LSTM, side: int) -> list[Direction]:
    biases = (array(weights[2]) + array(weights[3]) for weights in module.all_weights)
    matrices = (LargeMatrix(transposed(weight), side) for weight in joined_weights(module))
    return list(zip(matrices, biases, strict=True))


def rounded(module: nn.LSTM, sequences: int) -> list[Direction]:
    side = best_side(sequences, module.input_size + module.hidden_size, 4 * module.hidden_size)
    return derived(module, _round_weights, side)


def starting_state(module: nn.LSTM, sequences: int, state: tuple[Tensor, Tensor] | None) -> Array:
    """A copy of `state`, or zeros: (2, layers * directions, sequences, units)."""
    shape = module.num_layers * (1 + module.bidirectional), sequences, module.hidden_size
    both = empty(2, *shape)
    both[0], both[1] = (0, 0) if state is None else map(array, state)
    return both


def run(
    module: nn.LSTM, x: Tensor, state: tuple[Tensor, Tensor] | None
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    directions, units, weights = 1 + module.bidirectional, module.hidden_size, rounded(module, x.shape[1])
    hidden, cell = starting_state(module, x.shape[1], state)
    y = array(x)
    for first in range(0, len(weights), directions):
        inputs, y = y, empty(*x.shape[:2], directions * units)
        for index in range(first, first + directions):
            run_direction(weights[index], index - first, inputs, hidden[index], cell[index], y)
    return torch.from_numpy(y), (torch.from_numpy(hidden), torch.from_numpy(cell))
