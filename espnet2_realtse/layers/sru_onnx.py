"""The SRU's recurrence for ONNX: one Scan node, where the plain loop would be unrolled step by step."""

from typing import Any

import torch
from torch import Tensor

CELLS_FUNCTION = """
<domain: "realtse", opset_import: ["": 17]>
SruCells (candidates, forgets, weight, first) => (cells) {
    last, cells = Scan <num_scan_inputs = 2, body = advance (before, candidate, forget) => (after, cell) {
        peeped = Mul (weight, before)
        opening = Add (forget, peeped)
        gate = Sigmoid (opening)
        change = Sub (before, candidate)
        kept = Mul (gate, change)
        after = Add (candidate, kept)
        cell = Identity (after)
    }> (first, candidates, forgets)
}
"""
"""What `_Cells` computes, in ONNX's text format: the cell after each step."""


class _Cells(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, candidates: Tensor, *others: Tensor) -> Tensor:
        return candidates.clone()  # tracing needs only the shape

    @staticmethod
    def symbolic(graph: Any, candidates: Any, *others: Any) -> Any:
        return graph.op("realtse::SruCells", candidates, *others).setType(candidates.type())


def _in_running_order(x: Tensor) -> Tensor:
    """Reverse the second direction of (L, G, N, D, ...)."""
    return x if x.shape[3] == 1 else torch.cat([x[:, :, :, :1], x[:, :, :, 1:].flip(0)], dim=3)


def scan_recurrence(gates: Tensor, skip: Tensor, peepholes: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """`plain_recurrence`. Each node in a Scan costs microseconds a step, so the reset gate stays outside."""
    forget_weight, reset_weight, forget_bias, reset_bias = peepholes[:, None].unbind(3)
    candidates, forgets, resets = _in_running_order(gates.movedim(2, 0)).unbind(4)
    cells = _Cells.apply(candidates, forgets + forget_bias, forget_weight.expand_as(cell), cell)
    reset = torch.sigmoid(resets + reset_weight * torch.cat([cell[None], cells[:-1]]) + reset_bias)
    bypass = _in_running_order(skip.movedim(2, 0))
    return _in_running_order(bypass + reset * (cells - bypass)).movedim(0, 2), cells[-1]
