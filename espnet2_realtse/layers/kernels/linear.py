"""Linear layers whose products are in int16. Inference only."""

import numpy as np
import torch
from torch import Tensor

from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty
from espnet2_realtse.layers.kernels.matrix import Matrix


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None) -> Tensor:
    bias_array, onto_array = (None if part is None else array(part) for part in (bias, onto))
    y = derived(weight, Matrix).apply(array(x), bias_array, onto=onto_array)
    return torch.from_numpy(y.reshape(*x.shape[:-1], y.shape[1]))


def _each_group(weight: Array) -> list[Matrix]:
    return [Matrix(group) for group in weight]


def grouped_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = empty(*x.shape[:2], weight.shape[1])
    for matrix, rows, offset, out in zip(derived(weight, _each_group), array(x), array(bias), y, strict=True):
        matrix.apply(rows, offset, out=out)
    return torch.from_numpy(y)


def _as_convolution(weight: Array) -> Matrix:
    return Matrix(weight[:, :, 0, ::-1].transpose(1, 2, 0).reshape(weight.shape[1], -1))


def fold(x: Tensor, weight: Tensor, bias: Tensor, onto: Tensor) -> Tensor:
    """A transposed convolution along the bins is a plain one, with its kernel flipped, of padded input."""
    batch, frames, bins, channels = x.shape
    reach = weight.shape[3] - 1
    padded = np.zeros((batch * frames, bins + 2 * reach, channels), np.float32)
    padded[:, reach : reach + bins] = array(x).reshape(-1, bins, channels)
    matrix = derived(weight, _as_convolution)
    y = matrix.apply(padded.reshape(len(padded), -1), array(bias), onto=array(onto), hop=channels)
    return torch.from_numpy(y.reshape(onto.shape))
