"""All layers of a `layers.sru.GroupedSru`, with their products in int16. Inference only."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from espnet2_realtse.layers.kernels import sru
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty
from espnet2_realtse.layers.kernels.matrix import Matrix


def _each_group(weight: Array) -> list[Matrix]:
    return [Matrix(group.T) for group in weight]


def _project(x: Array, hop: int, weight: Tensor, shape: tuple[int, ...]) -> Array:
    y = empty(*shape)
    for group, matrix in enumerate(derived(weight, _each_group)):
        matrix.apply(x[group], hop=hop, out=y[group])
    return y


def run(x: Tensor, layers: Iterable[Any], cells: Tensor) -> tuple[Tensor, Tensor]:
    groups, sequences, steps, width = x.shape
    first = array(cells)
    last, shape = np.empty_like(first), (groups, sequences, steps, *first.shape[3:])
    # Where the steps are overlapping windows, as `unfold` makes them, they are read in place.
    hop = x.stride(2) if 0 < x.stride(2) < width and x.stride(3) == 1 else 0
    if hop:
        x = x.as_strided((groups, sequences, (steps - 1) * hop + width), (*x.stride()[:2], 1))
    y = array(x)
    for index, layer in enumerate(layers):
        gates = _project(y, hop, layer.weight, (*shape[:4], 3, shape[4]))
        if layer.skip_weight is not None:
            y = _project(y, hop, layer.skip_weight, shape)
        elif hop:
            y = np.lib.stride_tricks.sliding_window_view(y, width, 2)[:, :, ::hop].copy()
        y, last[index], _ = sru.forward(False, gates, y.reshape(shape), array(layer.peepholes), first[index])
        hop = 0
    return torch.from_numpy(y.reshape(groups, sequences, steps, -1)), torch.from_numpy(last)
