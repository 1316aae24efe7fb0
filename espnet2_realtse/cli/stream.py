"""Extract live: raw mono 16-bit samples (s16le) from standard input or a microphone to standard output."""

import argparse
import sys

from espnet2_realtse.cli.model_options import add_model_options, load_model
from espnet2_realtse.errors import InputError


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--enroll", nargs="+", action="extend", required=True, metavar="WAV", help="the voice to keep, alone")
    add("--rate", type=int, default=16000, metavar="HZ", help="of input and output; default: %(default)s")
    add(
        "--microphone",
        nargs="?",
        const="",
        metavar="DEVICE",
        help="read the default microphone, or one by name or number; needs the [microphone] extra",
    )
    add_model_options(parser, threads=1)
    return parser


def run(args: argparse.Namespace) -> None:
    from espnet2_realtse.inference.live import microphone_samples, pipe_samples, relay

    if sys.stdout.isatty() or (args.microphone is None and sys.stdin.isatty()):
        raise InputError("reads and writes raw samples, not a terminal; put it in a pipe with sox or ffmpeg")
    extract = load_model(args)
    voice = extract.enroll(args.enroll)
    extract.stream(voice).flush()  # whatever is loaded or compiled at first use must not hold up live audio
    if args.microphone is None:
        source = pipe_samples(sys.stdin.buffer)
    else:
        source = microphone_samples(args.microphone, args.rate)
    # A buffer of our own, since one that Python flushes at exit would report a closed pipe a second time.
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as sink:
            relay(source, extract.stream(voice, args.rate), sink)
    except BrokenPipeError:
        pass  # the listener has heard enough
