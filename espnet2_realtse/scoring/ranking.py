"""The challenge's ranking: the mean of dense ranks on TER, F1, SIM and one DNSMOS figure."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from espnet2_realtse.errors import InputError
from espnet2_realtse.scoring.metrics import METRICS
from espnet2_realtse.scoring.record import MIXTURE, Record, check_same_judges
from espnet2_realtse.tables import read_rows, to_number

FIGURES = ("ter", "f1", "sim", "p808", "ovrl")
DECIMALS = 3  # as published. Whether the organisers round before they look for ties is not known.
EVAL_PAIRS = 5000

# EVAL1 and EVAL2 pooled, in the order of FIGURES; None: not published. docs/challenge.md names the sources.
_PUBLISHED: dict[str, dict[str, tuple[float | None, ...]]] = {
    "online": {
        "CARTSE": (0.699, 0.848, 0.504, 3.069, 3.436),
        "DeepSound": (0.713, 0.849, 0.524, None, 2.151),
        "SonicAGI": (0.719, 0.847, 0.480, None, 2.399),
        "ChuEst": (0.749, 0.842, 0.533, None, 1.877),
        "Causal TF-map baseline": (0.805, 0.836, 0.456, 2.79, 1.670),
        "Causal embedding baseline": (0.809, 0.821, 0.422, 2.74, 1.714),
    },
    "offline": {
        "MERL": (0.613, 0.861, 0.538, 3.371, None),
        "PS4": (0.639, 0.871, 0.565, 3.128, None),
        "CARTSE": (0.651, 0.857, 0.544, 3.138, None),
        "SonicAGI": (0.680, 0.851, 0.471, None, 2.484),
        "ChuEst": (0.710, 0.831, 0.532, None, 2.173),
        "Embedding baseline": (0.829, 0.829, 0.417, 2.875, 1.844),
        "TF-map baseline": (0.838, 0.829, 0.443, 2.756, 1.612),
    },
}
TRACKS = tuple(_PUBLISHED)


@dataclass(frozen=True)
class Entry:
    name: str
    figures: Mapping[str, float]
    source: Path | None = None  # None: published
    caveat: str = ""  # why it does not compare with the leaderboard


@dataclass(frozen=True)
class Placing:
    entry: Entry
    ranks: dict[str, int]
    mean_rank: float
    place: int


def published(track: str) -> list[Entry]:
    return [
        Entry(name, {key: value for key, value in zip(FIGURES, values, strict=True) if value is not None})
        for name, values in _PUBLISHED[track].items()
    ]


def dense_ranks(values: Sequence[float]) -> list[int]:
    """The lowest value is first, and a tie leaves no gap.

    >>> dense_ranks([0.3, 0.1, 0.3, 0.7])
    [2, 1, 2, 3]
    """
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)), 1)}
    return [ranks[value] for value in values]


def rank(entries: Sequence[Entry], quality: str = "p808", decimals: int = DECIMALS) -> list[Placing]:
    """The winner first. `quality` is P808 in the final rule, and OVRL in the teams' reports."""
    columns = {}
    for metric in ("ter", "f1", "sim", quality):
        if lacking := next((entry for entry in entries if metric not in entry.figures), None):
            raise InputError(
                f"{lacking.source}: {lacking.name} has no {METRICS[metric].label}, so it cannot be ranked"
            )
        sign = -1 if METRICS[metric].higher_is_better else 1
        columns[metric] = dense_ranks([sign * round(entry.figures[metric], decimals) for entry in entries])
    ranks = [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]
    means = [statistics.fmean(each.values()) for each in ranks]
    placings = map(Placing, entries, ranks, means, dense_ranks(means))
    return sorted(placings, key=lambda placing: placing.place)


def _table_entries(path: Path) -> list[Entry]:
    entries = []
    for row in read_rows(path, required=("system", "ter", "f1", "sim")):
        if not row["system"]:
            raise InputError(f"{path}: a row names no system")
        place = f"{path}: {row['system']}"
        figures = {name: to_number(row[name], f"{place}: {name}") for name in FIGURES if row.get(name)}
        if figures.get("f1", 0) > 1 or figures.get("sim", 0) > 1:
            raise InputError(f"{place}: F1 and SIM are at most 1; write 0.85 or 85%, not 85")
        entries.append(Entry(row["system"], figures, path))
    if not entries:
        raise InputError(f"{path}: lists no systems")
    return entries


def _record_entries(record: Record, names: Sequence[str] | None) -> list[Entry]:
    """Several test sets are pooled pair by pair, as EVAL1 and EVAL2 are."""
    test_sets = record.test_sets(names)
    pairs = sum(test_set["pairs"] for test_set in test_sets)
    caveats = [] if record.values["comparable"] else ["other judges"]
    caveats += [] if pairs == EVAL_PAIRS else [f"{pairs} pairs, not the {EVAL_PAIRS} of EVAL1 and EVAL2"]
    entries = []
    for system in test_sets[0]["systems"]:
        if any(system not in test_set["systems"] for test_set in test_sets):
            raise InputError(f"{record.path}: {system} was not scored on all of those test sets")
        parts = [test_set["systems"][system]["overall"] for test_set in test_sets]
        figures = {
            name: statistics.fmean(
                [part[name]["mean"] for part in parts], [part[name]["count"] for part in parts]
            )
            for name in FIGURES
            if all(name in part for part in parts)
        }
        if system != MIXTURE:
            entries.append(Entry(system, figures, record.path, "; ".join(caveats)))
    return entries


def read_entries(paths: Sequence[Path], test_sets: Sequence[str] | None = None) -> list[Entry]:
    """The systems of `scores.json` files, of the folders that hold them, and of CSV tables."""
    records = {path: Record.read(path) for path in paths if path.is_dir() or path.suffix.lower() == ".json"}
    check_same_judges(list(records.values()))
    pairs = {path: sorted(each["identity"] for each in r.test_sets(test_sets)) for path, r in records.items()}
    for path in pairs:
        if pairs[path] != pairs[first := next(iter(pairs))]:
            raise InputError(f"{path}: was scored on other pairs than {first}")
    entries = [
        entry
        for path in dict.fromkeys(paths)
        for entry in (_record_entries(records[path], test_sets) if path in records else _table_entries(path))
    ]
    counts = Counter(entry.name for entry in entries)
    return [e if counts[e.name] == 1 else replace(e, name=f"{e.name} ({e.source})") for e in entries]
