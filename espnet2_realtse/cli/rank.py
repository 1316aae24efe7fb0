"""Rank systems by the challenge's rule: the mean of their dense ranks on TER, F1, SIM and DNSMOS."""

import argparse
from pathlib import Path

from espnet2_realtse.cli.compare import add_test_sets_option
from espnet2_realtse.errors import InputError
from espnet2_realtse.scoring.display import Cell, Table, cells
from espnet2_realtse.scoring.metrics import METRICS
from espnet2_realtse.scoring.ranking import DECIMALS, TRACKS, published, rank, read_entries


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results",
        type=Path,
        nargs="*",
        metavar="RESULT",
        help="scores.json, its folder, or a CSV file with the columns system, ter, f1, sim and p808 or ovrl",
    )
    parser.add_argument(
        "--quality",
        type=str.lower,
        choices=("p808", "ovrl"),
        default="p808",
        help="p808 is the final rule (default); the teams' reports use ovrl",
    )
    parser.add_argument("--published", choices=TRACKS, help="add that track's published figures")
    parser.add_argument(
        "--decimals",
        type=int,
        default=DECIMALS,
        metavar="N",
        help="figures that agree so far tie (default: %(default)s)",
    )
    add_test_sets_option(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    if not (args.results or args.published):
        raise InputError("name a result, or a track with --published")
    if args.decimals < 0:
        raise InputError(f"--decimals must be at least 0, not {args.decimals}")
    own = read_entries(args.results, args.test_sets)
    field = published(args.published) if args.published else []
    placings = rank([*own, *(e for e in field if args.quality in e.figures)], args.quality, args.decimals)
    rows = []
    for placing in placings:
        entry = placing.entry
        name = entry.name if entry.source else f"{entry.name} (published)"
        figures = [Cell(f"{entry.figures[m]:.{args.decimals}f}", f"({r})") for m, r in placing.ranks.items()]
        rows.append([*cells(placing.place, name), *figures, Cell(f"{placing.mean_rank:.2f}")])
    labels = [METRICS[metric].label for metric in placings[0].ranks]
    print(Table("", ["Place", "System", *labels, "Mean rank"], rows, labels=2).markdown())
    if field:
        print("\nEach track had 12 teams, so these places are among the known figures only.")
        if lacking := ", ".join(entry.name for entry in field if args.quality not in entry.figures):
            print(f"Left out, for want of a published {METRICS[args.quality].label}: {lacking}.")
        for entry in own:
            if entry.caveat:
                print(f"{entry.name} is not comparable with the leaderboard: {entry.caveat}.")
