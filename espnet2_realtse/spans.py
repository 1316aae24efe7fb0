"""Stretches of time, as (n, 2) arrays of start and end."""

from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt

type Spans = npt.NDArray[np.float64]
type SpansLike = Spans | Sequence[Sequence[float]]


def as_spans(pairs: SpansLike) -> Spans:
    return np.asarray(pairs, dtype=np.float64).reshape(-1, 2)


def join(parts: Iterable[SpansLike]) -> Spans:
    return np.concatenate([as_spans([]), *map(as_spans, parts)])


def total(spans: Spans) -> float:
    return float(np.sum(spans[:, 1] - spans[:, 0]))


def at_least(spans: Spans, length: float) -> Spans:
    return spans[spans[:, 1] - spans[:, 0] >= length]


def within(spans: Spans, start: float, end: float) -> Spans:
    """The parts that lie between `start` and `end`."""
    clipped = spans.clip(start, end)
    return clipped[clipped[:, 1] > clipped[:, 0]]


def merge(pairs: SpansLike, gap: float = 0.0) -> Spans:
    """Sort, and unite spans that overlap or lie at most `gap` apart.

    >>> merge([(5, 6), (0, 2), (1, 3)]).tolist()
    [[0.0, 3.0], [5.0, 6.0]]
    """
    spans = as_spans(pairs)
    starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    apart = starts[1:] > ends[:-1] + gap
    return np.stack([np.append(starts[:1], starts[1:][apart]), np.append(ends[:-1][apart], ends[-1:])], 1)


def subtract(pairs: SpansLike, holes: SpansLike) -> Spans:
    """The parts of `pairs` that lie in no hole, sorted and disjoint.

    >>> subtract([(0, 10)], [(2, 3), (8, 12)]).tolist()
    [[0.0, 2.0], [3.0, 8.0]]
    """
    kept, removed = merge(pairs).ravel(), merge(holes).ravel()
    edges = np.union1d(kept, removed)
    starts = edges[:-1]
    # A time lies in a span when an odd number of edges come at or before it.
    inside = np.searchsorted(kept, starts, "right") % 2 > np.searchsorted(removed, starts, "right") % 2
    return merge(np.stack([starts[inside], edges[1:][inside]], 1))


def meets(spans: Spans, others: SpansLike) -> npt.NDArray[np.bool_]:
    """Whether each span shares any time with `others`."""
    starts, ends = merge(others).T
    return np.searchsorted(ends, spans[:, 0], "right") < np.searchsorted(starts, spans[:, 1])
