"""From bins to bands and back, as int16 products. See `layers.bands`. Inference only."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels.arrays import Array, empty
from espnet2_realtse.layers.kernels.linear import Bound


def _groups(layer: Any) -> list[tuple[Bound, slice, slice, tuple[int, int]]]:
    """For each group its product, its bins, its bands, and their count and width."""
    found, bins, bands = [], slice(0), slice(0)
    for linear, (count, width) in zip(layer, layer.groups, strict=True):
        bins, bands = slice(bins.stop, bins.stop + count * width), slice(bands.stop, bands.stop + count)
        found.append((Bound(linear), bins, bands, (count, width)))
    return found


def bind_to_bands(layer: Any) -> Callable[[Array], Array]:
    groups = _groups(layer)
    highest, _, all_bands, _ = groups[-1]

    def call(planes: Array) -> Array:
        frames = planes.shape[:2]
        y = empty(*frames, all_bands.stop, highest.outputs)
        for linear, bins, bands, (count, width) in groups:
            part = planes[:, :, bins].reshape(*frames, count, width, -1).transpose(2, 0, 1, 4, 3)
            y[:, :, bands] = linear(part.reshape(count, *frames, linear.inputs)).transpose(1, 2, 0, 3)
        return y

    return call


def bind_to_bins(layer: Any) -> Callable[[Array], Array]:
    groups, planes = _groups(layer), layer.planes

    def call(x: Array) -> Array:
        frames, parts = x.shape[:2], []
        for linear, _, bands, (count, width) in groups:
            part = linear(x[:, :, bands].transpose(2, 0, 1, 3)).reshape(count, *frames, planes, width)
            parts.append(part.transpose(1, 2, 0, 4, 3).reshape(*frames, -1, planes))
        return np.concatenate(parts, 2)

    return call
