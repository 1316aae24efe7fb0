"""What the results say, as tables and sentences."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from espnet2_realtse.scoring.display import Cell, Table, cells
from espnet2_realtse.scoring.metrics import AUDIBLE, HEADLINE, METRICS
from espnet2_realtse.scoring.statistics import CONFIDENCE, GROUPINGS, Estimate

BREAKDOWN_METRICS = ("ter", "f1", "sim", "p808", "p808_full", "si_sdri")
CHECK_ROWS = 50


@dataclass(frozen=True)
class Section:
    """One test set."""

    name: str
    size: str
    means: Table  # narrow enough for a terminal
    headline: Table  # the same with intervals
    notes: list[str]
    details: list[Table]


@dataclass(frozen=True)
class Check:
    title: str
    passed: bool | None
    summary: str
    tables: list[Table]


def figure(metric: str, value: float | None) -> str:
    return "" if value is None else f"{value:z.{METRICS[metric].decimals}f}"


def estimate_cell(metric: str, estimate: Estimate | None) -> Cell:
    if estimate is None:
        return Cell("")
    low, high = figure(metric, estimate["low"]), figure(metric, estimate["high"])
    interval = f"[{low}, {high}] " if low else ""
    return Cell(figure(metric, estimate["mean"]), f"{interval}n={estimate['count']}")


def standing(record: Mapping[str, Any]) -> str:
    """How far the figures can be trusted."""
    text = "Not comparable with the leaderboard: some judges are off or are not the official ones."
    if record["comparable"]:
        text = "Scored with the official judges. The leaderboard pools REAL-T's EVAL1 and EVAL2."
    if record["trained_on_metrics"]:
        text += " The model was trained on DNSMOS or speaker similarity, so those scores flatter it."
    return text


def judges_table(record: Mapping[str, Any]) -> Table:
    languages: dict[tuple[str, str, bool], list[str]] = {}
    for judge in record["judges"]:
        languages.setdefault((judge["role"], judge["name"], judge["official"]), []).append(judge["language"])
    rows = [
        cells(role, name, ", ".join(codes) or "any", "yes" if official else "no")
        for (role, name, official), codes in languages.items()
    ]
    return Table("Judges", ["Role", "Model", "Language", "Official"], rows, labels=4)


def _notes(systems: Mapping[str, Any]) -> Iterator[str]:
    for name, system in systems.items():
        share = system["overall"]["silent"]
        if silent := round(share["mean"] * share["count"]):
            yield (
                f"{name}: {silent} of the outputs are silent. They get SIM 0 and DNSMOS 1,"
                " where the official scorer would give more."
            )
        if faint := system["faint_outputs"]:
            yield (
                f"{name}: {faint} of the outputs lie {-AUDIBLE:.0f} dB or more below their mixtures."
                " OVRL depends on the level, while F1 ignores it; see 'F1 audible'."
            )


def _breakdown(grouping: str, systems: Mapping[str, Any], metrics: list[str]) -> Table:
    rows = [
        [*cells(group, name), *(estimate_cell(m, system[grouping][group].get(m)) for m in metrics)]
        for group in next(iter(systems.values()))[grouping]
        for name, system in systems.items()
    ]
    header = [grouping.capitalize(), "System", *(METRICS[metric].label for metric in metrics)]
    return Table(f"By {grouping}", header, rows, labels=2)


def _counted(count: int, plural: str) -> str:
    return f"{count} {plural.removesuffix('s') if count == 1 else plural}"


def section(name: str, test_set: Mapping[str, Any]) -> Section:
    systems = test_set["systems"]
    overall = {system: summary["overall"] for system, summary in systems.items()}
    known = next(iter(overall.values()))  # what is known depends on the references and judges alone
    main = [metric for metric in HEADLINE if metric in known]
    header = ["System", *(METRICS[metric].label for metric in main)]
    rows = [
        [Cell(system), *(estimate_cell(m, values[m]) for m in main)] for system, values in overall.items()
    ]
    means = [[Cell(cell.text) for cell in row] for row in rows]
    means.append(cells("(pairs counted)", *(known[metric]["count"] for metric in main)))
    everything = [
        [Cell(METRICS[metric].label), *(estimate_cell(metric, values[metric]) for values in overall.values())]
        for metric in known
    ]
    details = [Table(f"Every metric, with {CONFIDENCE}% intervals", ["Metric", *systems], everything)]
    few = [metric for metric in BREAKDOWN_METRICS if metric in known]
    details += [table for grouping in GROUPINGS if (table := _breakdown(grouping, systems, few)).rows]
    return Section(
        name=name,
        size=" of ".join(_counted(test_set[plural], plural) for plural in ("pairs", "mixtures")),
        means=Table("", header, means),
        headline=Table("", header, rows),
        notes=list(_notes(systems)),
        details=details,
    )


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value[:CHECK_ROWS]))
    if isinstance(value, dict):
        return ", ".join(f"{_label(key)} {_text(each)}" for key, each in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)


def _label(key: str) -> str:
    return key.replace("_", " ")


def _tables(title: str, record: Mapping[str, Any]) -> Iterator[Table]:
    """Show any JSON record: plain values as one table, and each list of records as another."""
    nested: list[Table] = []
    facts = []
    for key, value in record.items():
        name = f"{title} {_label(key)}".strip()
        if isinstance(value, dict):
            nested += _tables(name, value)
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            columns = list(dict.fromkeys(column for row in value for column in row))
            rows = [cells(*(_text(row.get(column)) for column in columns)) for row in value[:CHECK_ROWS]]
            name += f" (the first {CHECK_ROWS} of {len(value)})" if len(value) > CHECK_ROWS else ""
            nested.append(Table(name, list(map(_label, columns)), rows))
        elif key != "format":
            facts.append(cells(_label(key), _text(value)))
    if facts:
        yield Table(title or "figures", ["Figure", "Value"], facts)
    yield from nested


def check(title: str, record: Mapping[str, Any]) -> Check:
    """A record of `realtse latency` or `realtse audit`."""
    rest = {key: value for key, value in record.items() if key not in ("passed", "summary")}
    return Check(title, record.get("passed"), record.get("summary", ""), list(_tables("", rest)))
