"""Linear layers and LSTMs whose three products are all in int16: forward, and for both gradients."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.activations import tanh
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import any_layout, kernel
from espnet2_realtse.layers.kernels.lstm import GATE_STEPS, joined_weights, load, rounded, run_direction
from espnet2_realtse.layers.kernels.matmul import multiply_into, transposed
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.simd import scratch, store, to_floats
from espnet2_realtse.layers.kernels.strassen import LargeMatrix, best_side, multiply

# An LSTM's weight gradient is summed over this many rows at a time, which stay in the cache.
_SPAN_ROWS = 768
_WORTH_ROUNDING = 64  # The gradient of a weight with a shorter side is faster in float32.


class _BothWays:
    def __init__(self, weight: Array) -> None:
        self.plain, self.transposed = Matrix(weight), Matrix(weight.mT)


def _weight_gradient(weight: Array, left: Array, right: Array) -> Array:
    """`left.mT @ right`, summed over all axes but the last and the weight's groups."""
    left, right = (part.reshape(*weight.shape[:-2], -1, part.shape[-1]) for part in (left, right))
    if min(weight.shape[-2:]) < _WORTH_ROUNDING:
        with torch.autocast("cpu", enabled=False):
            return (torch.from_numpy(left).mT @ torch.from_numpy(right)).numpy()
    gradient = np.zeros_like(weight)
    for group in np.ndindex(weight.shape[:-2]):
        multiply_into(left[group].T, right[group], gradient[group], adding=True)
    return gradient


def _apply(matrix: Matrix, x: Array, bias: Array | None = None) -> Array:
    return matrix.apply(x, bias).reshape(*x.shape[:-1], matrix.outputs)


def _linear_forward(_: bool, x: Array, weight: Array, bias: Array, matrix: _BothWays) -> tuple[Array]:
    return (_apply(matrix.plain, x, bias.ravel()),)


def _linear_backward(
    x: Array, weight: Array, bias: Array, matrix: _BothWays, d_y: Array
) -> tuple[Array, ...]:
    d_bias = torch.from_numpy(d_y.reshape(*bias.shape[:-1], -1, bias.shape[-1])).sum(-2).numpy()
    return _apply(matrix.transposed, d_y), _weight_gradient(weight, d_y, x), d_bias


def _product_forward(_: bool, x: Array, weight: Array, matrix: _BothWays) -> tuple[Array]:
    return (_apply(matrix.transposed, x),)


def _product_backward(x: Array, weight: Array, matrix: _BothWays, d_y: Array) -> tuple[Array, Array]:
    return _apply(matrix.plain, d_y), _weight_gradient(weight, x, d_y)


