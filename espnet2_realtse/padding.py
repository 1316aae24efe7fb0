"""Statistics of batches whose items are padded on the right. They are float32 and ignore the padding."""

import torch
from torch import Tensor


def valid_mask(lengths: Tensor, size: int) -> Tensor:
    """(batch, size), true where an item has not ended.

    >>> valid_mask(torch.tensor([1, 3]), 3).tolist()
    [[True, False, False], [True, True, True]]
    """
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def masked_mean(values: Tensor, valid: Tensor, dim: int | tuple[int, ...]) -> Tensor:
    """The mean over `dim`, which is kept, of the values where `valid` (with as many axes) is true."""
    share = valid.float().mean(dim, keepdim=True)
    return torch.where(valid, values.float(), 0.0).mean(dim, keepdim=True) / share.clamp(min=1e-12)


def standardiser(values: Tensor, valid: Tensor, dim: int, eps: float) -> tuple[Tensor, Tensor]:
    """The mean of the valid frames along `dim`, with all later axes, and the scale for unit variance.

    They come from each frame's moments, since every temporary of the values' size must be paged in.
    """
    later = tuple(range(dim + 1, values.ndim))
    spreads, centres = torch.var_mean(values.float(), later, correction=0, keepdim=True)
    mean = masked_mean(centres, valid, dim)
    return mean, (masked_mean(spreads + (centres - mean).square(), valid, dim) + eps).rsqrt()


def masked_softmax(scores: Tensor, valid: Tensor, dim: int = -1) -> Tensor:
    return torch.where(valid, scores.float(), -1e30).softmax(dim)
