"""Linear layers whose products are in int16. Inference only."""

from typing import Any

import numpy as np
from torch import Tensor

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, empty, tensor
from espnet2_realtse.layers.kernels.matrix import Matrix


class Bound:
    """A `Linear` or a `BandLinear`."""

    def __init__(self, layer: Any) -> None:
        self.matrix, (self.outputs, self.inputs) = Matrix(array(layer.weight)), layer.weight.shape[-2:]
        self.offset = self.matrix.no_bias if layer.bias is None else pad(array(layer.bias)).ravel()

    def __call__(self, x: Array, onto: Array | None = None) -> Array:
        """With `onto`, the outputs must fill whole panels."""
        y, x = empty(*x.shape[:-1], self.matrix.outputs), pad(x) if self.inputs % PANEL else x
        self.matrix.apply(x, self.offset, onto=None if onto is None else np.ascontiguousarray(onto), out=y)
        return y[..., : self.outputs] if self.outputs % PANEL else y


def grouped_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = derived(weight, Matrix).apply(array(x), array(bias).ravel())
    return tensor(y.reshape(*x.shape[:2], y.shape[1]))


def pad(x: Array) -> Array:
    """With zeros along the last axis, as `Matrix` has them."""
    padded = np.zeros((*x.shape[:-1], x.shape[-1] + -x.shape[-1] % PANEL), np.float32)
    padded[..., : x.shape[-1]] = x
    return padded


def _transposed(weight: Array) -> Matrix:
    return Matrix(weight.mT)


def times(x: Tensor, constant: Tensor, transposed: bool) -> Tensor:
    """`x @ constant` or `x @ constant.mT`, of any sizes, for a constant that serves many calls."""
    matrix = derived(constant, Matrix if transposed else _transposed)
    y = matrix.apply(pad(array(x))).reshape(*x.shape[:-1], -1)
    return tensor(y[..., : constant.shape[-2 if transposed else -1]])
