"""Test whether two systems' scores on the same pairs differ by more than chance."""

import argparse
from pathlib import Path


def add_test_sets_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test-sets",
        nargs="+",
        metavar="NAME",
        help="which to pool, where a result holds several: EVAL1 EVAL2",
    )


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path, metavar="A", help="scores.json, or its folder")
    parser.add_argument("second", type=Path, metavar="B", help="likewise; may be A again, with --systems")
    parser.add_argument(
        "--systems",
        nargs=2,
        default=[None, None],
        metavar="NAME",
        help="the row of A and of B, such as a phase or 'mixture' (default: the last of each)",
    )
    add_test_sets_option(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    from espnet2_realtse.scoring.display import Table, cells
    from espnet2_realtse.scoring.metrics import METRICS
    from espnet2_realtse.scoring.record import Record, check_same_judges
    from espnet2_realtse.scoring.report.contents import estimate_cell, figure
    from espnet2_realtse.scoring.statistics import CONFIDENCE, estimate, paired_differences

    records = [Record.read(args.first), Record.read(args.second)]
    check_same_judges(records)
    both = [record.rows(args.test_sets, system) for record, system in zip(records, args.systems, strict=True)]
    means, rows = [estimate(each) for each in both], []
    for name, difference in paired_differences(*both).items():
        metric = METRICS[name]
        is_clear = difference["p"] < 1 - CONFIDENCE / 100 and name != "level"
        better = "AB"[(difference["mean"] > 0) == metric.higher_is_better] if is_clear else ""
        figures = cells(metric.label, *(figure(name, each[name]["mean"]) for each in means))
        rows.append([*figures, estimate_cell(name, difference), *cells(f"{difference['p']:.4f}", better)])
    print(Table("", ["Metric", "A", "B", f"B - A, {CONFIDENCE}% interval", "p", "Better"], rows).markdown())
