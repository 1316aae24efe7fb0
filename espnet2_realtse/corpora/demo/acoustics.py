"""Rooms and noises for the demo corpus. They stand in for measured ones, so they are simple."""

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples


def convolve(wave: Wave, response: Wave) -> Wave:
    """Filter, keeping the length."""
    size = 1 << (len(wave) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(wave, size) * np.fft.rfft(response, size), size)[: len(wave)]


def room_response(t60: float, rng: np.random.Generator) -> Wave:
    """A direct path of height 1, then noise that falls by 60 dB in `t60` seconds (Polack's model)."""
    time = np.arange(to_samples(t60)) / SAMPLE_RATE
    arrival = rng.uniform(0.002, 0.008)
    response = rng.standard_normal(len(time)) * 10 ** (-3 * time / t60) * (time > arrival + 0.003)
    direct_to_reverberant_db = rng.uniform(3, 12)
    response *= 10 ** (-direct_to_reverberant_db / 20) / np.linalg.norm(response)
    response[to_samples(arrival)] = 1
    return response.astype(np.float32)


def noise(seconds: float, rng: np.random.Generator) -> Wave:
    """Coloured noise that swells, with some mains hum and clatter, at unit power."""
    time = np.arange(to_samples(seconds)) / SAMPLE_RATE
    hertz = np.fft.rfftfreq(len(time), 1 / SAMPLE_RATE)
    slope = (hertz + 50) ** -rng.uniform(0.2, 1)
    wave = np.fft.irfft(np.fft.rfft(rng.standard_normal(len(time))) * slope, len(time))
    wave *= (1 + rng.uniform(0, 0.6) * np.sin(2 * np.pi * rng.uniform(0.1, 2) * time)) / wave.std()
    wave += rng.uniform(0, 0.5) * np.sin(2 * np.pi * rng.choice([100, 120]) * time)
    ring = time[: to_samples(0.15)]
    for start in rng.integers(len(time) - len(ring), size=rng.integers(round(seconds))):
        wave[start : start + len(ring)] += 4 * np.exp(-40 * ring) * np.sin(rng.uniform(3e3, 3e4) * ring)
    return (wave / wave.std()).astype(np.float32)
