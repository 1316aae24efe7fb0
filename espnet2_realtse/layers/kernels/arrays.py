"""Between torch's tensors and the kernels' arrays, which share their memory."""

import ctypes
import math
import operator
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

type Array = np.ndarray


def aligned(*shape: int, dtype: type[np.generic] = np.float32) -> Array:
    """An array that starts on a cache line. From NumPy, since it asks for huge pages for large ones."""
    memory = np.empty(math.prod(shape) + 32, dtype)
    return np.ndarray(shape, dtype, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % 64)


def empty(*shape: int, dtype: type[np.generic] = np.float32) -> Array:
    """For results. A small one is read too seldom to repay the time that aligning it takes."""
    return np.empty(shape, dtype) if math.prod(shape) < 2**15 else aligned(*shape, dtype=dtype)


def tensor(x: Array) -> Tensor:
    """It remembers `x`, since the next kernel would spend longer asking torch for it than computing."""
    result = torch.from_numpy(x)
    result.__dict__["array"] = result.data_ptr(), x
    return result


def _view(x: Tensor) -> Array:
    """As float32 where autocast made it shorter."""
    if (known := x.__dict__.get("array")) and known[0] == x.data_ptr():
        return known[1]
    if x.requires_grad:
        x = x.detach()
    return (x.float() if x.itemsize == 2 else x).numpy()


def array(x: Tensor) -> Array:
    """Contiguous. torch copies faster than NumPy does, and on all its threads."""
    return _view(x.contiguous())


def _convert(tree: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(tree, tuple):
        parts = [convert(part) if isinstance(part, kind) else _convert(part, kind, convert) for part in tree]
        return tuple.__new__(type(tree), parts)
    return convert(tree) if isinstance(tree, kind) else tree


def to_arrays(tree: Any) -> Any:
    """Of tensors in nested (named) tuples. They keep their strides."""
    return _convert(tree, Tensor, _view)


def to_tensors(tree: Any) -> Any:
    """float16 becomes float32, or a gradient for it would be float16 too, and underflow."""
    return _convert(tree, np.ndarray, lambda x: tensor(x.astype(np.float32) if x.dtype == np.float16 else x))


class _Watch:
    """Tells whether weights have changed. A pass has a hundred, so the loops are left to `map`."""

    def __init__(self, tables: list[dict[str, Any]]) -> None:
        places = [(table, name) for table in tables for name in table if table[name] is not None]
        self.tables, self.names = [table for table, _ in places], [name for _, name in places]
        weights = [table[name] for table, name in places]
        self.counted = [weight for weight in weights if not weight.is_inference()]
        # torch's version count misses writes through `.data`, which a weight's first few values give away.
        self.heads = [array(weight.detach()).reshape(-1)[:16].data for weight in weights]
        self.first = self.stamps()

    def stamps(self) -> tuple[object, ...]:
        addresses = list(map(_address, map(operator.getitem, self.tables, self.names)))
        return addresses, list(map(_version, self.counted)), b"".join(self.heads)


_address, _version = operator.methodcaller("data_ptr"), operator.attrgetter("_version")
_derived: dict[Hashable, tuple[_Watch, _Watch, Any]] = {}
_deriving = threading.RLock()


def _is_current(key: Hashable, in_full: bool = True) -> bool:
    return key in _derived and (watch := _derived[key][in_full]).first == watch.stamps()


def derived[T](
    source: Tensor | nn.Module, derive: Callable[..., T], *settings: Hashable, in_full: bool = True
) -> T:
    """`derive(module or weight's array, *settings)`, kept until a weight changes or the source is freed.

    Unless `in_full`, only the module's own weights are checked, and not those of its parts.
    """
    key = id(source), derive, settings
    if not _is_current(key, in_full):
        with _deriving:  # Or each thread would make a copy of its own, at the same time.
            if key not in _derived:
                weakref.finalize(source, _derived.pop, key, None)
            if not _is_current(key):
                _derived[key] = _derive(source, lambda weights: derive(weights, *settings))
    return cast(T, _derived[key][2])


def _derive(source: Tensor | nn.Module, derive: Callable[[Any], Any]) -> tuple[_Watch, _Watch, Any]:
    tables: list[dict[str, Any]]
    if isinstance(source, Tensor):
        tables, result = [{"": weakref.proxy(source)}], derive(array(source))
    else:
        tables, result = [part._parameters for part in source.modules()], derive(source)
    return _Watch(tables[:1]), _Watch(tables), result


def _arrays(values: tuple[Any, ...] | list[Any]) -> list[Any]:
    return [array(value) if isinstance(value, Tensor) else value for value in values]


def _contiguous(value: Any) -> Any:
    return np.ascontiguousarray(value) if isinstance(value, np.ndarray) else value


def differentiable(
    forward: Callable[..., tuple[Array, ...]], backward: Callable[..., tuple[Array, ...]], outputs: int = 1
) -> Callable[..., Any]:
    """Join two functions of arrays into one of tensors (or of arrays), followed by plain values.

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
            # The gradient of two inputs must be one tensor, or torch might add to it in place.
            tensors = {id(result): torch.from_numpy(result) for result in results}
            return (*(tensors[id(result)] for result in results), *[None] * len(ctx.values))

    def call(*arguments: Any) -> Any:
        results: tuple[Any, ...]
        if isinstance(arguments[0], np.ndarray):
            results = forward(False, *map(_contiguous, arguments))[:outputs]
        elif torch.is_grad_enabled():
            results = Function.apply(*arguments)
        else:
            results = tuple(map(tensor, forward(False, *_arrays(arguments))[:outputs]))
        return results[0] if outputs == 1 else results

    return call
