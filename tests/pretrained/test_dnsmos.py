from dataclasses import astuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.dnsmos import official_loop
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_json
from espnet2_realtse.pretrained.dnsmos import dnsmos, dnsmos_both, window_starts
from espnet2_realtse.pretrained.dnsmos_network import GRID, WINDOW, QualityNetwork
from tests.signals import voice


@pytest.mark.parametrize("index", range(3))
def test_golden_values(shared, index):
    case = read_json(shared / "golden" / "dnsmos.json")["cases"][index]
    t = np.arange(round(case["duration"] * 16000)) / 16000
    harmonics = sum(np.sin(2 * np.pi * k * case["f0"] * t) / k for k in range(1, 21))
    sweep = 0.003 * np.sin(2 * np.pi * (200 * t + 100 * t**2))
    scores = dnsmos(0.1 * (0.5 - 0.5 * np.cos(2 * np.pi * 3 * t)) * harmonics + sweep)
    assert astuple(scores) == pytest.approx(tuple(case["expected"].values()), abs=1e-3)


def test_shared_windows_equal_onnxruntime():
    wave = np.concatenate([voice(3), np.zeros(8000, np.float32), voice(2.1, 190, seed=1)])
    assert len(window_starts(len(wave), "official")) == 2
    assert astuple(dnsmos(wave)) == pytest.approx(official_loop()(wave), abs=1e-4)


def test_a_window_off_the_tiles_equals_that_window_alone():
    wave, network = torch.tensor(voice(9.6))[None], QualityNetwork()
    start = 23 * GRID
    torch.testing.assert_close(network(wave, [0, start])[:, 1], network(wave[:, start:])[:, 0])


@given(st.integers(WINDOW, 100 * WINDOW))
def test_full_coverage_reaches_the_end_and_holds_the_official_windows(length):
    starts = window_starts(length, "full")
    assert starts[0] == 0 and length <= starts[-1] + WINDOW < length + GRID
    assert all(0 < step <= 16000 and step % GRID == 0 for step in np.diff(starts))
    assert set(window_starts(length, "official")) <= set(starts)


def test_only_full_coverage_hears_a_ruined_end():
    wave = voice(10.9)
    ruined = np.concatenate([wave[:WINDOW], np.random.default_rng(0).uniform(-1, 1, len(wave) - WINDOW)])
    official, full = dnsmos_both(ruined)
    assert astuple(official) == pytest.approx(astuple(dnsmos(wave[:WINDOW])), abs=1e-5)
    assert full.bak < official.bak - 0.1


@pytest.mark.parametrize("wave", [np.zeros(0), np.zeros((2, 100)), np.array([0, np.nan])])
def test_broken_audio_is_refused(wave):
    with pytest.raises(InputError, match="DNSMOS"):
        dnsmos(wave)
