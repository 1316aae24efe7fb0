"""The challenge's timing scores: does the output hold speech when, and only when, the target speaks?"""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from espnet2_realtse.spans import SpansLike, as_spans, within

FRAME = 0.01  # seconds
COLLAR = 0.05  # seconds added to each side of the reference, where they count as speech
DECIMALS = 6


@dataclass(frozen=True)
class TimingScores:
    """Counts of frames. As in the challenge, a ratio without a denominator is 0, even for correct silence."""

    hits: int
    false_alarms: int
    misses: int

    @property
    def precision(self) -> float:
        return self.hits / max(self.hits + self.false_alarms, 1)

    @property
    def recall(self) -> float:
        return self.hits / max(self.hits + self.misses, 1)

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(2 * self.hits + self.false_alarms + self.misses, 1)


def _frames(spans: list[list[float]], duration: float) -> npt.NDArray[np.bool_]:
    # Dividing by 0.01 rounds differently from multiplying by 100, and the official figures depend on it.
    active = np.zeros(math.ceil(duration / FRAME), bool)
    for start, end in spans:
        active[math.floor(start / FRAME) : math.ceil(end / FRAME)] = True
    return active


def timing_scores(reference: SpansLike, predicted: SpansLike, duration: float) -> TimingScores:
    """Compare (start, end) seconds of the mixture. The collar is added here.

    >>> round(timing_scores([(2, 6)], [(2, 6)], 10).recall, 4)
    0.9756
    """
    widened = within(within(as_spans(reference), 0, duration) + np.array([-COLLAR, COLLAR]), 0, duration)
    duration = round(duration, DECIMALS)
    spoken = _frames([[round(time, DECIMALS) for time in span] for span in widened.tolist()], duration)
    heard = _frames(within(as_spans(predicted), 0, duration).tolist(), duration)
    return TimingScores(
        int(np.sum(spoken & heard)), int(np.sum(heard & ~spoken)), int(np.sum(spoken & ~heard))
    )
