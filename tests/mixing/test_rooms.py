import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from espnet2_realtse.mixing.acoustics import convolve
from espnet2_realtse.mixing.rooms import draw_impulses, draw_room, render_impulses, simulate_response
from tests.signals import agreement_db


def test_rendering_agrees_with_the_oversampled_chain():
    rng = np.random.default_rng(0)
    delays, gains = draw_impulses(draw_room((0.3, 0.3), rng), rng)
    fine = np.bincount(np.rint(delays * 64).astype(int), gains, 4800 * 64)
    coarse = signal.lfilter(*signal.butter(2, 80, "highpass", fs=128000), signal.resample_poly(fine, 1, 8))
    waves = 64 * signal.resample_poly(coarse, 1, 8)[:4800], render_impulses(delays, gains, 4800)
    # The two chains' low-pass filters differ near 8 kHz.
    assert agreement_db(*(signal.lfilter(signal.firwin(101, 6500, fs=16000), 1, w) for w in waves)) > 35


@pytest.mark.parametrize(("nominal", "measured"), [(0.1, 0.18), (0.2, 0.38), (0.4, 0.88), (0.7, 1.75)])
def test_decay_is_that_of_wesep(nominal, measured):
    """WeSep's responses, by a 20 dB Schroeder fit, ring about twice as long as their nominal RT60."""
    rng, times = np.random.default_rng(0), []
    for _ in range(30):
        wave, direct = simulate_response(draw_room((nominal, nominal), rng), rng)
        assert len(wave) == int(nominal * 16000) and 9 <= direct <= 236
        assert not wave[: max(direct - 9, 0)].any() and wave[direct] > 0.1
        remaining = np.cumsum(wave[::-1].astype(float) ** 2)[::-1]
        decay = 10 * np.log10(remaining / remaining[0] + 1e-30)
        fitted = np.flatnonzero((decay < -5) & (decay > -25))
        times.append(-60 / np.polyfit(fitted / 16000, decay[fitted], 1)[0])
    assert np.median(times) == pytest.approx(measured, rel=0.25)


@given(st.integers(1, 60000), st.lists(st.integers(1, 12000), min_size=1, max_size=3))
def test_convolution_is_exact(length, taps):
    rng = np.random.default_rng(0)
    waves = rng.standard_normal((len(taps), length), np.float32)
    filters = [rng.standard_normal(count, np.float32) for count in taps]
    expected = [signal.fftconvolve(w.astype(float), f)[:length] for w, f in zip(waves, filters, strict=True)]
    assert agreement_db(expected, convolve(waves, filters)) > 90
