"""Linear layers whose products are in int16. Inference only."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty, tensor
from espnet2_realtse.layers.kernels.matrix import Matrix


def prepare(module: nn.Linear) -> tuple[Matrix, Array | None]:
    return Matrix(array(module.weight)), None if module.bias is None else array(module.bias)


def linear(module: nn.Linear, x: Tensor, onto: Tensor | None) -> Tensor:
    (matrix, bias), rows = derived(module, prepare), array(x)
    y = empty(*rows.shape[:-1], matrix.outputs)
    matrix.apply(rows, bias, onto=None if onto is None else array(onto), out=y)
    return tensor(y)


def grouped_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = derived(weight, Matrix).apply(array(x), array(bias).ravel())
    return tensor(y.reshape(*x.shape[:2], y.shape[1]))


def _as_convolution(module: Any) -> tuple[Matrix, Array]:
    flipped = array(module.weight)[:, :, 0, ::-1].transpose(1, 2, 0)
    return Matrix(flipped.reshape(len(flipped), -1)), array(module.bias)


def fold(module: nn.ConvTranspose2d, x: Tensor, onto: Tensor) -> Tensor:
    """A transposed convolution along the bins is a plain one, with its kernel flipped, of padded input."""
    batch, frames, bins, channels = x.shape
    matrix, bias = derived(module, _as_convolution)
    margin = matrix.inputs - channels
    padded = np.zeros((batch * frames, bins * channels + 2 * margin), np.float32)
    padded[:, margin : margin + bins * channels] = array(x).reshape(len(padded), -1)
    return tensor(matrix.apply(padded, bias, onto=array(onto), hop=channels).reshape(onto.shape))
