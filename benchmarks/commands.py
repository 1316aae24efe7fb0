"""The commands as users run them: whole processes, start-up included."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse import ExtractSpeech
from espnet2_realtse.audio import write_audio
from espnet2_realtse.inference.loading import STARTER
from tests.signals import voice

REALTSE = str(Path(sys.executable).with_name("realtse"))
PAPER = Path(__file__).parent.parent / "conf/tuning/train_swiftnet_lookahead.yaml"

STOCK = f"""
import soundfile
import espnet2_realtse.training
from espnet2.bin.enh_tse_inference import SeparateSpeech

mixture, enrollment = (soundfile.read(f"{{n}}.wav", dtype="float32")[0][None] for n in (10, "enrollment"))
separate = SeparateSpeech(model_file={str(STARTER / "model.pth")!r})
soundfile.write("stock.wav", separate(mixture, fs=16000, enroll_ref1=enrollment)[0][0], 16000)
"""

# A child's peak memory starts at its parent's, so a small process stands between us and the command.
LAUNCHER = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def run(folder: str, *command: str) -> Usage:
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    launch = [sys.executable, "-c", LAUNCHER, *command]
    return Usage(*map(float, subprocess.check_output(launch, cwd=folder, env=one_thread).split()))


def wall_seconds(threads: int, mixture: np.ndarray) -> float:
    extract = ExtractSpeech.from_config(PAPER, threads=threads)
    heard = extract.enroll(voice(3))
    extract(mixture[:16000], heard)
    start = time.perf_counter()
    extract(mixture, heard)
    return time.perf_counter() - start


def measure() -> Iterator[Row]:
    mixture = voice(10) + voice(10, pitch=210, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        write_audio(Path(folder, "enrollment.wav"), voice(5, seed=2))
        for seconds in (10, 60, 600):
            write_audio(Path(folder, f"{seconds}.wav"), np.tile(mixture, seconds // 10))

        def extract(seconds: int, *options: str) -> Usage:
            words = f"extract {seconds}.wav --enroll enrollment.wav -o out.wav --overwrite --threads 1"
            return run(folder, REALTSE, *words.split(), *options)

        yield Row("`realtse --help`", "s", min(run(folder, REALTSE, "--help").seconds for _ in range(3)))
        ours = min(extract(10).seconds for _ in range(3))  # the first may compile
        stock = run(folder, sys.executable, "-c", STOCK).seconds
        yield Row(
            "`realtse extract`, 10 s, starter model (plain: ESPnet's `SeparateSpeech`)", "s", ours, stock
        )
        for seconds in (60, 600):
            usage = extract(seconds)
            yield Row(f"The same, {seconds // 60} min", "RTF", usage.seconds / seconds)
            yield Row(f"The same, {seconds // 60} min, peak memory", "MB", usage.megabytes)
        yield Row(
            "`realtse export`, starter model", "s", run(folder, REALTSE, "export", "-o", "onnx").seconds
        )
        yield Row("`realtse extract`, 10 s, that export", "s", extract(10, "--model", "onnx").seconds)
        exported = ExtractSpeech.from_pretrained(Path(folder, "onnx"), threads=1)
        stream = exported.stream(voice(5))
        yield Row("That export, streaming", "RTF", cpu_seconds(lambda: stream.push(mixture)) / 10)
    one, two = (wall_seconds(threads, np.tile(mixture, 2)) for threads in (1, 2))
    yield Row("SwiftNet-Lookahead, 20 s file, two threads (plain: one)", "s on the clock", two, one)
