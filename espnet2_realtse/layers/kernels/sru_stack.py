"""All layers of a `layers.sru.GroupedSru`, with their products in int16. Inference only."""

from typing import Any

from torch import Tensor, nn

from espnet2_realtse.layers.kernels import sru
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty, tensor
from espnet2_realtse.layers.kernels.matrix import Matrix


def _prepare(stack: Any) -> list[tuple[Matrix, Matrix | None, Array]]:
    return [
        (
            Matrix(array(layer.weight).mT),
            None if layer.skip_weight is None else Matrix(array(layer.skip_weight).mT),
            array(layer.peepholes),
        )
        for layer in stack.layers
    ]


def run(stack: nn.Module, x: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    groups, sequences, steps, width = x.shape
    layers, last = derived(stack, _prepare), array(cells).copy()
    # Where the steps are overlapping windows, as `unfold` makes them, they are read in place.
    hop = x.stride(2) if 0 < x.stride(2) < width and x.stride(3) == 1 and layers[0][1] else 0
    if hop:
        x = x.as_strided((groups, sequences, (steps - 1) * hop + width), (*x.stride()[:2], 1))
    rows, y = array(x), empty(groups, sequences, steps, *last.shape[3:])
    gates, outputs = empty(*y.shape[:4], 3, y.shape[4]), y.reshape(groups, sequences, steps, -1)
    for cell, (to_gates, to_skip, peepholes) in zip(last, layers, strict=True):
        to_gates.apply(rows, hop=hop, out=gates)
        if to_skip:
            to_skip.apply(rows, hop=hop, out=y)
        # Each output depends on the skip at its own place alone, so it can take that place.
        sru.advance(gates, y if to_skip else rows.reshape(y.shape), peepholes, cell, y, sru.NO_PAST)
        rows, hop = outputs, 0
    return tensor(outputs), tensor(last)
