"""Delays between signals, and the check that enhanced audio keeps the timing of its original."""

import numpy as np
import numpy.typing as npt

from espnet2_realtse.audio import Wave, to_samples
from espnet2_realtse.errors import InputError

WINDOW = to_samples(2)
PLACES = 5  # spread over the audio, so that drift shows
LONGEST_DELAY = to_samples(0.25)
LEAST_LIKENESS = 0.3  # normalised correlation below which a window tells nothing


def inner(one: Wave, other: Wave) -> float:
    return float(np.einsum("i,i", one, other, dtype=np.float64))


def excerpt[T: np.generic](wave: npt.NDArray[T], start: int, end: int) -> npt.NDArray[T]:
    """`wave[start:end]`, with zeros for what lies outside it."""
    part = np.zeros(end - start, wave.dtype)
    first, last = max(start, 0), min(end, len(wave))
    if first < last:
        part[first - start : last - start] = wave[first:last]
    return part


def correlate(source: Wave, heard: Wave, lags: int, whitening: float = 0) -> npt.NDArray[np.float64]:
    """Element k says how much `heard` is like `source` delayed by k - `lags`. Whitening of 1 is GCC-PHAT."""
    from scipy import fft

    size = fft.next_fast_len(max(len(source), len(heard), lags + 1) + lags, real=True)
    cross = fft.rfft(heard.astype(float), size) * fft.rfft(source.astype(float), size).conj()
    if whitening:
        cross /= (np.abs(cross) + 1e-30) ** whitening
    return np.roll(fft.irfft(cross, size), lags)[: 2 * lags + 1]


def _delays(original: Wave, enhanced: Wave) -> list[int]:
    """The delay in the loudest window of each part of the audio, where the two are alike."""
    delays = []
    starts = np.arange(0, max(len(original) - WINDOW // 2, 1), WINDOW)
    for part in np.array_split(starts, min(PLACES, len(starts))):
        windows = [slice(start, start + WINDOW) for start in part]
        window = max(windows, key=lambda window: inner(enhanced[window], enhanced[window]))
        before, after = original[window], enhanced[window]
        likeness = np.abs(correlate(before, after, LONGEST_DELAY))
        if likeness.max() > LEAST_LIKENESS * (inner(before, before) * inner(after, after)) ** 0.5:
            delays.append(int(likeness.argmax()) - LONGEST_DELAY)
    return delays


def align(enhanced: Wave, wave: Wave, name: str) -> tuple[Wave, int]:
    """Undo the gain, sign and delay that an enhancer gave `wave`. Gives the delay too."""
    delays = _delays(wave, enhanced)
    if not delays:
        raise InputError(f"{name}: the enhanced audio is silent, or its waveform is unlike the original's")
    if max(delays) - min(delays) > 1:
        raise InputError(f"{name}: the enhanced audio drifts, lagging {min(delays)} to {max(delays)} samples")
    delay = sorted(delays)[len(delays) // 2]
    enhanced = excerpt(enhanced, delay, delay + len(wave))
    enhanced *= inner(wave, enhanced) / inner(enhanced, enhanced)
    return enhanced, delay
