"""Test sets: pairs of a mixture and an enrollment, from a Kaldi directory or a REAL-T root."""

from collections.abc import Sequence
from pathlib import Path

from espnet2_realtse.datadir import write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike
from espnet2_realtse.pairs.kaldi import read_kaldi_pairs, write_pairs
from espnet2_realtse.pairs.pair import Pair, Segments
from espnet2_realtse.pairs.realt import read_realt_pairs
from espnet2_realtse.tables import write_rows

__all__ = ["MAPPING", "Pair", "Segments", "output_path", "read_pairs", "write_output_tables", "write_pairs"]

MAPPING = "tse_audio_mapping.csv"


def read_pairs(folder: PathLike) -> list[Pair]:
    """Read a Kaldi data directory, a REAL-T root, or one split folder of such a root."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    pairs = read_kaldi_pairs(folder) if (folder / "wav.scp").exists() else read_realt_pairs(folder)
    if not pairs:
        raise InputError(f"{folder}: lists no pairs")
    return pairs


def output_path(out: PathLike, pair: Pair) -> Path:
    """Where the challenge's layout puts a pair's output."""
    return Path(out) / pair.dataset / "wav" / f"{pair.id}.wav"


def write_output_tables(out: PathLike, pairs: Sequence[Pair]) -> None:
    """List the outputs for the official scorer, in a CSV file a dataset, and for ESPnet, in `spk1.scp`."""
    out = Path(out).absolute()
    for dataset in {pair.dataset for pair in pairs}:
        rows = [{"utterance": p.id, "path": str(output_path(out, p))} for p in pairs if p.dataset == dataset]
        write_rows(out / dataset / MAPPING, rows, ("utterance", "path"))
    write_table(out / "spk1.scp", {pair.id: output_path(out, pair) for pair in pairs})
