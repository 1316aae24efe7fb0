"""Simple recurrent units (Lei et al., 2018), in independent groups.

Shapes use G groups, N sequences, L steps, D directions and H units. The second direction runs backwards.
"""

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.products import grouped_product


def plain_recurrence(gates: Tensor, skip: Tensor, peepholes: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The definition of the recurrence, to which every kernel is held.

    Args:
        gates: (G, N, L, D, 3, H), the input's share of the candidate, the forget gate and the reset gate.
        skip: (G, N, L, D, H), what the output takes where the reset gate is closed.
        peepholes: (G, D, 4, H), the cell's weights in the forget and the reset gate, then their biases.
        cell: (G, N, D, H), before the first step.

    Returns:
        The outputs, shaped like `skip`, and the last cell.
    """

    def in_running_order(x: Tensor) -> Tensor:
        return torch.cat([x[:, :, :, :1], x[:, :, :, 1:].flip(2)], dim=3)

    forget_weight, reset_weight, forget_bias, reset_bias = peepholes[:, None].unbind(3)
    outputs = []
    for step, bypass in zip(in_running_order(gates).unbind(2), in_running_order(skip).unbind(2), strict=True):
        candidate, forget, reset = step.to(cell.dtype).unbind(3)
        forget = torch.sigmoid(forget + forget_weight * cell + forget_bias)
        reset = torch.sigmoid(reset + reset_weight * cell + reset_bias)
        cell = forget * cell + (1 - forget) * candidate
        outputs.append(reset * cell + (1 - reset) * bypass)
    return in_running_order(torch.stack(outputs, dim=2)), cell


def recurrence(gates: Tensor, skip: Tensor, peepholes: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """`plain_recurrence`, by the fastest means that the device has."""
    if torch.jit.is_tracing():
        from espnet2_realtse.layers.sru_onnx import scan_recurrence

        return scan_recurrence(gates, skip, peepholes, cell)
    if gates.is_cuda:
        from espnet2_realtse.layers.sru_cuda import fused_recurrence

        return fused_recurrence(gates, skip, peepholes, cell)
    if kernels.fit(gates):
        return kernels.sru.recurrence(gates, skip, peepholes, cell)
    return plain_recurrence(gates, skip, peepholes, cell)


def _uniform(*shape: int, variance: float) -> Tensor:
    return torch.empty(shape).uniform_(-1, 1) * (3 * variance) ** 0.5


class SruLayer(nn.Module):
    def __init__(self, groups: int, inputs: int, directions: int, units: int) -> None:
        super().__init__()
        self.shape = (directions, units)
        weight = _uniform(groups, inputs, directions, 3, units, variance=1 / inputs)
        weight[..., 1:, :] *= 0.5**0.5
        self.weight = nn.Parameter(weight.flatten(2))
        peepholes = _uniform(groups, directions, 4, units, variance=0.5)
        peepholes[:, :, 2:] = 0
        self.peepholes = nn.Parameter(peepholes)
        self.skip_weight = None
        if inputs != directions * units:
            self.skip_weight = nn.Parameter(_uniform(groups, inputs, directions * units, variance=1 / inputs))

    def forward(self, x: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        directions, units = self.shape
        rows = x.flatten(1, 2)
        gates = grouped_product(rows, self.weight).view(*x.shape[:3], directions, 3, units)
        skip = rows if self.skip_weight is None else grouped_product(rows, self.skip_weight)
        y, cell = recurrence(gates, skip.reshape(*x.shape[:3], directions, units), self.peepholes, cell)
        return y.flatten(3), cell


class GroupedSru(nn.Module):
    """A stack of layers for each group. Takes (G, N, L + window - 1, inputs) and gives (G, N, L, D * H).

    A step of the first layer reads `window` neighbouring inputs.
    """

    def __init__(
        self, groups: int, inputs: int, directions: int, units: int, layers: int, window: int = 1
    ) -> None:
        super().__init__()
        self.groups, self.shape, self.window = groups, (directions, units), window
        widths = [inputs * window] + [directions * units] * (layers - 1)
        self.layers = nn.ModuleList(SruLayer(groups, width, directions, units) for width in widths)

    def initial_state(self, sequences: int) -> Tensor:
        """The cells, (layers, G, N, D, H)."""
        return next(self.parameters()).new_zeros(len(self.layers), self.groups, sequences, *self.shape)

    def forward(self, x: Tensor, cells: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if cells is None:
            cells = self.initial_state(x.shape[1])
        if self.window > 1:
            x = x.unfold(2, self.window, 1).transpose(3, 4).flatten(3)
        last = []
        for layer, cell in zip(self.layers, cells.unbind(0), strict=True):
            x, cell = layer(x, cell)
            last.append(cell)
        return x, torch.stack(last)
