"""Look for outputs that were tuned to a metric. Exits with 1 if they look so."""

import argparse
from pathlib import Path

from espnet2_realtse.cli.score import add_test_set_arguments, named_test_sets
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import write_json


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add_test_set_arguments(parser)
    parser.add_argument("--judges", default="official", help="as for 'realtse score' (default: %(default)s)")
    parser.add_argument("--clips", type=int, metavar="N", help="examine so many, at random (default: 40)")
    parser.add_argument("--results", type=Path, metavar="DIR", help="for audit.json (default: the first OUT)")
    attack = parser.add_argument_group("the attack itself, as a diagnostic of the metrics")
    attack.add_argument(
        "--attack",
        nargs="+",
        choices=("ovrl", "p808", "sim"),
        help="instead of auditing, write copies that are tuned to these, and marked, into a new --results",
    )
    attack.add_argument("--steps", type=int, metavar="N", help="default: 200")
    attack.add_argument("--device", default="cpu")
    return parser


def _attack(args: argparse.Namespace) -> None:
    from espnet2_realtse.pairs import read_pairs
    from espnet2_realtse.scoring import load_judges
    from espnet2_realtse.scoring.attack import AttackConfig, attack_outputs

    if args.results is None or len(args.data) > 1 or len(args.output) > 1:
        raise InputError("--attack takes one --data, one --output, and a new folder as --results")
    steps = {} if args.steps is None else {"steps": args.steps}
    config = AttackConfig.parse({"metrics": args.attack, **steps}, "--attack")
    pairs, judges = read_pairs(args.data[0]), load_judges(args.judges)
    attack_outputs(pairs, args.output[0], args.results, config, judges, args.device)
    print(f"Wrote {len(pairs)} attacked clips to {args.results}. 'realtse submit' refuses them.")


def run(args: argparse.Namespace) -> int:
    from espnet2_realtse.pairs import read_pairs
    from espnet2_realtse.scoring import load_judges
    from espnet2_realtse.scoring.audit import CLIPS, audit

    if args.attack:
        _attack(args)
        return 0
    outputs = [(read_pairs(data), output) for data, output in named_test_sets(args).values()]
    record = audit(outputs, load_judges(args.judges), CLIPS if args.clips is None else args.clips)
    write_json((args.results or args.output[0]) / "audit.json", record)
    print(f"{'Sign':14}{'Threshold':>10}{'Median':>10}{'Clips over':>12}")
    for sign in record["signs"]:
        print("{sign:14}{threshold:10.2f}{median:10.2f}{over:12}".format(**sign))
    print(record["summary"])
    return 0 if record["passed"] else 1
