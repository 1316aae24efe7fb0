"""Score any system's output on a test set, beside the unprocessed mixture."""

import argparse
import os
from pathlib import Path

from espnet2_realtse.errors import InputError

DEFAULT_WORKERS = 4  # at most; each takes about half a gigabyte


def add_test_set_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        metavar="DIR",
        help="Kaldi data directory or REAL-T root",
    )
    parser.add_argument(
        "--output",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        metavar="OUT",
        help="the system's output for each DIR",
    )


def named_test_sets(args: argparse.Namespace) -> dict[str, tuple[Path, Path]]:
    """Each test set's folder and output, under the name of its REAL-T split or else of its folder."""
    from espnet2_realtse.pairs.realt import find_splits

    if len(args.data) != len(args.output):
        raise InputError(f"give one --output for each --data, not {len(args.output)} for {len(args.data)}")
    named: dict[str, tuple[Path, Path]] = {}
    for data, output in zip(args.data, args.output, strict=True):
        name = [*find_splits(data), data][0].resolve().name
        if name in named:
            raise InputError(f"{data}: is called {name}, as {named[name][0]} is")
        named[name] = data, output
    return named


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add_test_set_arguments(parser)
    parser.add_argument(
        "--judges",
        default="official",
        help="'official' (default), 'portable', a folder that holds the official models, or a YAML file",
    )
    parser.add_argument("--results", type=Path, metavar="DIR", help="where to write (default: the first OUT)")
    parser.add_argument(
        "--name", help="the system's name in the tables (default: that of the results folder)"
    )
    parser.add_argument(
        "--experiment", type=Path, metavar="DIR", help="a training folder, for the report's curves"
    )
    parser.add_argument(
        "--workers",
        type=int,
        default=min(os.cpu_count() or 1, DEFAULT_WORKERS),
        metavar="N",
        help="threads that judge (default: %(default)s)",
    )
    return parser


def run(args: argparse.Namespace) -> None:
    from espnet2_realtse.pairs import read_pairs
    from espnet2_realtse.scoring import EvaluationSet, load_judges, write_results

    if args.workers < 1:
        raise InputError(f"--workers must be at least 1, not {args.workers}")
    if args.experiment and not args.experiment.is_dir():
        raise InputError(f"{args.experiment}: no such folder")
    judges = load_judges(args.judges)
    folder = args.results or args.output[0]
    system = args.name or folder.resolve().name
    test_sets = [
        EvaluationSet(name, read_pairs(data), {system: output})
        for name, (data, output) in named_test_sets(args).items()
    ]
    print(write_results(folder, test_sets, judges, args.experiment, args.workers))
    print(f"Intervals, breakdowns and examples: {folder / 'report.html'}")
