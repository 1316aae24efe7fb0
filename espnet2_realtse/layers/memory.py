"""Three ways to spend less on memory: reusing it, working in tiles, and recomputing activations."""

import contextlib
import contextvars
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.threads import spread

WORTH_THREADS = 2**19
"""An input with fewer numbers is done before threads have started."""

_WORTH_RECYCLING = 2**22  # The allocator itself reuses smaller arrays.

_spares: contextvars.ContextVar[list[np.ndarray] | None] = contextvars.ContextVar("spares", default=None)


@contextlib.contextmanager
def recycling() -> Iterator[None]:
    """In this thread, `feature_map` reuses the memory of freed maps. Fresh memory must first be paged in."""
    token = _spares.set([])
    try:
        yield
    finally:
        _spares.reset(token)


def _take(spares: list[np.ndarray], size: int) -> np.ndarray:
    """Spares of other sizes are freed. Threads share the list, so it may run empty at any time."""
    with contextlib.suppress(IndexError):
        while True:
            if (memory := spares.pop()).size == size:
                return memory
    return kernels.arrays.empty(size)


def feature_map(*shape: int) -> np.ndarray:
    """An empty float32 array, for a result that may be large."""
    spares, size = _spares.get(), math.prod(shape)
    if spares is None or size < _WORTH_RECYCLING:
        return kernels.arrays.empty(*shape)
    memory = _take(spares, size)
    lent = np.asarray(memory.data)  # Its views keep it alive, which those of `memory[:]` would not.
    weakref.finalize(lent, spares.append, memory)
    return lent.reshape(shape)


def in_tiles(function: Callable[[Tensor], Tensor], x: Tensor, dim: int, size: int) -> Tensor:
    """`function(x)`, for a function that treats the entries along `dim` separately and gives float32.

    On a CPU, a large temporary costs a page fault for every 4 kB and leaves the cache, so the work is done
    in tiles of `size` entries. In inference, the threads share the tiles.
    """
    if not kernels.fit(x):
        return function(x)
    threads, count = torch.get_num_threads(), x.shape[dim]
    if torch.is_grad_enabled():  # torch's own threads share each tile
        size *= threads
    elif x.numel() >= WORTH_THREADS:
        # However many threads work, together they hold no more than two full tiles.
        size = min(size, -(-min(count, 2 * size) // threads))
    if count <= size:
        return function(x)
    if torch.is_grad_enabled():
        return torch.cat([function(tile) for tile in x.split(size, dim)], dim)
    for index, tile in enumerate(spread(function, x.split(size, dim))):
        if index == 0:
            y = torch.from_numpy(feature_map(*tile.shape[:dim], count, *tile.shape[dim + 1 :]))
        y.narrow(dim, index * size, tile.shape[dim]).copy_(tile)
    return y


def checkpointed(enabled: bool, function: Callable[..., Any], *inputs: object) -> Any:
    """`function(*inputs)`. If `enabled`, the backward pass recomputes its activations.

    A module or its method must read no tensors that need gradients, beyond `inputs` and the module's weights.
    """
    if not (enabled and torch.is_grad_enabled()):
        return function(*inputs)
    owner = getattr(function, "__self__", function)
    if isinstance(owner, nn.Module) and isinstance(inputs[0], Tensor) and kernels.fit_training(inputs[0]):
        return kernels.replay.replayed(owner, function, *inputs)
    # The backward pass runs outside `computing`, and must still take the same kernels.
    return checkpoint(contextvars.copy_context().run, function, *inputs, use_reentrant=False)
