import numpy as np
import pytest
from scipy.signal import ShortTimeFFT, get_window

from espnet2_realtse.audio import write_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.fusion import FusionConfig, fuse, search_fusion, search_on_pairs
from espnet2_realtse.pairs import Pair
from tests.signals import agreement_db, voice


def config(**settings):
    return FusionConfig.parse({"enhancer": {"kind": "wiener"}, **settings}, "fusion")


def noisy(wave, level=0.02):
    return wave + np.random.default_rng(1).normal(0, level, len(wave)).astype(np.float32)


def as_in_the_paper(x_r, x_e, w=0.9, rho=0.35):
    """Equations 2 to 5, one by one, in float64 and with SciPy's STFT."""
    x_r, x_e = x_r.astype(float), x_e.astype(float)
    stft = ShortTimeFFT(get_window("hann", 256), 128, 16000)
    g = np.clip(np.sqrt(np.mean(x_r**2) / np.mean(x_e**2)), 0.1, 10)
    spectrum, m_e = stft.stft(x_r), abs(stft.stft(g * x_e))
    e = np.sqrt(np.mean(m_e**2, axis=0))
    a = 1 / (1 + np.exp(-(20 * np.log10((e + 1e-8) / (np.percentile(e, 20) + 1e-8)) - 10) / 6))
    w_t = w - rho * np.array([a[max(t - 2, 0) : t + 3].mean() for t in range(len(a))])
    return stft.istft((w_t * m_e + (1 - w_t) * abs(spectrum)) * np.exp(1j * np.angle(spectrum)), k1=len(x_r))


@pytest.mark.parametrize(("seconds", "gain"), [(1.003, 0.5), (1.0, 1e-3), (1.0, 50), (17.1, 1)])
def test_fusion_equals_the_papers_equations(seconds, gain):
    extracted, enhanced = noisy(voice(seconds)), gain * voice(seconds, seed=2)
    assert agreement_db(as_in_the_paper(extracted, enhanced), fuse(extracted, enhanced, config())) > 90


def test_a_value_worked_out_by_hand():
    # The gain stops at 10, which halves the tone. A steady tone lies 0 dB above its own floor.
    tone = np.sin(2 * np.pi * np.arange(16000) / 16).astype(np.float32)
    weight = 0.9 - 0.35 / (1 + np.exp(10 / 6))
    fused = fuse(tone, -0.05 * tone, config())
    assert agreement_db((1 - weight / 2) * tone[1000:-1000], fused[1000:-1000]) > 90


@pytest.mark.parametrize("length", [0, 1, 100, 4000])
def test_silence_stays_silent(length):
    silence, speech = np.zeros(length, np.float32), noisy(voice(1))[:length]
    for enhanced in (silence, speech):
        np.testing.assert_array_equal(fuse(silence, enhanced, config()), silence)
    fused = fuse(speech, silence, config())
    assert np.linalg.norm(fused) <= 0.2 * np.linalg.norm(speech)


def test_the_search_finds_a_planted_setting():
    extracted, enhanced = noisy(voice(1)), voice(1)
    planted = fuse(extracted, enhanced, config(w=0.6, rho=0.15))
    found = search_fusion([(extracted, enhanced, lambda wave: -abs(wave - planted).sum())], config())
    assert (found.config.w, found.config.rho) == (0.6, 0.15)
    assert {"w": 0.6, "rho": 0.15, "rating": 0} in found.ratings


@pytest.mark.parametrize("needs_fusion", [True, False])
def test_the_search_on_pairs_fuses_only_where_it_helps(tmp_path, needs_fusion):
    target = voice(2) * (np.arange(32000) % 16000 < 9000)
    paths = {name: str(tmp_path / f"{name}.wav") for name in ("mixture", "target")}
    write_audio(paths["target"], target)
    write_audio(paths["mixture"], noisy(target, 0.03) if needs_fusion else target)
    names = {"id": "a", "dataset": "dev", "language": "en", "mixture_id": "a"}
    pair = Pair(**names, **paths, enrollment=paths["target"], duration=2)
    found = search_on_pairs(lambda mixture, _: mixture, [pair], config(search="si_snr")).config
    assert found.search is None and (found.w > 0.5 if needs_fusion else found.w == 0)


@pytest.mark.parametrize("settings", [{"w": 0.2}, {"hop": 100}, {"smoothing_frames": 4}, {"w": 1.5}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError):
        config(**settings)
