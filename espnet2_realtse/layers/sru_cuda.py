"""The SRU recurrence as one Triton kernel each way. A thread walks one unit of one sequence."""

import functools

import torch
import triton
import triton.language as tl
from torch import Tensor

from espnet2_realtse.layers.sru import plain_recurrence

_BLOCK = 128


@triton.jit
def _locate(peepholes: tl.tensor, lanes: int, N: int, L: int, D: int, H: int, BLOCK: tl.constexpr) -> tuple:
    """For each thread: its lane, unit, first row of (G, N, L, D) and stride between rows, and parameters."""
    lane = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = lane < lanes
    unit, direction, sequence = lane % H, lane // H % D, lane // (H * D)
    row = (sequence * L + direction * (L - 1)) * D + direction
    own = peepholes + (sequence // N * D + direction) * 4 * H + unit
    vf, vr = tl.load(own, live), tl.load(own + H, live)
    bf, br = tl.load(own + 2 * H, live), tl.load(own + 3 * H, live)
    return lane, live, unit, row, (1 - 2 * direction) * D, vf, vr, bf, br


@triton.jit
def _forward(
    gates: tl.tensor, skip: tl.tensor, peepholes: tl.tensor, first: tl.tensor,
    outputs: tl.tensor, cells: tl.tensor, last: tl.tensor,
    lanes: int, N: int, L: int, D: int, H: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    lane, live, unit, row, stride, vf, vr, bf, br = _locate(peepholes, lanes, N, L, D, H, BLOCK)
    c = tl.load(first + lane, live)
    for _ in range(L):
        at, gate = row * H + unit, gates + row * 3 * H + unit
        u = tl.load(gate, live).to(tl.float32)
        f = tl.sigmoid(tl.load(gate + H, live).to(tl.float32) + vf * c + bf)
        r = tl.sigmoid(tl.load(gate + 2 * H, live).to(tl.float32) + vr * c + br)
        x = tl.load(skip + at, live).to(tl.float32)
        tl.store(cells + at, c, live)
        c = f * c + (1 - f) * u
        tl.store(outputs + at, r * c + (1 - r) * x, live)
        row += stride
    tl.store(last + lane, c, live)


@triton.jit
def _backward(
    gates: tl.tensor, skip: tl.tensor, peepholes: tl.tensor, cells: tl.tensor,
    d_outputs: tl.tensor, d_last: tl.tensor,
    d_gates: tl.tensor, d_skip: tl.tensor, d_peepholes: tl.tensor, d_first: tl.tensor,
    lanes: int, N: int, L: int, D: int, H: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    lane, live, unit, row, stride, vf, vr, bf, br = _locate(peepholes, lanes, N, L, D, H, BLOCK)
    row += stride * (L - 1)
    dc = tl.load(d_last + lane, live)
    dvf, dvr, dbf, dbr = tl.zeros_like(dc), tl.zeros_like(dc), tl.zeros_like(dc), tl.zeros_like(dc)
    for _ in range(L):
        at, gate = row * H + unit, row * 3 * H + unit
        c = tl.load(cells + at, live)
        u = tl.load(gates + gate, live).to(tl.float32)
        f = tl.sigmoid(tl.load(gates + gate + H, live).to(tl.float32) + vf * c + bf)
        r = tl.sigmoid(tl.load(gates + gate + 2 * H, live).to(tl.float32) + vr * c + br)
        x = tl.load(skip + at, live).to(tl.float32)
        dy = tl.load(d_outputs + at, live).to(tl.float32)
        dc += dy * r
        df = dc * (c - u) * f * (1 - f)
        dr = dy * (f * c + (1 - f) * u - x) * r * (1 - r)
        tl.store(d_gates + gate, dc * (1 - f), live)
        tl.store(d_gates + gate + H, df, live)
        tl.store(d_gates + gate + 2 * H, dr, live)
        tl.store(d_skip + at, dy * (1 - r), live)
        dvf, dvr, dbf, dbr = dvf + df * c, dvr + dr * c, dbf + df, dbr + dr
        dc = dc * f + df * vf + dr * vr
        row -= stride
    tl.store(d_first + lane, dc, live)
    own = d_peepholes + lane // H * 4 * H + unit
    tl.store(own, dvf, live)
    tl.store(own + H, dvr, live)
    tl.store(own + 2 * H, dbf, live)
    tl.store(own + 3 * H, dbr, live)


def _launch(kernel: triton.JITFunction, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    groups, sequences, steps, directions, units = inputs[1].shape
    lanes = groups * sequences * directions * units
    with torch.cuda.device_of(inputs[0]):
        kernel[(triton.cdiv(lanes, _BLOCK),)](
            *(x.contiguous() for x in inputs), *outputs, lanes, sequences, steps, directions, units, _BLOCK
        )
    return outputs


def _forward_outputs(gates: Tensor, skip: Tensor, peepholes: Tensor, cell: Tensor) -> list[Tensor]:
    """The outputs, the cell before each step, and the last cell."""
    return [gates.new_empty(skip.shape), cell.new_empty(skip.shape), cell.new_empty(cell.shape)]


def _backward_outputs(inputs: list[Tensor]) -> list[Tensor]:
    """Gradients of the gates, the skip, the peepholes (for each sequence) and the first cell."""
    gates, skip, *_, cell = inputs
    peepholes = cell.new_empty(*cell.shape[:3], 4, cell.shape[3])
    return [gates.new_empty(gates.shape), skip.new_empty(skip.shape), peepholes, cell.new_empty(cell.shape)]


# Custom operators, so that torch.compile can place the kernels in its graphs.
@torch.library.custom_op("realtse::sru_forward", mutates_args=())
def _run_forward(gates: Tensor, skip: Tensor, peepholes: Tensor, cell: Tensor) -> list[Tensor]:
    return _launch(_forward, [gates, skip, peepholes, cell], _forward_outputs(gates, skip, peepholes, cell))


@torch.library.custom_op("realtse::sru_backward", mutates_args=())
def _run_backward(inputs: list[Tensor]) -> list[Tensor]:
    return _launch(_backward, inputs, _backward_outputs(inputs))


_run_forward.register_fake(_forward_outputs)
_run_backward.register_fake(_backward_outputs)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        outputs, cells, last = _run_forward(*inputs)
        ctx.save_for_backward(*inputs[:3], cells)
        return outputs, last

    @staticmethod
    def backward(ctx: torch.autograd.function.BackwardCFunction, *gradients: Tensor) -> tuple[Tensor, ...]:
        gates, skip, peepholes, cell = _run_backward([*ctx.saved_tensors, *gradients])
        return gates, skip, peepholes.sum(1), cell


@functools.cache
def check_kernels(device: torch.device) -> None:
    """Hold outputs and gradients to the plain form, once a device: few kinds of GPU have run the kernels."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(2, 3, 5, 2, 3, 7), (2, 3, 5, 2, 7), (2, 2, 4, 7), (2, 3, 2, 7)]
    with torch.inference_mode(False), torch.enable_grad():
        inputs = [torch.randn(shape, generator=generator).to(device).requires_grad_() for shape in shapes]
        results = []
        for form in (_Recurrence.apply, plain_recurrence):
            outputs, last = form(*inputs)
            results.append(
                [outputs, last, *torch.autograd.grad(outputs.sin().sum() + last.sin().sum(), inputs)]
            )
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4, msg=f"the SRU kernel is wrong on {device}")


def fused_recurrence(gates: Tensor, skip: Tensor, peepholes: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    if not torch.compiler.is_compiling():
        check_kernels(gates.device)
    return _Recurrence.apply(gates, skip, peepholes, cell)
