import json

import numpy as np
import pytest
from scipy import signal

from espnet2_realtse.cli.main import main
from espnet2_realtse.errors import InputError
from espnet2_realtse.scoring.latency import measure_latency
from tests.signals import voice


def blockwise(size):
    """Each sample hears all of its own block, and nothing later."""

    def system(mixture, enrollment):
        blocks = np.pad(mixture, (0, -len(mixture) % size)).reshape(-1, size)
        return (blocks + blocks.std(1, keepdims=True)).ravel()[: len(mixture)]

    return system


def delayed(system, samples):
    return lambda mixture, enrollment: np.pad(system(mixture, enrollment), (samples, 0))[: len(mixture)]


@pytest.mark.parametrize("size", [1, 128, 1408, 1600])
def test_the_worst_phase_of_a_block_is_found(size):
    record = measure_latency(blockwise(size), declared_ms=size / 16)
    assert record["passed"]
    assert size / 16 - 1.1 <= record["latency_ms"] <= size / 16
    assert json.loads(json.dumps(record)) == record


def test_long_blocks_take_few_runs():
    assert measure_latency(blockwise(1408))["runs"] < 30


def test_the_official_probe_gives_the_time_since_the_block_began():
    record = measure_latency(blockwise(1408))
    expected = [1000 * t - int(16000 * t) // 1408 * 88 for t in (1.0, 2.0, 1.234, 2.346, 3.459)]
    assert [row["future_dependency_ms"] for row in record["official_probe"]] == pytest.approx(expected)
    assert record["official_max_ms"] < 70 < record["latency_ms"]


@pytest.mark.parametrize("size", [1602, 1700, 2400, 8000])
def test_any_block_over_the_limit_is_a_breach(size):
    assert not measure_latency(blockwise(size))["passed"]


def test_a_wrong_declaration_is_a_breach():
    record = measure_latency(blockwise(1408), declared_ms=80)
    assert not record["passed"] and "declared 80" in record["summary"]


def test_faint_lookahead_beside_loud_causal_output_counts():
    assert not measure_latency(lambda m, e: m + 1e-6 * blockwise(2400)(m, e))["passed"]


def test_quiet_output_hides_nothing():
    record = measure_latency(lambda m, e: 1e-7 * blockwise(2400)(m, e))
    assert "official_max_ms" not in record
    assert record["latency_ms"] > 100


@pytest.mark.parametrize("mixture", [None, voice(4)])
@pytest.mark.parametrize("delay", [1200, 2400, 4000])
def test_delayed_output_hides_nothing(delay, mixture):
    record = measure_latency(delayed(blockwise(2400), delay), mixture=mixture)
    assert record["official_max_ms"] < 100 < record["latency_ms"]
    assert record["output_delay_ms"] == pytest.approx(delay / 16, abs=1)


def test_the_delay_of_a_vocoder_shows_in_its_envelope():
    def vocoder(mixture, enrollment):
        return abs(mixture) * np.random.default_rng(7).choice([-1, 1], len(mixture))

    assert measure_latency(vocoder)["passed"]
    assert 170 < measure_latency(delayed(vocoder, 3200))["latency_ms"] <= 200


@pytest.mark.parametrize("scale", [lambda x: abs(x).max(), np.std, lambda x: np.median(abs(x)) + 1e-3])
def test_whole_file_normalisation_is_caught(scale):
    record = measure_latency(lambda mixture, _: mixture / scale(mixture))
    assert not record["passed"] and "whole file" in record["summary"]


def test_a_level_taken_from_the_first_half_second_is_caught():
    assert not measure_latency(lambda mixture, _: mixture / np.std(mixture[:8000]))["passed"]


def test_a_causal_filter_passes_despite_the_rounding_of_its_fft():
    taps = np.float32([1, 0.5, 0.25])
    assert measure_latency(lambda m, _: signal.fftconvolve(m, taps)[: len(m)])["latency_ms"] == 0


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        (lambda m, _: 0 * m, "silent"),
        (lambda m, _: m + np.random.default_rng().normal(0, 0.1, len(m)), "two different outputs"),
        (lambda m, _: np.random.default_rng(9).normal(0, 0.1, len(m)), "does not follow"),
    ],
)
def test_what_cannot_be_measured_does_not_pass(system, cause):
    record = measure_latency(system)
    assert not record["passed"] and cause in record["summary"]


@pytest.mark.parametrize("system", [lambda m, _: m[::2], lambda m, _: None, lambda m, _: m * np.nan])
def test_broken_output_is_an_error(system):
    with pytest.raises(InputError, match="the system returned"):
        measure_latency(system)


def test_the_command_exits_non_zero_on_a_breach(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # restores the path that the command extends
    script, record = tmp_path / "mine.py", tmp_path / "latency.json"
    script.write_text("def good(m, e): return m\ndef bad(m, e): return m / abs(m).max()\n")
    assert main(["latency", "--callable", f"{script}:good", "--declared", "0"]) == 0
    assert main(["latency", "--callable", "mine:bad", "-o", str(record)]) == 1
    assert json.loads(record.read_text())["passed"] is False
    assert main(["latency", "--callable", f"{script}:god"]) == 1
    assert "has no function 'god'" in capsys.readouterr().err
