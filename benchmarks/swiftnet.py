"""SwiftNet-Lookahead, live, on a file and in training. Plain is our own torch form: float32, no kernels."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.extractors import CONFIGS, noise, time_training
from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse import ExtractSpeech
from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.layers import kernels

PAPER, STARTER = CONFIGS / "train_swiftnet_lookahead.yaml", CONFIGS / "train_starter.yaml"

FILE = f"""
import numpy
from espnet2_realtse import ExtractSpeech

noise = 0.05 * numpy.random.default_rng(0).standard_normal(30 * {SAMPLE_RATE}, numpy.float32)
ExtractSpeech.from_config({str(PAPER)!r}, threads=1)(noise, noise[: 5 * {SAMPLE_RATE}])
# getrusage would include the peak of the process that started this one.
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def _block_loads(config: Path, precision: str, blocks: int) -> np.ndarray:
    """Each block's processor time over its duration, once attention's window is full."""
    extract = ExtractSpeech.from_config(config, threads=1, precision=precision)
    duration = extract.model.block_size / SAMPLE_RATE
    stream, block = extract.stream(noise(5)), noise(duration)
    stream.push(noise(3.5))
    stream.push(block)
    return np.array([cpu_seconds(lambda: stream.push(block)) for _ in range(blocks)]) / duration


def _streaming(work: str, config: Path) -> Iterator[Row]:
    with kernels.plain_forms():
        plain = _block_loads(config, "float32", blocks=10).mean()
    loads = _block_loads(config, "auto", blocks=200)
    yield Row(f"{work}, streaming", "RTF", loads.mean(), plain)
    yield Row("The same, 99th percentile of blocks", "RTF", np.percentile(loads, 99))
    yield Row("The same in float32", "RTF", _block_loads(config, "float32", blocks=40).mean(), plain)


def _file(precision: str, seconds: float) -> float:
    extract = ExtractSpeech.from_config(PAPER, threads=1, precision=precision)
    enrollment = extract.enroll(noise(5))
    extract(noise(0.1), enrollment)
    return cpu_seconds(lambda: extract(noise(seconds), enrollment)) / seconds


def measure() -> Iterator[Row]:
    yield from _streaming("SwiftNet-Lookahead", PAPER)
    with kernels.plain_forms():
        plain = _file("float32", seconds=8)  # Longer files go through the model 8 s at a time.
    yield Row("SwiftNet-Lookahead, 30 s file (plain: 8 s)", "RTF", _file("auto", seconds=30), plain)
    yield Row(
        "The same, peak memory", "MB", int(subprocess.check_output([sys.executable, "-c", FILE])) / 1024
    )
    yield Row("The same in float32, 8 s", "RTF", _file("float32", seconds=8), plain)
    yield time_training("SwiftNet-Lookahead", "swiftnet", seconds=3, checkpoint=True)
    yield time_training("SwiftNet-Lookahead", "swiftnet", seconds=1, checkpoint=False)
    yield from _streaming("The starter's network", STARTER)
