"""A whole `layers.resolution.Injection`, frame by frame, so its parts meet in the cache. Inference only."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.activations import sigmoid
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.compiler import kernel
from espnet2_realtse.layers.kernels.depthwise import Bound, Layer, convolve_and_measure, run_frame
from espnet2_realtse.layers.kernels.norms import normalised
from espnet2_realtse.layers.kernels.simd import load, load_row, scratch, store

_NOTHING = np.empty((0, 0, 0, 0), np.float32)


@kernel
def _inject(
    local: Layer, controls: tuple[Layer, Layer], history: Array, x: Array, coarse_history: Array,
    coarse: Array, position: int, sums: tuple[Array, ...], last: Array, onto: Array, y: Array,
    next_last: Array,
) -> None:  # fmt: skip
    """`controls` are the gate and the shift. `last` has a frame only where `x` is fine."""
    (batch, frames, bins, channels), coarse_bins, halve = x.shape, coarse.shape[2], last.shape[1]
    control, statistics = scratch(np.float32, 2, coarse_bins, channels), scratch(np.float32, 2, bins + LANES)
    width, coarse_before = local[1], (position + 1) // 2
    for b in range(batch):
        for k in range(coarse_bins * halve):
            for i in range(2):
                store(load_row(width, last, b, 0, k, i * channels), control, i, k, 0)
        for t in range(frames):
            if not halve or (position + t) % 2 == 0:
                at = b, t >> halve, coarse_before + (t >> halve) + 1
                for i in range(2):
                    run_frame(controls[i], coarse_history, coarse, at, sums[1 + i], control[i], statistics)
                for i in range(0, coarse_bins * channels, LANES):
                    store(sigmoid(load(control, 0, 0, i)), control, 0, 0, i)
            frame, at = y[b, t], (b, t, (position if halve else coarse_before) + t + 1)
            convolve_and_measure(local, history, x, at, sums[0], frame, statistics)
            for f in range(bins):
                row, k = normalised(width, frame, f, statistics, local[2]), f >> halve
                row = row * load_row(width, control, 0, k, 0) + load_row(width, control, 1, k, 0)
                store(row + load_row(width, onto, b, t, f, 0) if len(onto) else row, frame, f, 0)
        for k in range(coarse_bins * halve):
            for i in range(2):
                store(load_row(width, control, i, k, 0), next_last, b, 0, k, i * channels)


def bind(module: Any) -> Callable[..., tuple[Array, Any]]:
    local, gate, shift = map(Bound, (module.local, module.gate, module.shift))
    layers, is_fine = (local.layer, (gate.layer, shift.layer)), module.stride == 1

    def call(
        x: Array, coarse: Array, state: Any, position: int, onto: Array | None = None
    ) -> tuple[Array, Any]:
        history, x, newest = local.prepare(x, state.local)
        coarse_history, coarse, coarse_newest = gate.prepare(coarse, state.gate)  # The shift's are the same.
        expected = len(range(position % 2, x.shape[1], 2)) if is_fine else x.shape[1]
        if coarse.shape[:2] != (len(x), expected) or (onto is not None and onto.shape != x.shape):
            raise ValueError(f"coarse input of {coarse.shape}, or what is added, does not fit {x.shape}")
        sums = state.local.sums.copy(), state.gate.sums.copy(), state.shift.sums.copy()
        last, onto = (
            np.ascontiguousarray(state.last),
            _NOTHING if onto is None else np.ascontiguousarray(onto),
        )
        y, next_last = empty(*x.shape), np.empty_like(last)
        _inject(*layers, history, x, coarse_history, coarse, position, sums, last, onto, y, next_last)
        parts = map(type(state.local), (newest, coarse_newest, coarse_newest), sums)
        return y, type(state)(*parts, next_last)

    return call
