"""Measure how far a system looks ahead. Exits with 1 unless it keeps the limit and its declared figure."""

import argparse
import pkgutil
import runpy
import sys
from pathlib import Path
from typing import Any

from espnet2_realtse.audio import read_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import write_json
from espnet2_realtse.scoring.latency import LIMIT_MS, System, measure_latency


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    system = parser.add_mutually_exclusive_group()
    system.add_argument("--model", help="as for 'realtse extract' (default: the starter model)")
    system.add_argument("--config", help="a training config, whose model is probed untrained")
    system.add_argument(
        "--callable",
        metavar="MODULE:NAME",
        help="any function(mixture, enrollment) -> speech on 16 kHz arrays; MODULE may be a .py file",
    )
    parser.add_argument("--declared", type=float, metavar="MS", help="default: what our model states")
    parser.add_argument("--limit", type=float, default=LIMIT_MS, metavar="MS", help="default: %(default)g")
    parser.add_argument("--mixture", help="speech to probe with, for a system that is silent on noise")
    parser.add_argument("--enroll", help="the enrollment that goes with --mixture")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("-o", "--output", metavar="JSON", help="also write the figures here")
    return parser


def _import_system(name: str) -> System:
    module, _, attribute = name.rpartition(":")
    if not module:
        raise InputError(f"{name}: expected MODULE:NAME or FILE.py:NAME")
    is_file = module.endswith(".py")
    sys.path.insert(0, str(Path(module).resolve().parent if is_file else Path.cwd()))  # as `python` would
    try:
        system: Any = runpy.run_path(module).get(attribute) if is_file else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name}: cannot be imported: {error}") from error
    if not callable(system):
        raise InputError(f"{module}: has no function {attribute!r}")
    return system


def run(args: argparse.Namespace) -> int:
    mixture, enrollment = (read_audio(path) if path else None for path in (args.mixture, args.enroll))
    declared = args.declared
    system: System
    if args.callable:
        system = _import_system(args.callable)
    else:
        from espnet2_realtse import ExtractSpeech

        load = ExtractSpeech.from_config if args.config else ExtractSpeech.from_pretrained
        system = extract = load(args.config or args.model, device=args.device)
        if declared is None and extract.latency is not None:
            declared = 1000 * extract.latency
    record = measure_latency(system, declared, args.limit, mixture, enrollment)
    if args.output:
        write_json(args.output, record)
    if "official_max_ms" in record:
        figures = ", ".join(
            f"{name} {record[f'official_{name}_ms']:.1f} ms" for name in ("min", "mean", "max")
        )
        print(f"Official probe: {figures}")
    else:
        print("Official probe: no sample changed by more than 1e-5")
    if "latency_ms" in record:
        print(
            "Strict probe: look-ahead {lookahead_ms:.1f} ms, delay {output_delay_ms:.1f} ms".format(**record)
        )
    print(record["summary"])
    return 0 if record["passed"] else 1
