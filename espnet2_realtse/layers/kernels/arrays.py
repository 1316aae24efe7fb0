"""Between torch's tensors and the kernels' arrays, which share their memory."""

import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

type Array = np.ndarray

_NO_VALUES = np.empty(0, np.float32)


def empty(*shape: int, dtype: type[np.generic] = np.float32) -> Array:
    """An array that starts on a cache line. From NumPy, since it asks for huge pages for large ones."""
    memory = np.empty(math.prod(shape) + 32, dtype)
    return np.ndarray(shape, dtype, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % 64)


def array(x: Tensor) -> Array:
    """Contiguous, and float32 where autocast made it shorter."""
    if x.requires_grad:
        x = x.detach()
    return (x.float() if x.itemsize == 2 else x).contiguous().numpy()


_derived: dict[int, tuple[object, Array, Any]] = {}


def derived[T](weight: Tensor, derive: Callable[[Array], T]) -> T:
    """`derive(array(weight))`, kept until the weight changes or is freed. A weight has one such form."""
    key = id(weight)
    stamp, head, result = _derived.get(key, (None, _NO_VALUES, None))
    if stamp != _stamp(weight, head, derive):
        if stamp is None:
            weakref.finalize(weight, _derived.pop, key, None)
        values = array(weight)
        head, result = values.reshape(-1)[:16], derive(values)
        _derived[key] = _stamp(weight, head, derive), head, result
    return cast(T, result)


def _stamp(weight: Tensor, head: Array, derive: object) -> object:
    """torch's version count misses writes through `.data`, which the first few values give away."""
    return weight.data_ptr(), weight.is_inference() or weight._version, head.tobytes(), derive


def _arrays(values: tuple[Any, ...] | list[Any]) -> list[Any]:
    return [array(value) if isinstance(value, Tensor) else value for value in values]


def differentiable(
    forward: Callable[..., tuple[Array, ...]], backward: Callable[..., tuple[Array, ...]], outputs: int = 1
) -> Callable[..., Any]:
    """Join two functions of arrays into one of tensors. Its arguments are tensors, then plain values.

    `forward(training, *arguments)` returns `outputs` results, then whatever else `backward` needs.
    `backward(*arguments, *that, *gradients of the results)` returns the gradient of each tensor.
    """

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
            results = tuple(map(torch.from_numpy, forward(True, *_arrays(arguments))))
            tensors = [value for value in arguments if isinstance(value, Tensor)]
            ctx.count, ctx.values = len(tensors), arguments[len(tensors) :]
            ctx.save_for_backward(*tensors, *results[outputs:])
            return results[:outputs]

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
            saved = _arrays(ctx.saved_tensors)
            results = backward(*saved[: ctx.count], *ctx.values, *saved[ctx.count :], *_arrays(gradients))
            return (*map(torch.from_numpy, results), *[None] * len(ctx.values))

    def call(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            results = Function.apply(*arguments)
        else:
            results = tuple(map(torch.from_numpy, forward(False, *_arrays(arguments))[:outputs]))
        return results[0] if outputs == 1 else results

    return call
