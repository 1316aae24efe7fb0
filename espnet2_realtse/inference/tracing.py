"""From a function of tensors to an ONNX graph.

This uses torch's TorchScript exporter. The newer one reasons about every size symbolically, which takes it
about half a minute for one of SwiftNet's passes, and longer for an LSTM over a free length.
"""

import io
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.parser
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from espnet2_realtse.layers.sru_onnx import CELLS_FUNCTION

OPSET = 17


def _rfft(x: Tensor) -> Tensor:
    """A matrix product, which every runtime has. Complex numbers become a last axis of two."""
    basis = np.fft.rfft(np.eye(int(x.shape[-1]))).astype(np.complex64).view(np.float32)
    return _unflatten(x @ torch.from_numpy(basis), -1, (basis.shape[1] // 2, 2))


def _irfft(x: Tensor, n: int) -> Tensor:
    basis = np.fft.irfft(np.eye(2 * int(x.shape[-2])).view(np.complex128), n).astype(np.float32)
    return x.flatten(x.ndim - 2) @ torch.from_numpy(basis)


def _unfold(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    index = torch.arange(0, x.shape[axis] - size + 1, step)[:, None] + torch.arange(size)
    return _movedim(x[(slice(None),) * axis + (index,)], axis + 1, -1)


def _unflatten(x: Tensor, axis: int, sizes: Sequence[int]) -> Tensor:
    axis, shape = axis % x.ndim, tuple(x.shape)
    return x.reshape(*shape[:axis], *sizes, *shape[axis + 1 :])


def _movedim(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return x.permute(order)


def _split_at(x: Tensor, points: list[int], dim: int) -> list[Tensor]:
    return [
        x.narrow(dim, start, end - start) for start, end in itertools.pairwise([0, *points, x.shape[dim]])
    ]


def _full(size: Sequence[int], value: Any, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    return torch.full(size, value, dtype=dtype or torch.as_tensor(value).dtype, **options)


def _layer_norm(x: Tensor, shape: Sequence[int], **options: Any) -> Tensor:
    return F.layer_norm(x, [int(size) for size in shape], **options)


# What the exporter lacks, or has only for sizes that are known in advance.
_STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.fft.rfft: _rfft,
    torch.fft.irfft: _irfft,
    torch.view_as_real: lambda x: x,
    torch.view_as_complex: lambda x: x,
    Tensor.unfold: _unfold,
    Tensor.unflatten: _unflatten,
    Tensor.movedim: _movedim,
    Tensor.mT.__get__: lambda x: x.transpose(-1, -2),  # type: ignore[attr-defined]
    Tensor.tensor_split: _split_at,
    torch.full: _full,
    F.layer_norm: _layer_norm,
}


class _StandIns(TorchFunctionMode):
    def __torch_function__(self, function: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        return _STAND_INS.get(function, function)(*args, **(options or {}))


class _Graph(nn.Module):
    def __init__(self, weights: nn.Module, function: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.weights, self.function = weights, function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with _StandIns():
            return tuple(self.function(*inputs))


def trace(
    weights: nn.Module,
    function: Callable[..., Sequence[Tensor]],
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Mapping[int, str]],
) -> onnx.ModelProto:
    """Record `function` on example inputs. `free_axes` names the axes that may have other sizes."""
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # that a trace may not generalise, which the caller tests
        torch.onnx.export(
            _Graph(weights, function).eval(),
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=OPSET,
            autograd_inlining=False,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    model.functions.append(onnx.parser.parse_function(CELLS_FUNCTION))
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[1:]
    # The exporter drops inputs that nothing reads, but callers hand on all that they were given.
    for name in inputs.keys() - {value.name for value in model.graph.input}:
        kind = onnx.helper.np_dtype_to_tensor_dtype(inputs[name].numpy().dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, [None] * inputs[name].ndim))
    return model
