"""The options of the commands that run a model."""

import argparse
import atexit
import gc
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from espnet2_realtse.inference import ExtractSpeech

MODEL_HELP = (
    "a pack (.zip), an experiment folder or a .pth file in it, a WeSep folder, an ONNX export, "
    "or owner/name on the Hugging Face Hub; default: the starter model"
)


def add_model_options(parser: argparse.ArgumentParser, threads: int | None = None) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", metavar="M", help=MODEL_HELP)
    group.add_argument("--device", default="cpu", help="such as cuda; default: %(default)s")
    group.add_argument(
        "--threads",
        type=int,
        default=threads,
        metavar="N",
        help=f"default: {threads or 'up to 4, or 2 for an offline model'}",
    )
    group.add_argument("--precision", default="auto", help="auto (default), float32, int16 or bfloat16")


def load_model(args: argparse.Namespace, **options: Any) -> "ExtractSpeech":
    # Imports make many lasting objects. Searching them for cycles, while they load and at exit,
    # would be a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from espnet2_realtse.inference import ExtractSpeech

    return ExtractSpeech.from_pretrained(
        args.model, device=args.device, threads=args.threads, precision=args.precision, **options
    )
