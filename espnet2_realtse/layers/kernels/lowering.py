"""Running a module on arrays, with its products in int16 and without gradients.

A streaming block is hundreds of small operations, and torch's tensors and modules add microseconds to each.
So a module gets a twin: the layers below become kernels with their weights bound, and whatever is built of
them keeps its own `forward`. That may use only what tensors and arrays share, such as `+` and `reshape`.
"""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from torch import Tensor, nn

from espnet2_realtse.layers.attention import CausalAttention, FrameProjection
from espnet2_realtse.layers.bands import BandLinear, ToBands, ToBins
from espnet2_realtse.layers.convolution import CausalConv, Depthwise, Fold
from espnet2_realtse.layers.kernels import (
    activations,
    bands,
    causal_attention,
    convolution,
    depthwise,
    injection,
    linear,
    norms,
    sru,
    tokens,
)
from espnet2_realtse.layers.kernels.arrays import Array, array, derived, tensor, to_arrays, to_tensors
from espnet2_realtse.layers.norms import CumulativeNorm, LayerNorm
from espnet2_realtse.layers.products import Linear
from espnet2_realtse.layers.resolution import Injection
from espnet2_realtse.layers.sru import GroupedSru


def _in_turn(twins: list[Callable[[Array], Array]], x: Array) -> Array:
    for twin in twins:
        x = twin(x)
    return x


def _softmax(axis: int, x: Array) -> Array:
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


_LAYERS: dict[type[nn.Module], Callable[[Any], Callable[..., Any]]] = {
    BandLinear: linear.Bound,
    CausalAttention: causal_attention.bind,
    CausalConv: convolution.bind_causal,
    CumulativeNorm: norms.bind_cumulative,
    Depthwise: depthwise.Bound,
    Fold: convolution.bind_fold,
    FrameProjection: tokens.bind,
    GroupedSru: sru.bind,
    Injection: injection.bind,
    LayerNorm: norms.bind_layer_norm,
    Linear: linear.Bound,
    ToBands: bands.bind_to_bands,
    ToBins: bands.bind_to_bins,
    nn.Sequential: lambda parts: functools.partial(_in_turn, [_lower(part) for part in parts]),
    nn.Softmax: lambda layer: functools.partial(_softmax, layer.dim),
    nn.Tanh: lambda _: activations.squash,
    nn.ReLU: lambda _: lambda x: np.maximum(x, 0),
}


def _lower(module: nn.Module) -> Any:
    """A function of arrays, with the module's settings, weights and parts as its attributes."""
    kind = type(module)
    if kind is nn.ModuleList:
        return [_lower(part) for part in module.children()]
    if kind in _LAYERS:
        twin = _LAYERS[kind](module)
    else:

        def twin(*arguments: object) -> Any:
            return kind.forward(twin, *arguments)

        vars(twin).update({name: value for name, value in vars(module).items() if not name.startswith("_")})
        vars(twin).update({name: _lower(part) for name, part in module.named_children()})
        methods = {name: value for name, value in vars(kind).items() if isinstance(value, FunctionType)}
        vars(twin).update({name: MethodType(method, twin) for name, method in methods.items()})
    vars(twin).update({name: array(weight) for name, weight in module.named_parameters(recurse=False)})
    return twin


def run(module: nn.Module, *arguments: object) -> Any:
    """`module(*arguments)`."""
    return to_tensors(derived(module, _lower)(*to_arrays(arguments)))


def step(module: nn.Module, x: Tensor, state: Any, position: int, extra: Tensor | None) -> tuple[Tensor, Any]:
    """`run` for a pass. Its state stays arrays, and only a stream's start checks every weight for changes."""
    starts = isinstance(state[0], Tensor)
    twin, state = derived(module, _lower, in_full=starts), to_arrays(state) if starts else state
    y, state = twin(array(x), state, position, None if extra is None else array(extra))
    return tensor(y), state
