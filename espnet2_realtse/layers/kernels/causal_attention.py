"""A whole `layers.attention.CausalAttention` in one call, with one product for queries, keys and values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet2_realtse.layers.kernels.arrays import Array, array, empty
from espnet2_realtse.layers.kernels.attention import SHORT, Cache, attend_in_cache, extend_cache
from espnet2_realtse.layers.kernels.compiler import kernel, pasted, routine
from espnet2_realtse.layers.kernels.linear import pad
from espnet2_realtse.layers.kernels.matrix import Matrix, multiply_rows
from espnet2_realtse.layers.kernels.simd import view
from espnet2_realtse.layers.kernels.tokens import Tokeniser, fill_tokens, join_heads, tokeniser

type Product = tuple[Array, Array]
"""A matrix's panels, and its bias."""

# As kernels, they would each be assembled by themselves too.
_attend, _tokenise = routine(attend_in_cache.py_func), routine(fill_tokens.py_func)


@pasted
def _project(x: Array, product: Product, room: Array) -> Array:
    """From (batch, frames, bins, channels) to (batch, frames, bins * outputs), in `room`."""
    (batch, frames, bins, channels), (panels, bias) = x.shape, product
    y = view(room, batch * frames * bins, len(bias))
    multiply_rows(view(x, x.size), channels, channels, panels, bias, y[:0], y)
    return view(room, batch, frames, bins * len(bias))


@kernel
def _run(
    x: Array, products: tuple[Product, Product], parts: tuple[Tokeniser, ...], cache: Cache, window: int,
    rooms: Array, y: Array,
) -> None:  # fmt: skip
    """`parts` are for the queries, the keys, the values and the output. On the way, `y` holds the values."""
    (batch, frames, bins, channels), (heads, _, size) = x.shape, parts[0][2].shape
    projected = _project(x, products[0], rooms[0])
    queries, keys = view(rooms[1], batch, heads, frames, size), view(rooms[2], batch, heads, frames, size)
    values = view(y, batch, heads, frames, bins * channels // heads)
    for index, part in enumerate((queries, keys, values)):
        _tokenise(projected, *parts[index], part)
    _attend(queries, keys, values, cache, window, values)
    joined = view(rooms[1], batch, frames, bins, channels)
    join_heads(values, joined)
    _tokenise(_project(joined, products[1], rooms[0]), *parts[3], view(y, batch, 1, frames, bins * channels))


def _bind_projections(*layers: Any) -> tuple[Product, list[Tokeniser]]:
    weight = np.concatenate([array(layer.linear.weight) for layer in layers])
    bias = np.concatenate([array(layer.linear.bias) for layer in layers])
    matrix, starts = Matrix(weight), np.cumsum([0, *(layer.linear.out_features for layer in layers)])
    parts = [tokeniser(x, matrix.outputs, int(start)) for x, start in zip(layers, starts, strict=False)]
    return (matrix.panels, pad(bias)), parts


def bind(layer: Any) -> Callable[[Array, Any], tuple[Array, Any]]:
    first, inputs = _bind_projections(layer.query, layer.key, layer.value)
    last, outputs = _bind_projections(layer.output)
    products, parts, window = (first, last), (*inputs, *outputs), layer.window
    frame, projected = (layer.bins, layer.output.linear.in_features), layer.bins * len(first[1])
    sizes = layer.key.weight.shape[2], layer.value.weight.shape[2]

    def call(x: Array, state: Any) -> tuple[Array, Any]:
        (batch, frames), (keys, values) = x.shape[:2], state
        if x.shape[2:] != frame or batch != len(keys) or (keys.shape[3], values.shape[3]) != sizes:
            raise ValueError(f"input of {x.shape} does not fit past keys of {keys.shape}")
        cache, *kept = extend_cache(SHORT, keys, values, frames, window)
        rooms, y = empty(3, batch * frames * projected), empty(*x.shape)
        _run(np.ascontiguousarray(x), products, parts, cache, window, rooms, y)
        return y, type(state)(*kept)

    return call
