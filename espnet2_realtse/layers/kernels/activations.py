"""A tanh for inference. torch's takes several times as long on AMD's processors."""

from torch import Tensor

from espnet2_realtse.layers.kernels import LANES, simd
from espnet2_realtse.layers.kernels.arrays import Array, array, empty, tensor
from espnet2_realtse.layers.kernels.simd import kernel, load, store


@kernel
def _tanh(x: Array, y: Array) -> None:
    for k in range(0, len(x), LANES):
        store(simd.tanh(load(x, k)), y, k)


def tanh(x: Tensor) -> Tensor:
    y = empty(*x.shape)
    _tanh(array(x).ravel(), y.ravel())
    return tensor(y)
