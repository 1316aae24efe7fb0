"""Linear layers and LSTMs with int16 products and a backward pass. The weights' gradients are float32."""

import numpy as np
import torch
from torch import Tensor, nn

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, derived, differentiable, empty
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.simd import kernel, load, sigmoid, store, tanh


class _BothWays:
    def __init__(self, weight: Array) -> None:
        self.forward, self.backward = Matrix(weight), Matrix(np.ascontiguousarray(weight.T))


def _weight_gradient(d_y: Array, x: Array) -> Array:
    """The sum over all rows of their outer products."""
    left, right = (torch.from_numpy(part).flatten(0, -2) for part in (d_y, x))
    with torch.autocast("cpu", enabled=False):
        return (left.T @ right).numpy()


def _bias_gradient(d_y: Array) -> Array:
    return torch.from_numpy(d_y).flatten(0, -2).sum(0).numpy()


def _linear_forward(_: bool, x: Array, weight: Array, bias: Array, matrix: _BothWays) -> tuple[Array]:
    return (matrix.forward.apply(x, bias),)


def _linear_backward(
    x: Array, weight: Array, bias: Array, matrix: _BothWays, d_y: Array
) -> tuple[Array, ...]:
    return matrix.backward.apply(d_y), _weight_gradient(d_y, x), _bias_gradient(d_y)


_linear = differentiable(_linear_forward, _linear_backward)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = _linear(x.float().reshape(-1, x.shape[-1]), weight, bias, derived(weight, _BothWays))
    return y.view(*x.shape[:-1], len(weight))


@kernel
def _advance(gates: Array, old_cell: Array, cell: Array, hidden: Array) -> None:
    """One step of (sequences, units). `gates` are replaced by their activations, for `_retreat`."""
    sequences, units = cell.shape
    for n in range(sequences):
        for h in range(0, units, LANES):
            admit, keep = sigmoid(load(gates, n, h)), sigmoid(load(gates, n, units + h))
            new = tanh(load(gates, n, 2 * units + h))
            store(admit, gates, n, h)
            store(keep, gates, n, units + h)
            store(new, gates, n, 2 * units + h)
            store(keep * load(old_cell, n, h) + admit * new, cell, n, h)
        for h in range(0, units, LANES):
            show = sigmoid(load(gates, n, 3 * units + h))
            store(show, gates, n, 3 * units + h)
            store(show * tanh(load(cell, n, h)), hidden, n, h)


@kernel
def _retreat(
    gates: Array, old_cell: Array, cell: Array, d_y: Array, d_hidden: Array, d_cell: Array, d_gates: Array
) -> None:
    """One step back. Fills `d_gates`, and turns `d_cell` into the gradient of `old_cell`."""
    sequences, units = cell.shape
    for n in range(sequences):
        for h in range(0, units, LANES):
            admit, keep = load(gates, n, h), load(gates, n, units + h)
            new, show = load(gates, n, 2 * units + h), load(gates, n, 3 * units + h)
            squashed, dh = tanh(load(cell, n, h)), load(d_y, n, h) + load(d_hidden, n, h)
            dc = load(d_cell, n, h) + dh * show * (1 - squashed * squashed)
            store(dc * new * admit * (1 - admit), d_gates, n, h)
            store(dc * load(old_cell, n, h) * keep * (1 - keep), d_gates, n, units + h)
            store(dc * admit * (1 - new * new), d_gates, n, 2 * units + h)
            store(dh * squashed * show * (1 - show), d_gates, n, 3 * units + h)
            store(dc * keep, d_cell, n, h)


def _before_and_after(states: Array, order: int) -> tuple[Array, Array]:
    """Of steps + 1 states in the order of time, those that each step reads and those that it writes."""
    return (states[:-1], states[1:])[::order]  # type: ignore[return-value]


def _lstm_forward(
    _: bool, x: Array, input_weight: Array, hidden_weight: Array, bias: Array, hidden: Array, cell: Array,
    from_input: _BothWays, from_hidden: _BothWays, order: int,
) -> tuple[Array, ...]:  # fmt: skip
    gates = from_input.forward.apply(x, bias).reshape(*x.shape[:2], -1)
    hiddens, cells = empty(len(x) + 1, *cell.shape), empty(len(x) + 1, *cell.shape)
    hiddens[::order][0], cells[::order][0] = hidden, cell
    (old_hidden, y), (old_cell, new_cell) = _before_and_after(hiddens, order), _before_and_after(cells, order)
    for t in range(len(x))[::order]:
        from_hidden.forward.apply(old_hidden[t], onto=gates[t], out=gates[t])
        _advance(gates[t], old_cell[t], new_cell[t], y[t])
    return y, new_cell[::order][-1].copy(), gates, hiddens, cells


def _lstm_backward(
    x: Array, input_weight: Array, hidden_weight: Array, bias: Array, hidden: Array, cell: Array,
    from_input: _BothWays, from_hidden: _BothWays, order: int,
    gates: Array, hiddens: Array, cells: Array, d_y: Array, d_cell: Array,
) -> tuple[Array, ...]:  # fmt: skip
    old_cell, new_cell = _before_and_after(cells, order)
    d_gates, d_hidden, d_cell = empty(*gates.shape), np.zeros_like(d_cell), d_cell.copy()
    for t in range(len(x))[::-order]:
        _retreat(gates[t], old_cell[t], new_cell[t], d_y[t], d_hidden, d_cell, d_gates[t])
        from_hidden.backward.apply(d_gates[t], out=d_hidden)
    d_x = from_input.backward.apply(d_gates).reshape(x.shape)
    d_weights = (_weight_gradient(d_gates, part) for part in (x, _before_and_after(hiddens, order)[0]))
    return d_x, *d_weights, _bias_gradient(d_gates), d_hidden, d_cell


_direction = differentiable(_lstm_forward, _lstm_backward, outputs=2)


def lstm(
    module: nn.LSTM, x: Tensor, state: tuple[Tensor, Tensor] | None
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    x, orders = x.float().contiguous(), (1, -1)[: 1 + module.bidirectional]
    rest = x.new_zeros(len(module.all_weights), x.shape[1], module.hidden_size)
    directions = zip(module.all_weights, *(state or (rest, rest)), strict=True)
    hiddens, cells = [], []
    for _ in range(module.num_layers):
        outputs = []
        for order in orders:
            (*weights, bias, other_bias), hidden, cell = next(directions)
            matrices = (derived(weight, _BothWays) for weight in weights)
            y, cell = _direction(x, *weights, bias + other_bias, hidden, cell, *matrices, order)
            outputs.append(y)
            hiddens.append(y[-1 if order == 1 else 0])
            cells.append(cell)
        x = torch.cat(outputs, dim=2)
    return x, (torch.stack(hiddens), torch.stack(cells))
