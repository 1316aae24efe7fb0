"""Two ways to hold less in memory: working in tiles, and recomputing activations."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from espnet2_realtse.layers import kernels


def in_tiles(function: Callable[[Tensor], Tensor], x: Tensor, dim: int, size: int) -> Tensor:
    """`function(x)`, for a function that treats the entries along `dim` separately.

    On a CPU, a large temporary costs a page fault for every 4 kB and leaves the cache, so the work is done
    in tiles of at most `size` entries.
    """
    if not kernels.fit(x) or x.shape[dim] <= size:
        return function(x)
    return torch.cat([function(tile) for tile in x.chunk(-(-x.shape[dim] // size), dim)], dim)


def checkpointed(enabled: bool, function: Callable[..., Any], *inputs: object) -> Any:
    """`function(*inputs)`. If `enabled`, the backward pass recomputes its activations."""
    if enabled and torch.is_grad_enabled():
        return checkpoint(function, *inputs, use_reentrant=False)
    return function(*inputs)
