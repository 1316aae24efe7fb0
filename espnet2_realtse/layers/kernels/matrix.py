"""Matrix products in 16-bit integers, of which an x86 instruction makes twice as many as of floats."""

import math

import numpy as np

from espnet2_realtse.layers.kernels import PANEL
from espnet2_realtse.layers.kernels.arrays import Array, aligned, empty
from espnet2_realtse.layers.kernels.compiler import kernel
from espnet2_realtse.layers.kernels.simd import scratch, store_rows, view
from espnet2_realtse.layers.kernels.tiles import ROWS, multiply_tile, pack_panels, round_tiles, tile_size

BLOCK_ROWS = 36
"""They are rounded together, and then share each panel while it is in the cache."""

_BLOCK = BLOCK_ROWS // ROWS


@kernel
def multiply_rows(x: Array, hop: int, length: int, panels: Array, bias: Array, onto: Array, y: Array) -> None:
    """`x` is flat: sequences of `length`, with a row every `hop`. The groups share the rows equally."""
    groups, width, share, outputs = len(panels), 2 * (panels.shape[2] - 2), len(y) // len(panels), y.shape[1]
    tiles = scratch(np.int32, _BLOCK, tile_size(width))
    sources, targets = scratch(np.intp, BLOCK_ROWS), scratch(np.intp, BLOCK_ROWS)
    by_tile, sequence, start = view(targets, _BLOCK, ROWS), 0, 0
    for g in range(groups):
        for first in range(g * share, (g + 1) * share, BLOCK_ROWS):
            rows = min(BLOCK_ROWS, (g + 1) * share - first)
            count = (rows + ROWS - 1) // ROWS
            for row in range(rows):
                sources[row], targets[row], start = sequence + start, (first + row) * outputs, start + hop
                if start + width > length:
                    sequence, start = sequence + length, 0
            for row in range(rows, count * ROWS):  # The last row fills its tile, so the stores need no test.
                sources[row], targets[row] = sources[rows - 1], targets[rows - 1]
            round_tiles(x, sources, tiles[:count])
            for n in range(0, outputs, PANEL):
                panel, offsets = panels[g, n // PANEL], bias[g * outputs + n :]
                for i in range(count):
                    store_rows(multiply_tile(tiles[i], panel, offsets), by_tile[i], n, onto, y)


NOTHING = np.empty((0, 0), np.float32)


class Matrix:
    """Weights of (outputs, inputs) or (*groups, outputs, inputs), rounded and laid out for the kernel.

    Zeros fill both sides up to a multiple of `PANEL`.
    """

    def __init__(self, weight: Array) -> None:
        *groups, outputs, inputs = weight.shape
        self.outputs, self.inputs = outputs + -outputs % PANEL, inputs + -inputs % PANEL
        count, padded = math.prod(groups), np.zeros((self.outputs, self.inputs), np.float32)
        self.panels = aligned(count, self.outputs // PANEL, 2 + self.inputs // 2, PANEL, dtype=np.int32)
        for group, panels in zip(np.ndindex(*groups), self.panels, strict=True):
            padded[:outputs, :inputs] = weight[group]
            pack_panels(padded, panels)
        self.no_bias = np.zeros(count * self.outputs, np.float32)

    def apply(
        self,
        x: Array,
        bias: Array | None = None,
        *,
        onto: Array | None = None,
        hop: int = 0,
        out: Array | None = None,
    ) -> Array:
        """`x @ weight.T + bias + onto`, as (rows, outputs). `out` receives it, and may be `onto`.

        With a `hop`, the rows are the windows that start every `hop` numbers along the last axis of `x`.
        With groups, the rows and the flat bias come group after group.
        """
        if not hop and x.shape[-1] != self.inputs:
            raise ValueError(f"rows of {x.shape[-1]} numbers do not fit a matrix with {self.inputs} inputs")
        hop, length = hop or self.inputs, x.shape[-1]
        rows = x.size // length * ((length - self.inputs) // hop + 1)
        y = empty(rows, self.outputs) if out is None else out.reshape(rows, self.outputs)
        bias = self.no_bias if bias is None else bias
        onto = NOTHING if onto is None else onto.reshape(y.shape)
        multiply_rows(x.ravel(), hop, length, self.panels, bias, onto, y)
        return y
