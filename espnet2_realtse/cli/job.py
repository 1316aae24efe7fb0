"""One of the jobs that the recipe starts for a stage."""

import argparse
import pickle
import sys
from pathlib import Path

from espnet2_realtse.cli.main import run_module


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("order", type=Path, help="the work, as the recipe has just written it")
    parser.add_argument("job", type=int)
    parser.add_argument("jobs", type=int)
    return parser


def run(args: argparse.Namespace) -> None:
    pickle.loads(args.order.read_bytes())(args.job, args.jobs)


if __name__ == "__main__":
    sys.exit(run_module(__name__, "run.sh", sys.argv[1:]))
