"""How far a system looks ahead, found by changing its input from some moment on and watching its output.

The official probe tries five moments and a fixed threshold. The strict one finds the worst phase of a block,
counts the smallest change, and adds any delay of the output.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
from tqdm import tqdm

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.errors import InputError

type System = Callable[[Wave, Wave], npt.ArrayLike]
"""Takes a mixture and an enrollment at 16 kHz, starts from a fresh state, and returns the speech."""

LIMIT_MS = 100.0
OFFICIAL_MOMENTS = (1.0, 2.0, 1.234, 2.346, 3.459)
STRICT_SECONDS = 3.0

_MS = SAMPLE_RATE // 1000
_NEGLIGIBLE = 1e-4  # of the output's RMS: above the rounding of a float32 FFT over the whole file


def _run(system: System, mixture: npt.NDArray[Any], enrollment: npt.NDArray[Any]) -> npt.NDArray[np.float64]:
    output = np.array(system(mixture.astype(np.float32), enrollment.astype(np.float32)), float).squeeze()
    if output.ndim != 1 or abs(len(output) - len(mixture)) > SAMPLE_RATE:
        raise InputError(f"the system returned the shape {output.shape} for {len(mixture)} samples at 16 kHz")
    if not np.isfinite(output).all():
        raise InputError("the system returned NaN or infinite samples")
    return np.pad(output[: len(mixture)], (0, max(len(mixture) - len(output), 0)))


def official_probe(system: System, seed: int = 0) -> list[float | None]:
    """The future dependency, in ms, at each official moment. None: no sample changed by more than 1e-5."""
    random = np.random.default_rng(seed)
    mixture, enrollment = (random.standard_normal(s * SAMPLE_RATE).clip(-1, 1) for s in (8, 5))
    reference = _run(system, mixture, enrollment)
    dependencies: list[float | None] = []
    for moment in tqdm(OFFICIAL_MOMENTS, "Official probe", leave=False, disable=None):
        changed, start = mixture.copy(), int(moment * SAMPLE_RATE)
        changed[start:] += random.normal(0, 0.5, len(mixture) - start)
        moved = np.flatnonzero(abs(_run(system, changed, enrollment) - reference) > 1e-5)
        dependencies.append(round(1000 * moment - int(moved[0]) / _MS, 3) if len(moved) else None)
    return dependencies


def _earliest_match(source: npt.NDArray[Any], output: npt.NDArray[Any], whiten: bool) -> int | None:
    """The lowest lag, within a second, at which `output` clearly follows `source`."""
    size = 2 * len(source)
    cross = np.fft.rfft(output - output.mean(), size) * np.fft.rfft(source - source.mean(), size).conj()
    if whiten:
        cross /= abs(cross) + 1e-6 * abs(cross).mean() + 1e-300
    match = abs(np.roll(np.fft.irfft(cross), SAMPLE_RATE)[: 2 * SAMPLE_RATE])
    chance = 9 * np.median(match)  # six standard deviations
    if match.max() <= chance:
        return None
    return int(np.argmax(match > max(chance, 0.3 * match.max()))) - SAMPLE_RATE


def output_delay(mixture: Wave, output: npt.NDArray[Any]) -> int | None:
    """Samples by which the output at least lags: by its waveform or, for a vocoder, by its envelope."""
    lag = _earliest_match(mixture, output, whiten=True)
    if lag is None:
        lag = _earliest_match(abs(mixture), abs(output), whiten=False)
    return None if lag is None else max(lag, 0)


def _worst_phase(first_change: Callable[[int], int], start: int, limit: int) -> int:
    """The greatest look-ahead over the moments of a span longer than `limit`, to within a millisecond.

    Such a span holds either the end of a block, which is its worst phase, or a breach. A later change cannot
    show sooner, so no moment from a to b looks further than b - first_change(a), and few need a run.
    """
    spans, worst = [(start, start + limit + 8 * _MS)], 0
    while spans:
        first, last = spans.pop()
        worst = max(worst, first - first_change(first))
        bound = last - first_change(first)
        if first < last and (bound > worst + _MS or worst <= limit < bound):
            middle = (first + last + 1) // 2
            spans += [(first, middle - 1), (middle, last)]
    return worst


def strict_probe(system: System, mixture: Wave, enrollment: Wave, limit: int) -> dict[str, Any]:
    """`lookahead_ms`, `output_delay_ms` and `runs`, or `doubt`, which says why nothing can be measured."""
    reference = _run(system, mixture, enrollment)
    level = float(np.std(reference))
    unrest = float(abs(_run(system, mixture, enrollment) - reference).max())
    if not level:
        return {"doubt": "the output is silent; try real speech as the mixture and the enrollment"}
    if unrest > 0.01 * level:
        return {"doubt": "the same input gave two different outputs; fix the seed and reset the state"}
    if (delay := output_delay(mixture, reference)) is None:
        return {"doubt": "the output does not follow the input within a second; try real speech"}
    # Louder than the mixture, so that any statistic of the whole file moves.
    loud = np.random.default_rng(1).choice([-0.95, 0.95], len(mixture))

    def difference(moment: int, gain: float) -> npt.NDArray[np.float64]:
        changed = np.concatenate([mixture[:moment], gain * loud[moment:]])
        return abs(_run(system, changed, enrollment) - reference)

    # At the start a system may gather statistics, and near the end it shows how far it sees.
    moments = (limit + 8 * _MS, len(mixture) - SAMPLE_RATE // 4)
    # Where the distant past stays the same to the last bit, rounding is no excuse, and any change counts.
    exact = not unrest and not difference(moments[1], 1.0)[:SAMPLE_RATE].any()
    threshold = 0 if exact else max(_NEGLIGIBLE * level, 4 * unrest)

    with tqdm(desc="Strict probe", unit=" runs", leave=False, disable=None) as progress:

        @cache
        def first_change(moment: int, gain: float = 1.0) -> int:
            moved = difference(moment, gain) > threshold
            progress.update()
            return int(moved.argmax()) if moved.any() else len(mixture)

        lookahead = max(moment - first_change(moment, gain) for moment in moments for gain in (0.0, 1.0))
        lookahead = max(lookahead, _worst_phase(first_change, len(mixture) // 2, limit))
    runs = first_change.cache_info().misses + 3
    return {"lookahead_ms": lookahead / _MS, "output_delay_ms": delay / _MS, "runs": runs}


def _bursts(seconds: float, seed: int) -> Wave:
    """Noise whose level jumps every 20 ms, so that both its waveform and its envelope mark the time."""
    random = np.random.default_rng(seed)
    levels = random.choice([0.01, 0.1], round(50 * seconds)).repeat(SAMPLE_RATE // 50)
    return (levels * random.standard_normal(len(levels))).astype(np.float32)


def _verdict(strict: dict[str, Any], declared_ms: float | None, limit_ms: float) -> tuple[bool, str]:
    if "doubt" in strict:
        return False, f"Latency could not be verified: {strict['doubt']}."
    latency = strict["latency_ms"]
    if latency > limit_ms:
        whole = strict["lookahead_ms"] > 1000 * (STRICT_SECONDS - 1)
        cause = " The output depends on the whole file, as with peak or RMS normalisation." if whole else ""
        return False, f"Latency is at least {latency:.1f} ms, over the limit of {limit_ms:g} ms.{cause}"
    if declared_ms is not None and latency > declared_ms + 0.5:  # declared figures are rounded
        return False, f"Latency is {latency:.1f} ms, more than the declared {declared_ms:g} ms."
    declared = "" if declared_ms is None else f"the declared {declared_ms:g} ms and "
    return True, f"Latency is {latency:.1f} ms, within {declared}the limit of {limit_ms:g} ms."


def measure_latency(
    system: System,
    declared_ms: float | None = None,
    limit_ms: float = LIMIT_MS,
    mixture: Wave | None = None,
    enrollment: Wave | None = None,
) -> dict[str, Any]:
    """Run both probes. The record is JSON, and its `passed` and `summary` are the strict probe's.

    A `mixture` and an `enrollment` replace the strict probe's noise, for a system that stays silent on noise.
    """
    if not 0 < limit_ms <= 1000:
        raise InputError(f"the limit must lie between 0 and 1000 ms, not {limit_ms:g}")
    if declared_ms is not None and not 0 <= declared_ms < np.inf:
        raise InputError(f"the declared latency must be 0 ms or more, not {declared_ms:g}")
    length = to_samples(STRICT_SECONDS)
    if mixture is not None and not mixture.any():
        raise InputError("the mixture to probe with is silent")
    if mixture is None:
        mixture = _bursts(STRICT_SECONDS, 2)
    mixture = np.resize(mixture[np.flatnonzero(mixture)[0] :], length)
    mixture = mixture * min(1.0, 0.5 / float(abs(mixture).max()))  # leaves room for a louder change
    enrollment = _bursts(5, 3) if enrollment is None else enrollment
    official = official_probe(system)
    strict = strict_probe(system, mixture, enrollment, int(limit_ms * _MS))
    if "doubt" not in strict:
        strict["latency_ms"] = strict["lookahead_ms"] + strict["output_delay_ms"]
    passed, summary = _verdict(strict, declared_ms, limit_ms)
    record = {
        "summary": summary,
        "passed": passed,
        "declared_ms": declared_ms,
        "limit_ms": limit_ms,
        **strict,
    }
    if responses := [value for value in official if value is not None]:
        statistics = {"min": min(responses), "mean": float(np.mean(responses)), "max": max(responses)}
        record |= {f"official_{name}_ms": value for name, value in statistics.items()}
    moments = zip(OFFICIAL_MOMENTS, official, strict=True)
    return record | {"official_probe": [{"moment_s": t, "future_dependency_ms": ms} for t, ms in moments]}
