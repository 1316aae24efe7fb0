"""DNSMOS against the official loop, which runs both ONNX files on one window after another."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files

import numpy as np
import onnxruntime

from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse.audio import SAMPLE_RATE, Wave
from espnet2_realtse.pretrained.dnsmos import dnsmos, dnsmos_both


def official_loop() -> Callable[[Wave], list[float]]:
    """The routine in `speechmos`, on one thread. Gives SIG, BAK, OVRL and P808."""
    from speechmos.dnsmos import DNSMOS

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    routine = DNSMOS.__new__(DNSMOS)  # its constructor would take every core
    routine.onnx_sess, routine.p808_onnx_sess = (
        onnxruntime.InferenceSession(str(files("speechmos") / "dnsmos_models" / name), options)
        for name in ("sig_bak_ovr.onnx", "model_v8.onnx")
    )

    def score(wave: Wave) -> list[float]:
        scores = routine(wave, SAMPLE_RATE, False)
        return [scores[f"{name}_mos"] for name in ("sig", "bak", "ovrl", "p808")]

    return score


def measure() -> Iterator[Row]:
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, 60 * SAMPLE_RATE).astype(np.float32)
    plain = official_loop()
    for score in (plain, dnsmos):
        score(noise[: 5 * SAMPLE_RATE])
    for seconds in (5, 20, 60):
        wave = noise[: seconds * SAMPLE_RATE]
        ours, theirs = (cpu_seconds(partial(score, wave)) for score in (dnsmos, plain))
        yield Row(f"DNSMOS, official windows, {seconds} s", "CPU s", ours, theirs)
    yield Row("DNSMOS, official and full coverage, 60 s", "CPU s", cpu_seconds(partial(dnsmos_both, noise)))
