"""Statistics that are summed on the device and over ranks, and only then read."""

import torch
import torch.distributed as dist
from espnet2.train.reporter import SubReporter
from torch import Tensor

type Statistic = tuple[Tensor, Tensor]
"""A value for each example (or one for all), and a mask of the examples that it counts for."""


class Tally:
    """Every call of `add` gives the same names, on every rank: a name that one rank lacks would hang DDP."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._sums: Tensor | None = None  # (2, names): sums of the values, and their counts

    def add(self, statistics: dict[str, Statistic]) -> None:
        masks = torch.stack([mask for _, mask in statistics.values()])
        values = torch.stack([value.detach().float().expand_as(mask) for value, mask in statistics.values()])
        sums = torch.stack([values.where(masks, 0.0).sum(1), masks.sum(1)])
        self._names = list(statistics)
        self._sums = sums if self._sums is None else self._sums + sums

    def report(self, reporter: SubReporter) -> dict[str, float]:
        """Hand the means since the last call to ESPnet, and return them."""
        assert self._sums is not None
        if dist.is_initialized():
            dist.all_reduce(self._sums)
        means = {}
        for name, total, count in zip(self._names, *self._sums.tolist(), strict=True):
            if count:
                means[name] = total / count
                reporter.register({name: means[name]}, count)
        self._sums = None
        return means
