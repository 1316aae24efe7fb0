"""Kaldi data directories: tables of `id value` lines, and the audio that they name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from espnet2_realtse.audio import Wave, read_audio, resample, to_mono
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, open_text, read_text, write_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Sources:
    """The data directories of one split that examples are mixed from. None: no such data."""

    speech: Path | None = None
    meetings: Path | None = None
    noise: Path | None = None
    rir: Path | None = None
    mirror: Path | None = None
    projected: Path | None = None

    @classmethod
    def of_split(cls, data: Path, split: str) -> "Sources":
        """Find what stage 1 wrote for a split: `train`, `train_meetings`, `train_noise` and `train_rir`."""
        folders = [data / f"{split}{suffix}" for suffix in ("", "_meetings", "_noise", "_rir")]
        return cls(*(folder if (folder / "wav.scp").exists() else None for folder in folders))


def table_rows(path: PathLike) -> Iterator[tuple[str, str]]:
    """Yield (id, value) for each line that is not blank. The value may be empty, or hold spaces."""
    with open_text(path) as file:
        for line in file:
            if fields := line.split(maxsplit=1):
                yield fields[0], fields[1].rstrip() if len(fields) > 1 else ""


def read_table(path: PathLike) -> dict[str, str]:
    table: dict[str, str] = {}
    for key, value in table_rows(path):
        if key in table:
            raise InputError(f"{path}: {key!r} is listed twice")
        table[key] = value
    return table


def optional_table(path: Path) -> dict[str, str]:
    return read_table(path) if path.exists() else {}


def write_table(path: PathLike, table: Mapping[str, object]) -> None:
    """Write sorted, as Kaldi requires."""
    write_text(path, "".join(f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table)))


def mark_format(folder: Path) -> None:
    write_text(folder / "format_version", f"{FORMAT_VERSION}\n")


def check_format(folder: Path) -> None:
    """Refuse a directory from a later release. One without a version is a plain Kaldi directory."""
    path = folder / "format_version"
    if path.exists() and (version := read_text(path).strip()) != str(FORMAT_VERSION):
        raise InputError(f"{folder}: has format {version}, but this release reads {FORMAT_VERSION}; upgrade")


def is_plain_file(entry: str) -> bool:
    """Tell a `wav.scp` value that is a path from a `command |` or an `archive.ark:offset`."""
    return not (entry.endswith("|") or (".ark:" in entry and entry.rpartition(".ark:")[2].isdecimal()))


def read_entry(entry: str, start: float = 0.0, end: float | None = None, channel: int | None = None) -> Wave:
    """Read the audio of a `wav.scp` value, as `read_audio` does. As in Kaldi, a piped entry is run."""
    if is_plain_file(entry):
        return read_audio(entry, start, end, channel)
    import kaldiio

    try:
        rate, samples = kaldiio.load_mat(entry)
    except Exception as error:  # kaldiio raises whatever its parsers happen to meet
        raise InputError(f"{entry}: gave no audio ({error!r})") from error
    scale = np.iinfo(samples.dtype).max + 1 if samples.dtype.kind == "i" else 1
    part = samples[round(start * rate) : None if end is None else round(end * rate)]
    frames = (part[:, None] if part.ndim == 1 else part).astype(np.float32) / np.float32(scale)
    return resample(to_mono(frames, channel, entry), rate)
