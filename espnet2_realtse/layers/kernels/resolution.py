"""From SwiftNet's fine grid to its coarse one and back, each way. See `layers.resolution`.

`odd` is 1 where the input starts on an odd fine frame, which belongs to the coarse frame before the input.
"""

import numpy as np

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.activations import sigmoid
from espnet2_realtse.layers.kernels.arrays import Array, differentiable, empty
from espnet2_realtse.layers.kernels.compiler import kernel
from espnet2_realtse.layers.kernels.simd import fill, load, store


@kernel
def _pool(x: Array, previous: Array, onto: Array, odd: int, y: Array) -> None:
    batch, frames, bins, channels = y.shape
    for b in range(batch):
        for j in range(frames):
            t = 2 * j + odd
            before, s = (x, t - 1) if t else (previous, previous.shape[1] - 1)
            for k in range(bins):
                near = range(max(2 * k - 1, 0), min(2 * k + 2, x.shape[2]))
                share = fill(0.5 / len(near))
                for c in range(0, channels, LANES):
                    pooled = fill(0)
                    for f in near:
                        pooled += load(before, b, s, f, c) + load(x, b, t, f, c)
                    store(load(onto, b, j, k, c) + pooled * share, y, b, j, k, c)


@kernel
def _unpool(d_y: Array, odd: int, d_x: Array, d_previous: Array) -> None:
    batch, frames, bins, channels = d_y.shape
    for b in range(batch):
        for j in range(frames):
            t = 2 * j + odd
            before, s = (d_x, t - 1) if t else (d_previous, d_previous.shape[1] - 1)
            for k in range(bins):
                near = range(max(2 * k - 1, 0), min(2 * k + 2, d_x.shape[2]))
                share = fill(0.5 / len(near))
                for f in near:
                    for c in range(0, channels, LANES):
                        gradient = load(d_x, b, t, f, c) + load(d_y, b, j, k, c) * share
                        store(gradient, d_x, b, t, f, c)
                        store(gradient, before, b, s, f, c)


def _pool_forward(training: bool, x: Array, previous: Array, onto: Array, odd: int) -> tuple[Array, ...]:
    y = empty(*onto.shape)
    _pool(x, previous, onto, odd, y)
    return (y,)


def _pool_backward(x: Array, previous: Array, onto: Array, odd: int, d_y: Array) -> tuple[Array, ...]:
    d_x, d_previous = np.zeros_like(x), np.zeros_like(previous)
    _unpool(d_y, odd, d_x, d_previous)
    return d_x, d_previous, d_y.copy()


add_pooled = differentiable(_pool_forward, _pool_backward)


@kernel
def _control(gates: Array, shifts: Array, last: Array, control: Array) -> None:
    """`control` receives the frames of `last`, then the new ones: open gates and shifts, side by side."""
    batch, frames, bins, channels = gates.shape
    held = last.shape[1]
    for b in range(batch):
        for k in range(bins):
            for c in range(0, 2 * channels * held, LANES):
                store(load(last, b, 0, k, c), control, b, 0, k, c)
        for j in range(frames):
            for k in range(bins):
                for c in range(0, channels, LANES):
                    store(sigmoid(load(gates, b, j, k, c)), control, b, held + j, k, c)
                    store(load(shifts, b, j, k, c), control, b, held + j, k, channels + c)


@kernel
def _modulate(x: Array, control: Array, halve: int, odd: int, y: Array) -> None:
    """`halve` is 1 where `x` is fine, and 0 where it is coarse."""
    batch, frames, bins, channels = x.shape
    for b in range(batch):
        for t in range(frames):
            j = (t + 2 - odd) >> 1 if halve else t
            for f in range(bins):
                for c in range(0, channels, LANES):
                    gate, shift = (
                        load(control, b, j, f >> halve, c),
                        load(control, b, j, f >> halve, channels + c),
                    )
                    store(load(x, b, t, f, c) * gate + shift, y, b, t, f, c)


@kernel
def _demodulate(
    x: Array, control: Array, halve: int, odd: int, d_y: Array, d_x: Array, d_control: Array
) -> None:
    batch, frames, bins, channels = x.shape
    for b in range(batch):
        for t in range(frames):
            j = (t + 2 - odd) >> 1 if halve else t
            for f in range(bins):
                k = f >> halve
                for c in range(0, channels, LANES):
                    dy = load(d_y, b, t, f, c)
                    store(dy * load(control, b, j, k, c), d_x, b, t, f, c)
                    store(load(d_control, b, j, k, c) + dy * load(x, b, t, f, c), d_control, b, j, k, c)
                    store(load(d_control, b, j, k, channels + c) + dy, d_control, b, j, k, channels + c)


@kernel
def _uncontrol(control: Array, d_control: Array, d_gates: Array, d_shifts: Array) -> None:
    batch, frames, bins, channels = d_gates.shape
    held = control.shape[1] - frames
    for b in range(batch):
        for j in range(frames):
            for k in range(bins):
                for c in range(0, channels, LANES):
                    gate = load(control, b, held + j, k, c)
                    store(load(d_control, b, held + j, k, c) * gate * (1 - gate), d_gates, b, j, k, c)
                    store(load(d_control, b, held + j, k, channels + c), d_shifts, b, j, k, c)


def _inject_forward(
    training: bool, x: Array, gates: Array, shifts: Array, last: Array, odd: int
) -> tuple[Array, ...]:
    held = last.shape[1]
    y, control = empty(*x.shape), empty(len(last), held + gates.shape[1], *last.shape[2:])
    _control(gates, shifts, last, control)
    _modulate(x, control, held, odd, y)
    return y, control[:, gates.shape[1] :].copy(), control


def _inject_backward(
    x: Array, gates: Array, shifts: Array, last: Array, odd: int, control: Array, d_y: Array, d_last: Array
) -> tuple[Array, ...]:
    held = last.shape[1]
    d_x, d_gates, d_shifts, d_control = (
        empty(*x.shape),
        empty(*gates.shape),
        empty(*gates.shape),
        np.zeros_like(control),
    )
    d_control[:, gates.shape[1] :] = d_last
    _demodulate(x, control, held, odd, d_y, d_x, d_control)
    _uncontrol(control, d_control, d_gates, d_shifts)
    return d_x, d_gates, d_shifts, d_control[:, :held].copy()


inject = differentiable(_inject_forward, _inject_backward, outputs=2)
