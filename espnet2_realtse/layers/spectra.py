"""Arithmetic on spectra of (batch, frames, bins, 2), real and imaginary."""

import torch
from torch import Tensor

FLOOR = 1e-7
"""Keeps the gradient of a magnitude finite at zero. Far below 16-bit noise, so that level does not matter."""

_CONTRAST = 4


def magnitude(spectrum: Tensor) -> Tensor:
    """(batch, frames, bins, 1)."""
    return (spectrum.square().sum(3, keepdim=True) + FLOOR**2).sqrt()


def raise_magnitude(spectrum: Tensor, power: float) -> Tensor:
    return spectrum if power == 1 else spectrum * magnitude(spectrum) ** (power - 1)


def levels(magnitudes: Tensor, extra: Tensor, power: float) -> Tensor:
    """The compressed magnitudes, then the contrast with them of each `extra` plane, such as a TF-map.

    That difference tells the voices apart, and is so small that a network is slow to find it. The enrollment
    has zeros for those planes, and gets no contrast.
    """
    size = magnitudes**power
    contrast = torch.where(extra > 0, extra.float().clamp(min=FLOOR) ** power - size, 0.0)
    return torch.cat([size, _CONTRAST * contrast], dim=3)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    """Complex numbers, whose last axis holds all the real parts and then all the imaginary ones."""
    (a, b), (c, d) = x.chunk(2, dim=3), y.chunk(2, dim=3)
    return torch.cat([a * c - b * d, a * d + b * c], dim=3)


def multiply_conjugate(x: Tensor, y: Tensor) -> Tensor:
    (a, b), (c, d) = x.chunk(2, dim=3), y.chunk(2, dim=3)
    return torch.cat([a * c + b * d, b * c - a * d], dim=3)
