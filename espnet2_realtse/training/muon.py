"""Muon (Jordan et al., 2024): momentum, made orthogonal for each weight matrix, and AdamW for the rest.

torch's own Muon takes only two-dimensional weights, one at a time. Ours also takes convolutions and grouped
SRUs, and treats all matrices of one shape in one batch, since small models are bound by kernel launches.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from espnet2_realtse.errors import suggest
from espnet2_realtse.layers.bands import BandLinear
from espnet2_realtse.layers.sru import SruLayer

MOMENTUM = 0.95
# Brings an orthogonal update to the typical size of AdamW's, so that one rate serves both (Liu et al., 2025).
ADAMW_SIZE = 0.2
# Thinner matrices read or write the spectrum itself, where directions should not be evened out.
MIN_SIDE = 8


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of (count, rows, columns) near to 1, by five Newton-Schulz steps."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _matrix_shape(module: nn.Module, weight: Tensor) -> tuple[int, ...] | None:
    """Rows and columns, if the weight is a matrix that mixes channels, or one for each group."""
    if isinstance(module, SruLayer | BandLinear) and weight.ndim == 3:
        return tuple(weight.shape[1:])
    dense = (nn.Linear, nn.LSTM, nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d)
    if isinstance(module, dense) and weight.ndim > 1 and min(weight.shape[:2]) >= MIN_SIDE:
        return len(weight), weight[0].numel()
    return None


def _rate_factor(name: str, factors: Mapping[str, float]) -> float:
    """That of the innermost module around `name` that has one."""
    return factors.get(name, _rate_factor(name.rpartition(".")[0], factors) if name else 1.0)


class Muon(torch.optim.AdamW):
    """A group with a `shape` holds matrices of that shape. The other groups are AdamW's.

    Args:
        lr_factors: Multiples of `lr`, by the name of a module. A new layer needs more than trained ones.
        decay_matrices_only: Gains and biases get no weight decay.
    """

    def __init__(
        self,
        model: nn.Module,
        lr: float = 1e-3,
        weight_decay: float = 0.01,
        lr_factors: Mapping[str, float] | None = None,
        *,
        decay_matrices_only: bool = False,
    ) -> None:
        modules, factors = dict(model.named_modules()), dict(lr_factors or {})
        for name, factor in factors.items():
            if name not in modules:
                raise ValueError(f"lr_factors: {name!r} names no module; {suggest(name, modules)}")
            if not factor >= 0:
                raise ValueError(f"lr_factors: the factor of {name} must be 0 or more")
        alike = defaultdict(list)
        for name, module in modules.items():
            for weight in module.parameters(recurse=False):
                shape = _matrix_shape(module, weight)
                alike[_rate_factor(name, factors), shape, shape and weight.shape].append(weight)
        plain = {"weight_decay": 0.0} if decay_matrices_only else {}
        groups = [
            {"params": weights, "lr": lr * factor} | ({"shape": shape} if shape else plain)
            for (factor, shape, _), weights in alike.items()
        ]
        groups.sort(key=lambda group: "shape" in group)  # the order in which checkpoints hold them
        super().__init__(groups, lr, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)
        self.register_step_pre_hook(Muon._step_matrices)

    @torch.no_grad()
    def _step_matrices(self, *_: Any) -> None:
        """Runs before AdamW's step, and takes the matrices' gradients away from it."""
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights or "shape" not in group:
                continue
            gradients = torch.stack([weight.grad for weight in weights]).reshape(-1, *group["shape"])
            momentum = group.get("momentum", torch.zeros_like(gradients)).to(gradients.device)
            group["momentum"] = momentum = momentum.lerp(gradients, 1 - MOMENTUM)
            updates = orthogonalise(gradients.lerp(momentum, MOMENTUM)).reshape(-1, *weights[0].shape)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            rate = group["lr"] * ADAMW_SIZE * max(group["shape"]) ** 0.5
            torch._foreach_add_(weights, updates.unbind(0), alpha=-rate)
            for weight in weights:
                weight.grad = None
