"""CPU kernels in numba, and the rule for when a layer uses one in place of its plain torch form.

A layer asks one of the `fit` functions, then calls `kernels.<module>.<function>`. The modules load on first
use, so that whoever runs no kernel does not import numba.
"""

import contextlib
import importlib.util
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from espnet2_realtse.layers.precision import is_reduced

LANES = 8
"""Numbers in a vector. Most kernels need a channel count that is a multiple of this."""

PANEL = 16
"""The int16 products need matrices whose sides are multiples of this."""

_enabled = True


@contextlib.contextmanager
def plain_forms() -> Iterator[None]:
    """Switch the kernels off, in all threads. For tests and benchmarks."""
    global _enabled
    before, _enabled = _enabled, False
    try:
        yield
    finally:
        _enabled = before


def fit(x: Tensor, channels: int = LANES) -> bool:
    """Whether kernels can take `x`: it holds real numbers on the CPU, and nothing is recording a graph.

    Arrays reach a layer only through `lowering.run`, whose caller has asked already.
    """
    return isinstance(x, np.ndarray) or (
        not torch.compiler.is_compiling()
        and _enabled
        and channels % LANES == 0
        and type(x) is Tensor
        and x.is_cpu
        and x.dtype is not torch.float64
        and not torch._C._is_tracing()
    )


def fit_inference(x: Tensor, channels: int = LANES) -> bool:
    """`fit`, for kernels that have no backward pass."""
    return not torch.is_grad_enabled() and fit(x, channels)


def _fit_int16(x: Tensor, widths: tuple[int, ...]) -> bool:
    return fit(x) and is_reduced() and math.gcd(PANEL, *widths) == PANEL


def fit_products(x: Tensor, *widths: int) -> bool:
    """`fit_inference`, for int16 products with matrices of these widths, if the precision allows them."""
    return not torch.is_grad_enabled() and _fit_int16(x, widths)


def fit_training(x: Tensor, *widths: int) -> bool:
    """Likewise with gradients. These products use one thread, so torch's on three or more are faster."""
    return torch.is_grad_enabled() and _fit_int16(x, widths) and torch.get_num_threads() <= 2


def fit_either(x: Tensor, *widths: int) -> bool:
    """`fit_products` or `fit_training`, for products that have a backward pass too."""
    return (fit_training if torch.is_grad_enabled() else fit_products)(x, *widths)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not importlib.util.find_spec(f"{__name__}.{name}"):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
