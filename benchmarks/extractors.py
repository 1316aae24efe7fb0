"""USEF-TFGridNet and the BSRNN at the papers' sizes. Plain is our own torch form: float32, no tiles."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse import ExtractSpeech
from espnet2_realtse.audio import SAMPLE_RATE, Wave
from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.models import build_extractor

CONFIGS = Path(__file__).parent.parent / "conf" / "tuning"


def noise(seconds: float) -> Wave:
    return 0.05 * np.random.default_rng(0).standard_normal(round(seconds * SAMPLE_RATE), np.float32)


def _compare(work: str, unit: str, time: Callable[[str], float]) -> Row:
    """`time` takes a precision."""
    ours = time("auto")
    with kernels.plain_forms():
        return Row(work, unit, ours, time("float32"))


def time_file(work: str, config: str, seconds: float) -> Row:
    def time(precision: str) -> float:
        extract = ExtractSpeech.from_config(CONFIGS / config, threads=1, precision=precision)
        extract(noise(0.1), noise(2))
        return cpu_seconds(lambda: extract(noise(seconds), noise(5))) / seconds

    return _compare(f"{work}, {seconds} s file", "RTF", time)


def time_stream(work: str, config: str, blocks: int) -> Row:
    def time(precision: str) -> float:
        extract = ExtractSpeech.from_config(CONFIGS / config, threads=1, precision=precision)
        seconds = extract.model.block_size / SAMPLE_RATE
        stream, block = extract.stream(noise(5)), noise(seconds)
        stream.push(block)
        return cpu_seconds(lambda: [stream.push(block) for _ in range(blocks)], repeats=2) / (
            blocks * seconds
        )

    return _compare(f"{work}, streaming", "RTF", time)


def time_training(work: str, name: str, seconds: float, checkpoint: bool) -> Row:
    def time(precision: str) -> float:
        model = build_extractor(name, {"checkpoint_activations": checkpoint}, name).train()
        optimizer = torch.optim.Adam(model.parameters())

        def step(seconds: float) -> None:
            wave = torch.from_numpy(noise(seconds))[None]
            with computing(precision, "cpu"):
                estimate = model(wave, model.enroll(wave, torch.tensor(wave.shape[1:])))
            (estimate - wave).square().mean().log().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            optimizer.zero_grad()

        step(0.03)
        return cpu_seconds(lambda: step(seconds))

    return _compare(f"{work}, training step, {seconds} s" + ", checkpointed" * checkpoint, "s", time)


def measure() -> Iterator[Row]:
    yield time_stream("Causal baseline BSRNN", "train_baseline_emb_causal.yaml", blocks=30)
    yield time_file("Deep BSRNN", "train_bsrnn_deep.yaml", seconds=10)
    yield time_file("USEF-TFGridNet", "train_usef_tfgridnet.yaml", seconds=10)
    yield time_training("Deep BSRNN", "bsrnn", seconds=3, checkpoint=False)
    yield time_training("USEF-TFGridNet", "usef_tfgridnet", seconds=3, checkpoint=True)
