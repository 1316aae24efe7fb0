"""RESULTS.md and report.html, made from `scores.json` and from the checks that lie beside it."""

from pathlib import Path

import jinja2

from espnet2_realtse.files import PathLike, read_json, write_text
from espnet2_realtse.scoring.display import paragraphs, plain
from espnet2_realtse.scoring.record import Record
from espnet2_realtse.scoring.report.contents import Check, Section, check, judges_table, section, standing
from espnet2_realtse.scoring.report.curves import curves_uri
from espnet2_realtse.scoring.report.examples import examples

CHECKS = {"Latency": "latency.json", "Audit": "audit.json"}


def _markdown(record: Record, sections: list[Section], checks: list[Check], whole: bool) -> str:
    parts = ["# Results", standing(record.values)]
    for each in sections:
        parts += [f"## {plain(each.name)}: {each.size}", each.means.markdown(), *map(plain, each.notes)]
        for table in each.details if whole else ():
            parts += [f"### {plain(table.title)}", table.markdown()]
    for found in checks:
        parts += [f"## {found.title}", plain(found.summary)]
    return paragraphs([*parts, "## Judges", judges_table(record.values).markdown()])


def write_report(folder: PathLike) -> str:
    """Write both files into the folder of `scores.json`, and return the main tables as text."""
    record = Record.read(folder)
    folder = record.path.parent
    test_sets = record.values["test_sets"]
    sections = [section(name, test_set) for name, test_set in test_sets.items()]
    checks = [
        check(title, read_json(folder / name)) for title, name in CHECKS.items() if (folder / name).exists()
    ]
    write_text(folder / "RESULTS.md", _markdown(record, sections, checks, whole=True))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("report.html").render(
        comparable=record.values["comparable"],
        standing=standing(record.values),
        judges=judges_table(record.values),
        sections=[(each, examples(test_sets[each.name]["examples"])) for each in sections],
        curves=curves_uri(record.values["curves"]),
        checks=checks,
    )
    write_text(folder / "report.html", page)
    return _markdown(record, sections, checks, whole=False)
