"""Pairs in a Kaldi data directory. The tables that ESPnet's TSE recipes have keep their names."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from espnet2_realtse.audio import SAMPLE_RATE, audio_info
from espnet2_realtse.datadir import (
    check_format,
    is_plain_file,
    mark_format,
    read_entry,
    read_table,
    write_table,
)
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike
from espnet2_realtse.pairs.pair import Pair, Segments, language_code, language_of_text
from espnet2_realtse.tables import to_number

# Field of Pair -> table. The first two are required; the others may be absent, or lack some pairs.
TABLES = {
    "mixture": "wav.scp",
    "enrollment": "enroll_spk1.scp",
    "target": "spk1.scp",
    "transcript": "text_spk1",
    "transcript_is_normalized": "utt2normalized",
    "activity": "activity_spk1",
    "dataset": "utt2dataset",
    "language": "utt2lang",
    "mixture_id": "utt2mixture",
    "duration": "utt2dur",
    "overlap_ratio": "utt2overlap",
    "speaker_count": "utt2num_speakers",
    "speaker": "utt2target",
}


def locate_entry(entry: str, folder: Path) -> str:
    """A relative path starts at the working directory, as in Kaldi, or else at the table's own folder."""
    if is_plain_file(entry) and not Path(entry).exists() and (folder / entry).exists():
        return str(folder / entry)
    return entry


def _segments(text: str, source: str) -> Segments:
    times = [to_number(cell, source) for cell in text.split()]
    if len(times) % 2 or any(map(operator.gt, times[::2], times[1::2])):
        raise InputError(f"{source}: expected 'start end start end ...' in seconds")
    return tuple(zip(times[::2], times[1::2], strict=True))


def _seconds(entry: str) -> float:
    return audio_info(entry).seconds if is_plain_file(entry) else len(read_entry(entry)) / SAMPLE_RATE


def _pair(key: str, cells: dict[str, str], folder: Path) -> Pair:
    def source(field: str) -> str:
        return f"{folder / TABLES[field]}: {key}"

    def number(field: str) -> float | None:
        return to_number(cells[field], source(field)) if cells.get(field) else None

    for field in ("mixture", "enrollment"):
        if not cells.get(field):
            raise InputError(f"{source(field)}: has no audio")
    if cells["enrollment"].startswith("*"):
        raise InputError(f"{source('enrollment')}: is drawn at random; a test set must name its enrollment")
    mixture = locate_entry(cells["mixture"], folder)
    speaker_count = number("speaker_count")
    return Pair(
        id=key,
        dataset=cells.get("dataset") or folder.resolve().name,
        language=language_code(cells.get("language") or language_of_text(cells.get("transcript", ""))),
        mixture_id=cells["mixture_id"],
        mixture=mixture,
        enrollment=locate_entry(cells["enrollment"], folder),
        duration=number("duration") or _seconds(mixture),
        target=locate_entry(cells["target"], folder) if cells.get("target") else None,
        transcript=cells.get("transcript"),
        transcript_is_normalized=bool(number("transcript_is_normalized")),
        activity=_segments(cells["activity"], source("activity")) if "activity" in cells else None,
        overlap_ratio=number("overlap_ratio"),
        speaker_count=None if speaker_count is None else round(speaker_count),
        speaker=cells.get("speaker") or None,
    )


def read_kaldi_pairs(folder: Path) -> list[Pair]:
    check_format(folder)
    tables = {
        field: read_table(folder / name)
        for field, name in TABLES.items()
        if field == "enrollment" or (folder / name).exists()
    }
    for field, table in tables.items():
        if table and table.keys().isdisjoint(tables["mixture"]):
            raise InputError(f"{folder / TABLES[field]}: has none of the ids in wav.scp")
    pairs = []
    first_pair_of: dict[str, str] = {}  # mixture entry -> the id that stands for it
    for key, entry in tables["mixture"].items():
        cells = {field: table[key] for field, table in tables.items() if key in table}
        cells["mixture_id"] = cells.get("mixture_id") or first_pair_of.setdefault(entry, key)
        pairs.append(_pair(key, cells, folder))
    return pairs


def write_pairs(folder: PathLike, pairs: Sequence[Pair]) -> None:
    folder = Path(folder)
    if len({pair.id for pair in pairs}) < len(pairs):
        raise InputError(f"{folder}: two pairs have the same id")
    # wav.scp comes last, so a directory that has it is whole.
    for field, name in reversed(TABLES.items()):
        values = {pair.id: value for pair in pairs if (value := getattr(pair, field)) is not None}
        if field == "activity":
            values = {
                key: " ".join(f"{start} {end}" for start, end in spans) for key, spans in values.items()
            }
        elif field == "transcript":
            values = {key: " ".join(text.split()) for key, text in values.items()}
        elif field == "transcript_is_normalized":
            values = {key: 1 for key, normalized in values.items() if normalized}
        elif field == "mixture":
            _write_speakers(folder, pairs)
            mark_format(folder)
        if values or field in ("mixture", "enrollment"):
            write_table(folder / name, values)
        else:
            (folder / name).unlink(missing_ok=True)


def _write_speakers(folder: Path, pairs: Sequence[Pair]) -> None:
    """Kaldi's tools need a speaker for every pair, known or not."""
    speakers = {pair.id: "_".join((pair.speaker or pair.id).split()) for pair in pairs}
    pairs_of = defaultdict(list)
    for key in sorted(speakers):
        pairs_of[speakers[key]].append(key)
    write_table(folder / "utt2spk", speakers)
    write_table(folder / "spk2utt", {speaker: " ".join(keys) for speaker, keys in pairs_of.items()})
