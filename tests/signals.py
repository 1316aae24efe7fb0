"""Signals and comparisons that many tests use."""

import numpy as np


def agreement_db(expected, actual):
    """How far the error lies below the expected signal."""
    expected, actual = (
        np.asarray(x.detach() if hasattr(x, "detach") else x, float) for x in (expected, actual)
    )
    assert expected.shape == actual.shape
    return 10 * np.log10(np.sum(expected**2) / (np.sum((expected - actual) ** 2) + 1e-30))


def voice(seconds, pitch=120.0, rate=16000, seed=0):
    """A harmonic sound that swells three times a second, over faint noise."""
    time = np.arange(round(seconds * rate)) / rate
    harmonics = sum(np.sin(2 * np.pi * k * pitch * time) / k for k in range(1, 16))
    noise = np.random.default_rng(seed).standard_normal(len(time))
    return (0.05 * (1 - np.cos(6 * np.pi * time)) * harmonics + 0.002 * noise).astype(np.float32)
