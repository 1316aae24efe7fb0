"""Projecting a close-talk signal onto a far-field channel: a delay, then a causal Wiener filter."""

from typing import NamedTuple

import numpy as np

from espnet2_realtse.audio import Wave
from espnet2_realtse.targets.alignment import correlate, excerpt

# Full whitening would weigh bands that hold only crosstalk as much as those of the wearer's voice.
WHITENING = 0.8
LOADING = 1e-4  # of the power, on the diagonal: no great gain for a band that the headset lacks


class Offset(NamedTuple):
    samples: int  # by which the far-field signal lags
    peak: float  # of the cross-correlation, in standard deviations


def find_offset(close: Wave, far: Wave, limit: int) -> Offset:
    likeness = np.abs(correlate(close, far, limit, WHITENING))
    deviation = np.sqrt(np.mean(likeness**2))
    return Offset(int(likeness.argmax()) - limit, float(likeness.max() / deviation) if deviation else 0.0)


def project(close: Wave, far: Wave, taps: int) -> Wave:
    """The part of `far` that a filter of `taps` makes of `close`. Their strongest path has no delay.

    A fifth of the filter lies before that path, for an arrival between samples and a weaker direct sound.
    """
    from scipy.linalg import solve_toeplitz
    from scipy.signal import oaconvolve

    lead = taps // 5
    autocorrelation = correlate(close, close, taps)[taps:-1]
    if not autocorrelation[0]:
        return np.zeros_like(close)
    autocorrelation[0] *= 1 + LOADING
    cross = correlate(close, far, taps)[taps - lead : 2 * taps - lead]
    response = solve_toeplitz(autocorrelation, cross).astype(np.float32)
    return excerpt(oaconvolve(close, response), lead, lead + len(close))
