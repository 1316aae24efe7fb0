"""Means with bootstrap intervals, and paired tests. The unit is the mixture, which pairs share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np
import numpy.typing as npt

from espnet2_realtse.errors import InputError
from espnet2_realtse.scoring.metrics import METRICS, Row

type Table = npt.NDArray[np.float64]

RESAMPLES = 2000
SIGN_FLIPS = 10000
CONFIDENCE = 95  # per cent
AT_ONCE = 100  # resamples in memory together


class Estimate(TypedDict):
    mean: float
    count: int
    low: float | None  # None: a single mixture gives no interval
    high: float | None


class Difference(Estimate):
    p: float


def _bins(
    field: str, edges: Sequence[float], labels: Sequence[str]
) -> Callable[[Row], tuple[Any, str] | None]:
    def place(row: Row) -> tuple[int, str] | None:
        if row[field] is None:
            return None
        index = int(np.searchsorted(edges, row[field], "right"))
        return index, labels[index]

    return place


# Each gives a row's (sort key, group name), or None where that is unknown.
GROUPINGS: dict[str, Callable[[Row], tuple[Any, str] | None]] = {
    "dataset": lambda row: (0, row["dataset"]),
    "language": lambda row: (0, row["language"]),
    "overlap": _bins("overlap_ratio", (0.25, 0.5, 0.75), ("under 25%", "25-50%", "50-75%", "75% or more")),
    "speakers": lambda row: None if (count := row["speaker_count"]) is None else (count, f"{count} speakers"),
    "enrollment": _bins(
        "enrollment_seconds", (5, 10, 20), ("under 5 s", "5-10 s", "10-20 s", "20 s or more")
    ),
}


def _totals(rows: Sequence[Row]) -> tuple[Table, Table]:
    """The sums and the counts of the known values, both (mixtures, metrics)."""
    values = np.array([[row.get(name) for name in METRICS] for row in rows], float)  # None becomes NaN
    _, mixture = np.unique([f"{row['dataset']}/{row['mixture_id']}" for row in rows], return_inverse=True)
    sums, counts = np.zeros((2, mixture.max() + 1, len(METRICS)))
    np.add.at(sums, mixture, np.nan_to_num(values))
    np.add.at(counts, mixture, ~np.isnan(values))
    return sums, counts


def estimate(rows: Sequence[Row]) -> dict[str, Estimate]:
    """Each metric's unweighted mean over the pairs that have it, with a percentile interval."""
    sums, counts = _totals(rows)
    random, mixtures = np.random.default_rng(0), len(sums)
    means = []
    for _ in range(RESAMPLES // AT_ONCE):
        drawn = random.integers(mixtures, size=(AT_ONCE, mixtures))
        times_drawn = np.array([np.bincount(each, minlength=mixtures) for each in drawn], float)
        with np.errstate(invalid="ignore"):  # NaN where no drawn mixture has the metric
            means.append(times_drawn @ sums / (times_drawn @ counts))
    tail = (100 - CONFIDENCE) / 2
    estimates = {}
    for name, total, count, resampled in zip(METRICS, sums.T, counts.T, np.concatenate(means).T, strict=True):
        if count.any():
            several = np.count_nonzero(count) > 1
            low, high = np.nanpercentile(resampled, [tail, 100 - tail]).tolist() if several else (None, None)
            mean = float(total.sum() / count.sum())
            estimates[name] = Estimate(mean=mean, count=int(count.sum()), low=low, high=high)
    return estimates


def summarize(rows: Sequence[Row]) -> dict[str, Any]:
    """The estimates `overall`, and under each grouping's name those of its groups."""
    overall = estimate(rows)
    summary: dict[str, Any] = {"overall": overall}
    for grouping, place in GROUPINGS.items():
        groups = defaultdict(list)
        for row in rows:
            if group := place(row):
                groups[group].append(row)
        summary[grouping] = {
            group[1]: overall if len(groups[group]) == len(rows) else estimate(groups[group])
            for group in sorted(groups)
        }
    return summary


def paired_differences(first: Sequence[Row], second: Sequence[Row]) -> dict[str, Difference]:
    """Second minus first, on the same pairs.

    `p` is the chance of a difference this large either way if swapping the systems, mixture by mixture, were
    all the same. It is not corrected for the number of metrics.
    """
    others = {row["id"]: row for row in second}
    if unmatched := others.keys() ^ {row["id"] for row in first}:
        raise InputError(f"the two were scored on different pairs; only one has {min(unmatched)}")

    def change(row: Row, name: str) -> float | None:
        before, after = row.get(name), others[row["id"]].get(name)
        return None if before is None or after is None else after - before

    changes = [row | {name: change(row, name) for name in METRICS} for row in first]
    sums, _ = _totals(changes)
    random, observed = np.random.default_rng(0), np.abs(sums.sum(0)) * (1 - 1e-9)
    as_large = np.ones(len(METRICS))  # the observed signs are one of the draws
    for _ in range(SIGN_FLIPS // AT_ONCE):
        as_large += (np.abs(random.choice([-1.0, 1.0], (AT_ONCE, len(sums))) @ sums) >= observed).sum(0)
    chances = dict(zip(METRICS, (as_large / (SIGN_FLIPS + 1)).tolist(), strict=True))
    return {name: Difference(**value, p=chances[name]) for name, value in estimate(changes).items()}
