"""Write a model as ONNX files that run with onnxruntime and NumPy alone."""

import argparse
from pathlib import Path

from espnet2_realtse.cli.model_options import MODEL_HELP


def get_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", metavar="M", help=MODEL_HELP.replace("an ONNX export, ", ""))
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="FOLDER", help="for the two files"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")
    return parser


def run(args: argparse.Namespace) -> None:
    from espnet2_realtse.inference import ExtractSpeech
    from espnet2_realtse.inference.export import export_onnx

    export_onnx(ExtractSpeech.from_pretrained(args.model).model, args.output, overwrite=args.overwrite)
