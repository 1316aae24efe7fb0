"""A tanh between int16 products. torch's takes several times as long on AMD's processors."""

from espnet2_realtse.layers.kernels import LANES
from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.simd import kernel, load, rough_tanh, store


@kernel
def _tanh(x: Array, y: Array) -> None:
    for k in range(0, len(x), LANES):
        store(rough_tanh(load(x, k)), y, k)


def tanh(x: Array) -> Array:
    y = empty(*x.shape)
    _tanh(x.ravel(), y.ravel())
    return y
