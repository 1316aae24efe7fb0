"""Check a challenge entry and zip it. Nothing is uploaded."""

import argparse
from pathlib import Path

from espnet2_realtse.cli.score import add_test_set_arguments, named_test_sets
from espnet2_realtse.errors import InputError


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add_test_set_arguments(parser)
    parser.add_argument(
        "-o", "--zip", type=Path, required=True, metavar="ENTRY.zip", help="the file to write"
    )
    parser.add_argument(
        "--flat", action="store_true", help="put the datasets at the top, without split folders"
    )
    return parser


def run(args: argparse.Namespace) -> None:
    from espnet2_realtse.pairs import read_pairs
    from espnet2_realtse.scoring.ranking import EVAL_PAIRS
    from espnet2_realtse.scoring.submission import write_submission

    if args.zip.suffix != ".zip":
        raise InputError(f"{args.zip}: the entry's name must end in .zip")
    splits = {name: (read_pairs(data), output) for name, (data, output) in named_test_sets(args).items()}
    count = write_submission(args.zip, splits, args.flat)
    print(f"{args.zip}: {count} pairs of {', '.join(splits)}")
    if count != EVAL_PAIRS:
        print(f"A whole entry has the {EVAL_PAIRS} pairs of EVAL1 and EVAL2.")
