"""DNSMOS of a clip: over the official scorer's windows, and over windows that cover all of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.dnsmos_network import GRID, WINDOW, P808Network, QualityNetwork

type Coverage = Literal["official", "full"]


@dataclass(frozen=True)
class DnsmosScores:
    """Speech, background and overall quality after P.835, and overall quality after P.808. Each is 1 to 5."""

    sig: float
    bak: float
    ovrl: float
    p808: float


def window_starts(length: int, coverage: Coverage) -> list[int]:
    """The samples at which the windows of a clip start, once `extended`.

    The official scorer ends window i at int((i + 9.01) * 16000) and skips it where that rounds down:

    >>> [start // 16000 for start in window_starts(35 * 16000, "official")]
    [0, 1, 2, 3, 4, 5, 6, 24, 25]
    """
    if coverage not in ("official", "full"):
        raise InputError(f"coverage is 'official' or 'full', not {coverage!r}")
    if coverage == "full" and length >= WINDOW:
        last = length - WINDOW + -(length - WINDOW) % GRID
        return [*range(0, last, SAMPLE_RATE), last]
    count = int(_doubled(length) // SAMPLE_RATE - 9.01) + 1
    return [
        i * SAMPLE_RATE for i in range(count) if int((i + 9.01) * SAMPLE_RATE) - i * SAMPLE_RATE >= WINDOW
    ]


def _doubled(length: int) -> int:
    return length if length >= WINDOW else _doubled(2 * length)


def extended(wave: Tensor) -> Tensor:
    """Double (batch, samples) until a window fits. The last 20 ms are mirrored, for a window on the grid."""
    wave = wave.repeat(1, _doubled(wave.shape[1]) // wave.shape[1])
    return torch.cat([wave, wave[:, -GRID:].flip(1)], dim=1)


@cache
def dnsmos_networks(device: str) -> tuple[QualityNetwork, P808Network]:
    return QualityNetwork().to(device), P808Network().to(device)


def _scores(wave: npt.ArrayLike, coverages: Sequence[Coverage], device: str) -> list[DnsmosScores]:
    samples = np.asarray(wave, dtype=np.float32)
    if samples.ndim != 1 or not samples.size:
        raise InputError(f"DNSMOS needs one channel with at least one sample, not the shape {samples.shape}")
    if not np.isfinite(samples).all():
        raise InputError("DNSMOS cannot score NaN or infinite samples")
    wanted = [window_starts(len(samples), coverage) for coverage in coverages]
    starts = sorted(set().union(*wanted))
    networks = dnsmos_networks(device)
    with torch.no_grad():
        audio = extended(torch.tensor(samples, device=device)[None])
        windows = torch.cat([network(audio, starts)[0] for network in networks], dim=1).cpu().numpy()
    return [DnsmosScores(*windows[np.isin(starts, each)].mean(0, dtype=float).tolist()) for each in wanted]


def dnsmos(wave: npt.ArrayLike, coverage: Coverage = "official", device: str = "cpu") -> DnsmosScores:
    """Score 16 kHz audio. The official windows leave out everything from 15.01 s to 24 s, and the end."""
    return _scores(wave, [coverage], device)[0]


def dnsmos_both(wave: npt.ArrayLike, device: str = "cpu") -> tuple[DnsmosScores, DnsmosScores]:
    """The official and the full-coverage scores, for the price of the second."""
    official, full = _scores(wave, ["official", "full"], device)
    return official, full
