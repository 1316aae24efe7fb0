"""The `realtse` command. Each job is a module with `get_parser()` and `run(args)`, imported on demand."""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence

from espnet2_realtse.errors import InputError

COMMANDS = {
    "extract": "pull the enrolled voice out of recordings",
    "stream": "do the same live, in a pipe or from a microphone",
    "export": "write a model as ONNX",
    "score": "score any system's output",
    "compare": "test whether two systems' scores differ",
    "rank": "rank results by the challenge's rule",
    "latency": "measure how far a system looks ahead",
    "audit": "look for outputs that were tuned to a metric",
    "submit": "check and zip a challenge entry",
    "preview": "write a page of training examples to listen to",
}


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="realtse",
        description="Target speaker extraction for real conversations.",
        epilog="commands:\n" + "".join(f"  {name:9}{job}\n" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see 'realtse COMMAND --help'")
    return parser


def run_module(module: str, prog: str, argv: Sequence[str]) -> int:
    """Run a command module, turning what users can put right into one line and an exit status."""
    command = importlib.import_module(module)
    parser = command.get_parser()
    parser.prog = prog
    args = parser.parse_args(argv)
    log = logging.getLogger("espnet2_realtse")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        return command.run(args) or 0
    except (InputError, OSError) as error:
        print(f"{prog}: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        print(
            f"{prog}: needs {error.name!r}; install espnet2-realtse with its [recipe] extra", file=sys.stderr
        )
    except KeyboardInterrupt:
        return 130
    return 1


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    name = get_parser().parse_args(argv[:1]).command
    return run_module(f"espnet2_realtse.cli.{name}", f"realtse {name}", argv[1:])
