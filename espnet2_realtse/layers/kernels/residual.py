"""Both ends of a SwiftNet pass, which touch its wide residual as seldom as they can. Inference only.

The residual is larger than most processors' second-level cache, and on a server the third level is slow.
"""

from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.compiler import kernel
from espnet2_realtse.layers.kernels.linear import Bound
from espnet2_realtse.layers.kernels.matrix import BLOCK_ROWS, multiply_rows
from espnet2_realtse.layers.kernels.pointwise import activate


@kernel
def _enter(
    x: Array, extra: Array, scale: Array, bias: Array, slope: float, panels: Array, narrow_bias: Array,
    residual: Array, flat: Array, y: Array,
) -> None:  # fmt: skip
    """`flat` is `residual` again."""
    width = x.shape[1]
    for first in range(0, len(x), BLOCK_ROWS):
        end = first + BLOCK_ROWS
        activate(x[first:end], extra[first:end], residual[first:end], scale, bias, slope)
        multiply_rows(flat[first * width :], width, width, panels, narrow_bias, y[:0], y[first:end])


def enter(
    x: Array, extra: Array | None, scale: Array, bias: Array, slope: Array, narrow: Bound
) -> tuple[Array, Array]:
    """The PReLU of `(x + extra) * scale + bias`, and `narrow` of that."""
    if x.shape[-1] != len(scale):
        raise ValueError(f"input of {x.shape} does not fit {len(scale)} channels")
    residual, y, rows = empty(*x.shape), empty(*x.shape[:-1], len(narrow.offset)), x.reshape(-1, len(scale))
    extra, weights = rows[:0] if extra is None else extra.reshape(rows.shape), (scale, bias, slope[0])
    outputs = residual.reshape(rows.shape), residual.ravel(), y.reshape(len(rows), -1)
    _enter(rows, extra, *weights, narrow.matrix.panels, narrow.offset, *outputs)
    return residual, y


def leave(x: Array, widen: Bound, residual: Array) -> Array:
    """Add `widen` of `x` to `residual`, in place."""
    widen.matrix.apply(x, widen.offset, onto=residual, out=residual)
    return residual
