"""An LSTM whose matrix products are in int16. Inference only."""

import numpy as np
import torch
from torch import Tensor, nn

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.simd import kernel, load, sigmoid, store, tanh

# The gates are made this many rows at a time, so that they are still in the cache when they are read.
_TILE_ROWS = 132


@kernel
def _advance(gates: Array, hidden: Array, cell: Array, y: Array, direction: int) -> None:
    """One step. Updates `hidden` and `cell`, (sequences, units), and one direction of `y`."""
    sequences, units = cell.shape
    for n in range(sequences):
        for h in range(0, units, LANES):
            new = sigmoid(load(gates, n, h)) * tanh(load(gates, n, 2 * units + h))
            store(sigmoid(load(gates, n, units + h)) * load(cell, n, h) + new, cell, n, h)
        # A loop of its own, so that the processor overlaps these long chains of operations.
        for h in range(0, units, LANES):
            output = sigmoid(load(gates, n, 3 * units + h)) * tanh(load(cell, n, h))
            store(output, hidden, n, h)
            store(output, y, n, direction * units + h)


def _run_direction(
    weights: list[nn.Parameter], x: Array, hidden: Array, cell: Array, y: Array, direction: int
) -> None:
    from_input, from_hidden = (derived(weight, Matrix) for weight in weights[:2])
    bias = array(weights[2]) + array(weights[3])
    steps, sequences = x.shape[:2]
    span, order = max(_TILE_ROWS // sequences, 1), -1 if direction else 1
    for first in range(0, sequences, _TILE_ROWS):
        rows = slice(first, first + _TILE_ROWS)
        h, c = hidden[rows], cell[rows]
        at_rest = not h.any()
        for start in range(0, steps, span)[::order]:
            tile = from_input.apply(x[start : start + span, rows], bias).reshape(-1, len(h), len(bias))
            for step in range(len(tile))[::order]:
                gates = tile[step]
                if not at_rest:
                    from_hidden.apply(h, onto=gates, out=gates)
                _advance(gates, h, c, y[start + step, rows], direction)
                at_rest = False


def run(
    module: nn.LSTM, x: Tensor, state: tuple[Tensor, Tensor] | None
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    directions, units, weights = 1 + module.bidirectional, module.hidden_size, module.all_weights
    shape = (2, len(weights), x.shape[1], units)
    hidden, cell = np.zeros(shape, np.float32) if state is None else np.stack([array(part) for part in state])
    y = array(x)
    for first in range(0, len(weights), directions):
        inputs, y = y, empty(*x.shape[:2], directions * units)
        for index in range(first, first + directions):
            _run_direction(weights[index], inputs, hidden[index], cell[index], y, index - first)
    return torch.from_numpy(y), (torch.from_numpy(hidden), torch.from_numpy(cell))
