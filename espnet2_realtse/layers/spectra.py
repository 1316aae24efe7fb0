"""Arithmetic on spectra of (batch, frames, bins, 2), real and imaginary.

It also takes NumPy arrays: see `layers.kernels.lowering`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

FLOOR = 1e-7
"""Keeps the gradient of a magnitude finite at zero. Far below 16-bit noise, so that level does not matter."""

_CONTRAST = 4


def library(x: Tensor) -> Any:
    """torch or NumPy, for the functions that both have."""
    return np if isinstance(x, np.ndarray) else torch


def halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Of the last axis."""
    half = x.shape[3] // 2
    return x[..., :half], x[..., half:]


def power(spectrum: Tensor) -> Tensor:
    """(batch, frames, bins, 1). A sum over so short an axis would take several times as long."""
    real, imaginary = halves(spectrum * spectrum)
    return real + imaginary


def magnitude(spectrum: Tensor) -> Tensor:
    return library(spectrum).sqrt(power(spectrum) + FLOOR**2)


def raise_magnitude(spectrum: Tensor, exponent: float) -> Tensor:
    return spectrum if exponent == 1 else spectrum * magnitude(spectrum) ** (exponent - 1)


def levels(magnitudes: Tensor, extra: Tensor, exponent: float) -> Tensor:
    """The compressed magnitudes, then the contrast with them of each `extra` plane, such as a TF-map.

    That difference tells the voices apart, and is so small that a network is slow to find it. The enrollment
    has zeros for those planes, and gets no contrast.
    """
    xp, size = library(magnitudes), magnitudes**exponent
    contrast = xp.where(extra > 0, extra.clip(min=FLOOR) ** exponent - size, 0.0)
    return xp.concatenate([size, _CONTRAST * contrast], 3)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    """Complex numbers, whose last axis holds all the real parts and then all the imaginary ones."""
    (a, b), (c, d) = halves(x), halves(y)
    return library(x).concatenate([a * c - b * d, a * d + b * c], 3)


def multiply_conjugate(x: Tensor, y: Tensor) -> Tensor:
    (a, b), (c, d) = halves(x), halves(y)
    return library(x).concatenate([a * c + b * d, b * c - a * d], 3)
