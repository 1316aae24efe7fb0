"""What the benchmarks share. Each module has `measure()`, which yields rows, and `run.py` prints them."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One piece of work. `plain` is the same work done the straightforward way, timed in the same run."""

    work: str
    unit: str
    ours: float
    plain: float | None = None


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least processor time that `work` takes in `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
