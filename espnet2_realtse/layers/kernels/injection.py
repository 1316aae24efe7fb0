"""A whole `layers.resolution.Injection`, frame by frame, so its parts meet in the cache. Inference only."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.depthwise import Bound, convolve_and_measure
from espnet2_realtse.layers.kernels.norms import normalised
from espnet2_realtse.layers.kernels.simd import Constant, kernel, load, load_row, scratch, sigmoid, store

type Three = tuple[Array, Array, Array]

_NOTHING = np.empty((0, 0, 0, 0), np.float32)


@kernel
def _inject(
    plan: Constant, coarse_plan: Constant, width: Constant, history: Array, x: Array, coarse_history: Array,
    coarse: Array, position: int, weights: Three, fading: tuple[int, float], coarse_fading: tuple[int, float],
    sums: Three, last: Array, onto: Array, y: Array, next_last: Array,
) -> None:  # fmt: skip
    """`weights` and `sums` are those of the local part, the gate and the shift."""
    (batch, frames, bins, channels), coarse_bins, halve = x.shape, coarse.shape[2], last.shape[1]
    control, statistics = scratch(np.float32, 2, coarse_bins, channels), scratch(np.float32, 2, bins + LANES)
    before = (position + 1) // 2  # Coarse frames.
    for b in range(batch):
        for k in range(coarse_bins * halve):
            for part in range(2):
                store(load_row(width, last, b, 0, k, part * channels), control, part, k, 0)
        for t in range(frames):
            if not halve or (position + t) % 2 == 0:
                j = t >> halve
                for part in range(2):
                    own, frame, at = weights[1 + part], control[part], (b, j, before + j + 1)
                    convolve_and_measure(
                        coarse_plan,
                        width,
                        coarse_history,
                        coarse,
                        at,
                        own,
                        coarse_fading,
                        sums[1 + part],
                        frame,
                        statistics,
                    )
                    for k in range(coarse_bins):
                        store(normalised(width, frame, k, statistics, own), frame, k, 0)
                for i in range(0, coarse_bins * channels, LANES):
                    store(sigmoid(load(control, 0, 0, i)), control, 0, 0, i)
            frame, at = y[b, t], (b, t, (position if halve else before) + t + 1)
            convolve_and_measure(plan, width, history, x, at, weights[0], fading, sums[0], frame, statistics)
            for f in range(bins):
                gate, shift = (
                    load_row(width, control, 0, f >> halve, 0),
                    load_row(width, control, 1, f >> halve, 0),
                )
                row = normalised(width, frame, f, statistics, weights[0]) * gate + shift
                store(row + load_row(width, onto, b, t, f, 0) if len(onto) else row, frame, f, 0)
        for k in range(coarse_bins * halve):
            for part in range(2):
                store(load_row(width, control, part, k, 0), next_last, b, 0, k, part * channels)


def bind(layer: Any) -> Callable[..., tuple[Array, Any]]:
    local, gate, shift = map(Bound, (layer.local, layer.gate, layer.shift))
    plans, weights = (local.plan, gate.plan, local.width), (local.weights, gate.weights, shift.weights)
    is_fine = layer.stride == 1

    def call(
        x: Array, coarse: Array, state: Any, position: int, onto: Array | None = None
    ) -> tuple[Array, Any]:
        # The gate and the shift have read the same frames.
        history, x, newest = local.prepare(x, state.local)
        coarse_history, coarse, coarse_newest = gate.prepare(coarse, state.gate)
        expected = len(range(position % 2, x.shape[1], 2)) if is_fine else x.shape[1]
        if coarse.shape[:2] != (len(x), expected) or (onto is not None and onto.shape != x.shape):
            raise ValueError(f"coarse input of {coarse.shape}, or what is added, does not fit {x.shape}")
        sums = state.local.sums.copy(), state.gate.sums.copy(), state.shift.sums.copy()
        y, last = empty(*x.shape), np.empty(state.last.shape, np.float32)
        onto = _NOTHING if onto is None else np.ascontiguousarray(onto)
        _inject(
            *plans, history, x, coarse_history, coarse, position, weights, local.fading, gate.fading,
            sums, np.ascontiguousarray(state.last), onto, y, last,
        )  # fmt: skip
        part = type(state.local)
        return y, type(state)(
            part(newest, sums[0]), part(coarse_newest, sums[1]), part(coarse_newest, sums[2]), last
        )

    return call
