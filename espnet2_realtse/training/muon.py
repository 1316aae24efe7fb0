"""Muon (Jordan et al., 2024): momentum, made orthogonal for each weight matrix, and AdamW for the rest.

torch's own Muon takes only two-dimensional weights, one at a time. Ours also takes convolutions and grouped
SRUs, and treats all matrices of one shape in one batch, since small models are bound by kernel launches.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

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


class Muon(torch.optim.AdamW):
    """The first group is AdamW's. Each further one holds the matrices of one `shape`."""

    def __init__(self, model: nn.Module, lr: float = 1e-3, weight_decay: float = 0.01) -> None:
        by_shape = defaultdict(list)
        for module in model.modules():
            for weight in module.parameters(recurse=False):
                shape = _matrix_shape(module, weight)
                by_shape[shape and (weight.shape, shape)].append(weight)
        groups: list[dict[str, Any]] = [{"params": by_shape.pop(None, [])}]
        groups += [{"params": weights, "shape": key[1]} for key, weights in by_shape.items() if key]
        super().__init__(groups, lr, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)
        self.register_step_pre_hook(Muon._step_matrices)

    @torch.no_grad()
    def _step_matrices(self, *_: Any) -> None:
        """Runs before AdamW's step, and takes the matrices' gradients away from it."""
        for group in self.param_groups[1:]:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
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
