"""The papers' models on a GPU, by the wall clock. Plain is float32, with the SRU as a loop of torch calls."""

import time
from collections.abc import Iterator
from unittest import mock

import torch

from benchmarks.timing import Row
from espnet2_realtse.layers import sru
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.models import EXTRACTORS, build_extractor

BATCH, SAMPLES = 2, 48000


def _step_seconds(name: str, precision: str, repeats: int) -> float:
    model = build_extractor(name, {}, name).cuda().train()
    optimizer = torch.optim.Adam(model.parameters())
    wave = 0.05 * torch.randn(BATCH, SAMPLES, device="cuda")
    times = []
    for _ in range(1 + repeats):  # the first one compiles and allocates
        start = time.perf_counter()
        with computing(precision, "cuda"):
            estimate = model(wave, model.enroll(wave, torch.full((BATCH,), SAMPLES, device="cuda")))
        (estimate - wave).square().mean().log().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5, error_if_nonfinite=True)
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def measure() -> Iterator[Row]:
    for name in EXTRACTORS if torch.cuda.is_available() else ():
        ours = _step_seconds(name, "bfloat16", repeats=3)
        with mock.patch.object(sru, "recurrence", sru.plain_recurrence):
            plain = _step_seconds(name, "float32", repeats=1)
        yield Row(f"{name}, training step on a GPU, {BATCH} x 3 s", "s", ours, plain)
