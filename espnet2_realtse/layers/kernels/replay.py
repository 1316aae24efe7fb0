"""Checkpointing whose first pass is inference, since those kernels are fused and keep nothing."""

import contextvars
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from espnet2_realtse.layers.kernels.arrays import to_tensors


class _Replayed(torch.autograd.Function):
    """`run` maps a list of tensors to another, and also reads the weights that follow the `count` inputs."""

    @staticmethod
    def forward(
        ctx: Any, run: Callable[..., list[Tensor]], count: int, *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.run, ctx.weights, ctx.context = run, tensors[count:], contextvars.copy_context()
        ctx.autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
        ctx.save_for_backward(*tensors[:count])
        ctx.set_materialize_grads(False)
        return tuple(run(tensors[:count]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs = [x.detach().requires_grad_(x.requires_grad) for x in ctx.saved_tensors]
        with torch.enable_grad(), torch.autocast("cpu", *ctx.autocast):
            pairs = zip(ctx.context.run(ctx.run, inputs), gradients, strict=True)
        live = [(y, d_y) for y, d_y in pairs if d_y is not None and y.requires_grad]
        outputs, d_outputs = [y for y, _ in live], [d_y for _, d_y in live]
        sources = [*inputs, *ctx.weights]
        wanted = [source for source in sources if source.requires_grad]
        found = iter(torch.autograd.grad(outputs, wanted, d_outputs, allow_unused=True))
        return None, None, *(next(found) if source.requires_grad else None for source in sources)


def replayed(module: nn.Module, function: Callable[..., Any], *inputs: object) -> Any:
    """`function(*inputs)`, for a function that reads no other tensors with gradients but the module's."""
    leaves, layout = tree_flatten(inputs)
    given, others = _tensors(leaves), _hollow(leaves)
    result: list[Any] = []  # All of the function's result but its tensors.

    def run(tensors: list[Tensor]) -> list[Tensor]:
        outputs, shape = tree_flatten(to_tensors(function(*tree_unflatten(_fill(others, tensors), layout))))
        result[:] = _hollow(outputs), shape
        return _tensors(outputs)

    outputs = _Replayed.apply(run, len(given), *given, *module.parameters())
    return tree_unflatten(_fill(result[0], outputs), result[1])


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _hollow(leaves: list[Any]) -> list[Any]:
    """With the type `Tensor` in place of each tensor, which would otherwise stay in memory."""
    return [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def _fill(hollow: list[Any], tensors: list[Tensor]) -> list[Any]:
    rest = iter(tensors)
    return [next(rest) if leaf is Tensor else leaf for leaf in hollow]
