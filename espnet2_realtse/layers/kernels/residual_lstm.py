"""`layers.residual_lstm.ResidualLstm` in inference, a few steps at a time, so that no temporary is large."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty
from espnet2_realtse.layers.kernels.compiler import any_layout, kernel
from espnet2_realtse.layers.kernels.lstm import load, rounded, run_direction, starting_state
from espnet2_realtse.layers.kernels.matrix import Matrix
from espnet2_realtse.layers.kernels.norms import moments, stack_affine, standardise
from espnet2_realtse.layers.kernels.simd import scratch, store
from espnet2_realtse.layers.kernels.strassen import TILE_ROWS
from espnet2_realtse.layers.memory import WORTH_THREADS, feature_map
from espnet2_realtse.layers.threads import spread

_EPS = 1e-5
_SPAN_ROWS = 576  # Steps times sequences.


@any_layout("(f4[:, :, :], f4[:, ::1])")
@kernel
def _measure(x: Array, known: Array) -> None:
    for n in range(len(x)):
        known[n, 0], known[n, 1] = moments(x[n], _EPS)


@any_layout("(f4[:, :, :], f4[:, ::1], f4[:, ::1], f4[:, :, ::1])")
@kernel
def _normalise(x: Array, known: Array, affine: Array, y: Array) -> None:
    """From (sequences, steps, channels) to steps first."""
    statistics = scratch(np.float32, 2, 16)
    for n in range(len(x)):
        standardise(x[n], known[n], affine, _EPS, statistics, y[:, n])


@any_layout("(f4[:, :, :], f4[:, :, :], f4[:, :, :])")
@kernel
def _add(x: Array, change: Array, y: Array) -> None:
    """`change` has its steps first."""
    for n in range(len(x)):
        for t in range(x.shape[1]):
            for c in range(0, x.shape[2], PANEL):
                store(load(x, n, t, c) + load(change, t, n, c), y, n, t, c)


class _Twin:
    """The layer's weights beside the LSTM's. Each direction has its own part of the projection."""

    def __init__(self, layer: Any) -> None:
        self.affine, self.offset = (
            stack_affine(array(layer.gain), array(layer.bias)),
            array(layer.projection.bias),
        )
        parts = np.hsplit(array(layer.projection.weight), 1 + layer.lstm.bidirectional)
        self.projections = [Matrix(part) for part in parts]


def _run_tile(layer: Any, x: Array, hidden: Array, cell: Array, y: Array) -> None:
    twin, (sequences, steps, channels) = derived(layer, _Twin), x.shape
    known, span = empty(sequences, 2 if layer.norm_over_steps else 0), min(_SPAN_ROWS // sequences, steps)
    if known.size:
        _measure(x, known)
    room, outputs = empty(span, sequences, channels), empty(span, sequences, cell.shape[2])
    for way, weights in enumerate(rounded(layer.lstm, sequences)):
        for first in range(0, steps, span)[:: -1 if way else 1]:
            part, count = np.s_[:, first : first + span], min(span, steps - first)
            _normalise(x[part], known, twin.affine, room)
            run_direction(weights, way, room[:count], hidden[way], cell[way], outputs)
            twin.projections[way].apply(outputs[:count], None if way else twin.offset, out=room[:count])
            _add((y if way else x)[part], room, y[part])


def _tiles(sequences: int, threads: int) -> list[slice]:
    """An equal share for each thread, as far as sizes that waste nothing allow."""
    edges = [*(round(sequences * thread / threads) // 16 * 16 for thread in range(threads)), sequences]
    shares = itertools.pairwise(edges)
    return [
        slice(at, min(at + TILE_ROWS, end)) for first, end in shares for at in range(first, end, TILE_ROWS)
    ]


def resume(
    layer: Any, x: Tensor, state: tuple[Tensor, Tensor] | None
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """The result lies in memory as `x` does, which may have its steps first."""
    steps_first = x.stride(0) < x.stride(1)
    source = x.detach().float().numpy() if x.stride(2) == 1 else array(x)
    y = feature_map(*source.swapaxes(0, 1).shape).swapaxes(0, 1) if steps_first else feature_map(*x.shape)
    hidden, cell = starting_state(layer.lstm, len(x), state)
    tiles = _tiles(len(x), torch.get_num_threads() if x.numel() >= WORTH_THREADS else 1)
    list(spread(lambda tile: _run_tile(layer, source[tile], hidden[:, tile], cell[:, tile], y[tile]), tiles))
    return torch.from_numpy(y), (torch.from_numpy(hidden), torch.from_numpy(cell))
