"""Pull the enrolled voice out of recordings. Output is mono, with the mixture's rate, length and timing."""

import argparse
from pathlib import Path

from espnet2_realtse.cli.model_options import add_model_options, load_model
from espnet2_realtse.errors import InputError


def seconds(text: str) -> float:
    """
    >>> seconds("75.5"), seconds("1:15.5"), seconds("1:00:00")
    (75.5, 75.5, 3600.0)
    """
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage="%(prog)s MIXTURE... --enroll WAV... -o OUT [options]\n"
        "       %(prog)s --data DIR -o OUT [options]",
        description=__doc__,
    )
    add = parser.add_argument
    add(
        "mixtures",
        nargs="*",
        type=Path,
        metavar="MIXTURE",
        help="a WAV, FLAC, MP3 or Ogg file, a folder or an scp list",
    )
    add(
        "--enroll",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="WAV",
        help="the voice to keep, alone",
    )
    add(
        "--enroll-range",
        nargs=2,
        action="append",
        default=[],
        type=seconds,
        metavar=("START", "END"),
        help="or where that voice speaks alone in the mixture, in seconds or m:ss; may be repeated",
    )
    add("--data", metavar="DIR", help="in place of all those: a Kaldi directory of pairs, or a REAL-T root")
    add(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="OUT",
        help="a .wav, .flac, .ogg or .mp3 file, or a folder",
    )
    add("--channel", type=int, metavar="N", help="use this channel, counted from 0; default: the mean of all")
    add("--rttm", action="store_true", help="write the target's turns beside each output")
    add("--overwrite", action="store_true", help="replace existing outputs")
    add(
        "--window",
        type=float,
        metavar="S",
        help="seconds that an offline model takes at once; default: up to 32",
    )
    add("--fusion", metavar="YAML", help="fuse the output with an enhancer's, as this file's settings say")
    add_model_options(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    from espnet2_realtse.inference import extract_pairs
    from espnet2_realtse.inference.files import extract_files, plan_outputs
    from espnet2_realtse.pairs import read_pairs

    enrollment = [*args.enroll, *map(tuple, args.enroll_range)]
    options = {"channel": args.channel, "rttm": args.rttm, "overwrite": args.overwrite}
    if args.data and (args.mixtures or enrollment):
        raise InputError("--data: lists its own mixtures and enrollments; give no others")
    if args.data:
        pairs = read_pairs(args.data)
        extract_pairs(load_model(args, fusion=args.fusion, window=args.window), pairs, args.output, **options)
    elif args.mixtures and enrollment:
        plan = plan_outputs(args.mixtures, args.output)
        extract_files(load_model(args, fusion=args.fusion, window=args.window), plan, enrollment, **options)
    else:
        raise InputError("give a mixture, then --enroll or --enroll-range; or give --data")
