"""How far a run has come, by steps or by the clock, and a learning rate that follows it."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from espnet2.schedulers.abs_scheduler import AbsBatchStepScheduler


class Budget:
    """Spent at `max_steps` or `max_seconds`, whichever comes first. Time between runs does not count."""

    def __init__(self, max_steps: float, max_seconds: float, device: torch.device) -> None:
        self.max_steps, self.max_seconds, self.device = max_steps, max_seconds, device
        self.steps, self.seconds = 0, 0.0
        self._last_tick = time.monotonic()

    @property
    def progress(self) -> float:
        return min(max(self.steps / self.max_steps, self.seconds / self.max_seconds), 1.0)

    @property
    def out_of_time(self) -> bool:
        return self.seconds >= self.max_seconds

    def tick(self, steps: int) -> None:
        now = time.monotonic()
        self.steps += steps
        self.seconds += now - self._last_tick
        self._last_tick = now
        if dist.is_initialized() and math.isfinite(self.max_seconds):
            # Ranks on their own clocks would take different rates and stop at different steps.
            seconds = torch.tensor(self.seconds, dtype=torch.float64, device=self.device)
            dist.broadcast(seconds, 0)
            self.seconds = seconds.item()


class WarmupCosine(AbsBatchStepScheduler):
    """Rises linearly to the optimiser's rate, then falls once, as a cosine, to `final_factor` of it.

    The trainer sets `progress` to the run's, so the fall ends when the run does.
    """

    def __init__(
        self, optimizer: torch.optim.Optimizer, warmup_steps: int, final_factor: float = 0.0
    ) -> None:
        if warmup_steps < 0 or not 0 <= final_factor <= 1:
            raise ValueError("warmup_steps must be 0 or more, and final_factor from 0 to 1")
        self.optimizer, self.warmup_steps, self.final_factor = optimizer, warmup_steps, final_factor
        self.progress: Callable[[], float] = lambda: 0.0
        self._peaks = [group["lr"] for group in optimizer.param_groups]
        self._steps, self._progress_at_peak = 0, 0.0
        self.step()

    def step(self, epoch: int | None = None) -> None:
        """Set the rate of the next step."""
        self._steps += 1
        if self._steps <= self.warmup_steps:
            factor, self._progress_at_peak = self._steps / self.warmup_steps, self.progress()
        else:
            fall = (self.progress() - self._progress_at_peak) / max(1 - self._progress_at_peak, 1e-9)
            factor = self.final_factor + (1 - self.final_factor) * (1 + math.cos(math.pi * fall)) / 2
        for group, peak in zip(self.optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = peak * factor

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "progress_at_peak": self._progress_at_peak}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps, self._progress_at_peak = state["steps"], state["progress_at_peak"]
