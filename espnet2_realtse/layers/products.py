"""torch's linear layers and LSTM, with their products in int16 where the precision allows it.

The weights are rounded once for each tensor, so pass parameters themselves and not views of them.
"""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers import kernels

type LstmState = tuple[Tensor, Tensor]

_WORTH_ROUNDING = 96  # The least side of a matrix.
_WORTH_ROUNDING_WEIGHTS = 1000  # The least rows, for weights that change at every step.


@functools.cache
def _has_amx() -> bool:
    return bool(torch.cpu._is_amx_tile_supported() and torch.cpu._init_amx())


def fit_int16(x: Tensor, rows: int, *widths: int) -> bool:
    """Whether to multiply `x` in int16, as `rows` rows by matrices of these widths.

    At bfloat16, Intel's matrix unit is up to twice as fast, if enough rows pay for converting the weights.
    """
    if not kernels.fit_either(x, *widths):
        return False
    return not (rows >= 512 and min(widths) >= 128 and torch.is_autocast_enabled("cpu") and _has_amx())


class Linear(nn.Linear):
    def forward(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """`onto` has the output's shape, and is added to it."""
        if fit_int16(x, math.prod(x.shape[:-1]), self.in_features, self.out_features):
            if not torch.is_grad_enabled():
                return kernels.lowering.run(self, x.contiguous(), onto)
            if self.bias is not None:
                y = kernels.training.linear(x, self.weight, self.bias)
                return y if onto is None else y.add_(onto)
        y = F.linear(x, self.weight, self.bias)
        return y if onto is None else y + onto


def grouped_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Takes (groups, rows, inputs), with weights (groups, outputs, inputs) and biases (groups, outputs)."""
    if fit_int16(x, x.shape[1], *weight.shape[1:]):
        if not torch.is_grad_enabled():
            return kernels.linear.grouped_linear(x, weight, bias)
        if x.shape[1] >= _WORTH_ROUNDING_WEIGHTS:
            return kernels.training.linear(x, weight, bias)
    return torch.baddbmm(bias[:, None], x, weight.mT)


def grouped_product(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight`, of (groups, rows, inputs) and (groups, inputs, outputs). It has a kernel for training."""
    if kernels.fit_training(x, *weight.shape[1:]) and x.shape[1] >= _WORTH_ROUNDING_WEIGHTS:
        return kernels.training.grouped_product(x, weight)
    return x @ weight


def matmul(a: Tensor, b: Tensor, transposed: bool) -> Tensor:
    """`a @ b` or `a @ b.mT`. Both are rounded in each call, which pays only if they are large."""
    is_large = kernels.fit(a) and min(a.shape[-2], *b.shape[-2:]) >= _WORTH_ROUNDING
    is_pair = is_large and (*a.shape[:-2], a.shape[-1]) == (*b.shape[:-2], b.shape[-1 if transposed else -2])
    if is_pair and kernels.fit_either(a):
        return kernels.matmul.matmul(a.float(), b.float(), transposed)
    return a @ (b.mT if transposed else b)


def run_lstm(lstm: nn.LSTM, x: Tensor, state: LstmState | None = None) -> tuple[Tensor, LstmState]:
    """`lstm(x, state)`, for `x` of (steps, sequences, inputs)."""
    is_standard = lstm.bias and not (lstm.batch_first or lstm.proj_size or lstm.dropout)
    widths = lstm.input_size, lstm.hidden_size
    if is_standard and fit_int16(x, math.prod(x.shape[:2]), *widths) and x.shape[2:] == widths[:1]:
        return (kernels.training.lstm if torch.is_grad_enabled() else kernels.lstm.run)(lstm, x, state)
    if x.is_cpu and torch.is_autocast_enabled("cpu"):
        # torch picks oneDNN by the input's type before autocast changes it, and oneDNN may lack the new one.
        dtype = torch.get_autocast_dtype("cpu")
        x, state = x.to(dtype), state and (state[0].to(dtype), state[1].to(dtype))
    return lstm(x, state)