_linear = differentiable(_linear_forward, _linear_backward)
_product = differentiable(_product_forward, _product_backward)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`x @ weight.mT + bias`, for weights of (outputs, inputs) or (groups, outputs, inputs)."""
    return _linear(x.float().contiguous(), weight, bias, derived(weight, _BothWays))


def grouped_product(x: Tensor, weight: Tensor) -> Tensor:
    return _product(x.float().contiguous(), weight, derived(weight, _BothWays))


@any_layout("(i2[:, :], f4[:, :], f4[:, :], f4[:, :], f4[:, :], f4[:, :], f4[:, :], f4[:])")
@kernel
def _retreat(
    gates: Array, old_cell: Array, cell: Array, d_y: Array, d_hidden: Array,
    d_cell: Array, d_gates: Array, d_bias: Array,
) -> None:  # fmt: skip
    """One step back. Fills `d_gates`, adds them to `d_bias`, and turns `d_cell` into that of `old_cell`."""
    sequences, units = cell.shape
    values, squashed = scratch(np.float32, 4 * units), scratch(np.float32, units)
    for n in range(sequences):
        for h in range(0, 4 * units, PANEL):
            store(to_floats(load(gates, n, h)) * (1 / GATE_STEPS), values, h)
        for h in range(0, units, PANEL):
            store(tanh(load(cell, n, h)), squashed, h)
        for h in range(0, units, PANEL):
            admit, keep = load(values, h), load(values, units + h)
            new, show = load(values, 2 * units + h), load(values, 3 * units + h)
            shown, dh = load(squashed, h), load(d_y, n, h) + load(d_hidden, n, h)
            dc = load(d_cell, n, h) + dh * show * (1 - shown * shown)
            store(dc * keep, d_cell, n, h)
            slopes = (
                dc * new * admit * (1 - admit),
                dc * load(old_cell, n, h) * keep * (1 - keep),
                dc * admit * (1 - new * new),
                dh * shown * show * (1 - show),
            )
            for gate, slope in enumerate(slopes):
                store(slope, d_gates, n, gate * units + h)
                store(load(d_bias, gate * units + h) + slope, d_bias, gate * units + h)


def _retrace(
    matrix: LargeMatrix, x: Array, y: Array, gates: Array, cells: Array, hidden: Array, cell: Array,
    d_y: Array, d_hidden: Array, d_cell: Array, d_x: Array,
) -> list[Array]:  # fmt: skip
    """One direction's backward pass, on arrays in the order of its steps. Returns its weights' gradients.

    Adds to `d_x`, and turns the gradients of the last state into those of the first, `hidden` and `cell`.
    """
    (steps, sequences, inputs), units = x.shape, cell.shape[1]
    span, weights = min(max(_SPAN_ROWS // sequences, 1), steps), (*matrix.arrays(), matrix.no_bias)
    joined, d_joined = empty(2, span, sequences, inputs + units)
    d_gates, d_bias = empty(span, sequences, 4 * units), np.zeros(4 * units, np.float32)
    d_weight, d_next = np.zeros((inputs + units, 4 * units), np.float32), d_hidden
    for first in range(0, steps, span)[::-1]:
        count = min(span, steps - first)
        for at, t in reversed(list(enumerate(range(first, first + count)))):
            joined[at, :, :inputs], joined[at, :, inputs:] = x[t], y[t - 1] if t else hidden
            _retreat(
                gates[t], cells[t - 1] if t else cell, cells[t], d_y[t], d_next, d_cell, d_gates[at], d_bias
            )
            multiply(d_gates[at], *weights, False, d_joined[at])
            d_next = d_joined[at, :, inputs:]
        d_x[first : first + count] += d_joined[:count, :, :inputs]
        left, right = (part[:count].reshape(count * sequences, -1) for part in (joined, d_gates))
        multiply_into(left.T, right, d_weight, adding=True)
    d_hidden[:] = d_next
    return [transposed(d_weight[:inputs]), transposed(d_weight[inputs:]), d_bias, d_bias.copy()]


def _round_backward(module: nn.LSTM, side: int) -> list[LargeMatrix]:
    return [LargeMatrix(weight, side) for weight in joined_weights(module)]


class _Layer(torch.autograd.Function):
    """The layer whose directions have the weights `module.all_weights[part]`."""

    @staticmethod
    def forward(ctx: Any, module: nn.LSTM, part: slice, x: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        hidden, cell = (array(state).copy() for state in rest[:2])
        (directions, sequences, units), steps = cell.shape, len(x)
        y, cells = empty(steps, sequences, directions * units), empty(directions, steps, sequences, units)
        gates = empty(directions, steps, sequences, 4 * units, dtype=np.int16)
        for way, weights in enumerate(rounded(module, sequences)[part]):
            run_direction(weights, way, array(x), hidden[way], cell[way], y, (gates[way], cells[way]))
        outputs = tuple(map(torch.from_numpy, (y, hidden, cell)))
        side = best_side(sequences, 4 * units, x.shape[2] + units)
        ctx.matrices = derived(module, _round_backward, side)[part]
        ctx.save_for_backward(x, outputs[0], torch.from_numpy(gates), torch.from_numpy(cells), *rest[:2])
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, y, gates, cells, hidden, cell = (
            saved.detach().contiguous().numpy() for saved in ctx.saved_tensors
        )
        d_y, d_hidden, d_cell = array(gradients[0]), *(array(part).copy() for part in gradients[1:])
        d_x, d_weights, units = empty(*x.shape), [], cell.shape[2]
        d_x.fill(0)
        for way, matrix in enumerate(ctx.matrices):
            order = slice(None, None, -1 if way else 1)
            own = order, slice(None), slice(way * units, (way + 1) * units)
            d_weights += _retrace(
                matrix, x[order], y[own], gates[way, order], cells[way, order], hidden[way], cell[way],
                d_y[own], d_hidden[way], d_cell[way], d_x[order],
            )  # fmt: skip
        return None, None, *map(torch.from_numpy, (d_x, d_hidden, d_cell, *d_weights))


def lstm(
    module: nn.LSTM, x: Tensor, state: tuple[Tensor, Tensor] | None
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    x, weights, directions = x.float().contiguous(), module.all_weights, 1 + module.bidirectional
    rest = x.new_zeros(len(weights), x.shape[1], module.hidden_size)
    hiddens, cells = [], []
    for first in range(0, len(weights), directions):
        part = slice(first, first + directions)
        start = (both.float().expand_as(rest)[part] for both in state or (rest, rest))
        x, hidden, cell = _Layer.apply(module, part, x, *start, *(w for four in weights[part] for w in four))
        hiddens.append(hidden)
        cells.append(cell)
    return x, (torch.cat(hiddens), torch.cat(cells))
