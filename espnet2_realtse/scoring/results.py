"""Stage 6: score several systems on several test sets, and write the results."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from espnet2_realtse.config import load_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, fingerprint, write_json
from espnet2_realtse.pairs import Pair
from espnet2_realtse.scoring.evaluate import judge_files
from espnet2_realtse.scoring.judges import Judges
from espnet2_realtse.scoring.metrics import AUDIBLE, METRICS, Row
from espnet2_realtse.scoring.outputs import find_outputs
from espnet2_realtse.scoring.panel import Panel
from espnet2_realtse.scoring.record import COLUMNS, FORMAT_VERSION, MIXTURE, SCORES
from espnet2_realtse.scoring.report import write_report
from espnet2_realtse.scoring.report.curves import read_curves
from espnet2_realtse.scoring.statistics import summarize
from espnet2_realtse.tables import write_rows

EXAMPLES = 3  # best pairs of a test set, and as many worst
ALL_EXAMPLES = 9  # the same over all test sets, which keeps the report under 20 MB
ORDERED_BY = ("si_sdri", "ter", "f1", "sim", "p808_full")  # the first that is known picks the examples


@dataclass(frozen=True)
class EvaluationSet:
    """A test set, and each system's output folder. The last system is the one that the examples show."""

    name: str
    pairs: Sequence[Pair]
    outputs: Mapping[str, PathLike]


def _table_name(test_set: str, system: str) -> str:
    name = f"{test_set}.{system}"
    safe = re.sub(r"[^\w.-]", "_", name).lstrip(".")
    return f"pair_scores/{safe if safe == name else f'{safe}-{fingerprint(name)[:6]}'}.csv"


def _trained_on_metrics(experiment: Path) -> bool:
    config = experiment / "config.yaml"
    return config.exists() and bool(load_yaml(config).get("trained_on_metrics"))


def _examples(
    pairs: Sequence[Pair], files: Mapping[str, Path], rows: list[Row], before: list[Row], count: int
) -> list[dict[str, Any]]:
    metric = next((name for name in ORDERED_BY if any(row.get(name) is not None for row in rows)), None)
    if metric is None:
        return []
    known = [index for index, row in enumerate(rows) if row.get(metric) is not None]
    known.sort(key=lambda index: rows[index][metric], reverse=METRICS[metric].higher_is_better)
    best = known[: min(count, (len(known) + 1) // 2)]
    worst = known[len(best) :][::-1][:count]
    return [
        {
            "kind": kind,
            "by": metric,
            "pair": vars(pairs[index]),
            "file": str(files[pairs[index].id].absolute()),
            "output": rows[index],
            "mixture": before[index],
        }
        for kind, indices in (("Best", best), ("Worst", worst))
        for index in indices
    ]


def _score_set(
    folder: Path,
    test_set: EvaluationSet,
    files: Mapping[str, Mapping[str, Path]],
    panel: Panel,
    workers: int,
    examples: int,
) -> dict[str, Any]:
    pairs, systems = test_set.pairs, {}
    before: list[Row] = []
    for system in (MIXTURE, *files):
        rows = judge_files(pairs, files.get(system), panel, workers, f"{test_set.name}, {system}")
        before = before or rows
        table = _table_name(test_set.name, system)
        cells = (row | {"reference": pair.transcript} for pair, row in zip(pairs, rows, strict=True))
        write_rows(folder / table, cells, COLUMNS)
        faint = sum(row["level"] <= AUDIBLE and not row["silent"] for row in rows)
        systems[system] = {"table": table, "faint_outputs": faint} | summarize(rows)
    return {
        "pairs": len(pairs),
        "mixtures": len({(pair.dataset, pair.mixture_id) for pair in pairs}),
        "identity": fingerprint(sorted(pair.id for pair in pairs)),
        "systems": systems,
        "examples": _examples(pairs, files[system], rows, before, examples),
    }


def write_results(
    folder: PathLike,
    test_sets: Sequence[EvaluationSet],
    judges: Judges,
    experiment: PathLike | None = None,
    workers: int = 1,
) -> str:
    """Write scores.json, pair_scores/, RESULTS.md and report.html, and return the main tables as text.

    What the cache lacks is judged first. `experiment` is a training folder, for the report's curves.
    """
    folder = Path(folder)
    if len({each.name for each in test_sets}) < len(test_sets):
        raise InputError(f"two test sets have the same name: {', '.join(each.name for each in test_sets)}")
    for each in test_sets:
        if not each.outputs or MIXTURE in each.outputs:
            raise InputError(f"{each.name}: needs a system's output, under another name than {MIXTURE!r}")
    files = [
        {name: find_outputs(each.pairs, out) for name, out in each.outputs.items()} for each in test_sets
    ]
    panel = Panel(judges, [pair for each in test_sets for pair in each.pairs])
    curves = read_curves(Path(experiment)) if experiment else {}
    trained_on_metrics = experiment is not None and _trained_on_metrics(Path(experiment))
    folder.mkdir(parents=True, exist_ok=True)
    share = min(EXAMPLES, max(ALL_EXAMPLES // len(test_sets), 1))
    scored = {
        each.name: _score_set(
            folder, each, files[index], panel, workers, share if index < ALL_EXAMPLES else 0
        )
        for index, each in enumerate(test_sets)
    }
    described = panel.describe()
    all_on = judges.recognizer and judges.activity and judges.similarity and judges.quality
    record = {
        "format": FORMAT_VERSION,
        "comparable": bool(all_on) and all(judge["official"] for judge in described),
        "trained_on_metrics": trained_on_metrics,
        "judges": described,
        "test_sets": scored,
        "curves": curves,
    }
    write_json(folder / SCORES, record)
    return write_report(folder)
