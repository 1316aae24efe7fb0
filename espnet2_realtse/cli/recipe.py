"""The recipe's stages. `run.sh` calls this once it has read `db.sh` and `cmd.sh`; see its help."""

import argparse
import sys

from espnet2_realtse.cli.main import run_module
from espnet2_realtse.recipe.options import Options


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    for name in Options.model_fields:
        parser.add_argument(f"--{name}")
    return parser


def run(args: argparse.Namespace) -> None:
    options = Options.parse({name: value for name, value in vars(args).items() if value}, "")
    from espnet2_realtse.recipe.stages import run_stages

    run_stages(options, show=print)


if __name__ == "__main__":
    sys.exit(run_module(__name__, "run.sh", sys.argv[1:]))
