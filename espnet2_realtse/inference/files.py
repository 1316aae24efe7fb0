"""Extracting one voice from many files, folders and scp lists."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from espnet2_realtse.audio import audio_info
from espnet2_realtse.datadir import is_plain_file, read_entry, read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.batch import Job, run_jobs
from espnet2_realtse.inference.enrollment import TimeRange, is_time_range
from espnet2_realtse.inference.extract import ExtractSpeech, Progress
from espnet2_realtse.inference.output import SUFFIXES, Destinations

_AUDIO_SUFFIXES = (*SUFFIXES, ".opus", ".oga", ".aif", ".aiff", ".sph")

type Plan = list[tuple[str, Path]]
"""Each mixture, as a `wav.scp` entry, with its output."""


def plan_outputs(sources: Sequence[Path], out: Path) -> Plan:
    """`out` is one file if it is named like audio. Otherwise it is a folder of WAV files."""
    found = [item for source in sources for item in _mixtures(source, out)]
    if out.suffix.lower() not in (*_AUDIO_SUFFIXES, ".m4a", ".aac") or out.is_dir():
        if out.is_file():
            raise InputError(f"{out}: is a file, but its name does not end in one of {', '.join(SUFFIXES)}")
        return [(entry, out / f"{name}.wav") for entry, name in found]
    if len(found) > 1:
        raise InputError(f"{out}: is one file, but there are {len(found)} mixtures; name a folder")
    return [(found[0][0], out)]


def _mixtures(source: Path, out: Path) -> list[tuple[str, str]]:
    """(entry, name of the output) for each mixture that a file, folder or list stands for."""
    if source.is_dir():
        found = [(path, path.relative_to(source).with_suffix("")) for path in _audio_files(source, out)]
        mixtures = [(_file_entry(path), str(name)) for path, name in found]
    elif source.suffix.lower() == ".scp":
        mixtures = [(entry, name) for name, entry in read_table(source).items()]
        for entry, name in mixtures:
            if not entry or "/" in name or "\\" in name:
                raise InputError(
                    f"{source}: expected lines of 'id path' with no slash in the id, not {name!r}"
                )
    else:
        return [(_file_entry(source), source.stem)]
    if not mixtures:
        raise InputError(f"{source}: holds no audio ({', '.join(_AUDIO_SUFFIXES)})")
    return mixtures


def _file_entry(path: Path) -> str:
    if not is_plain_file(str(path)):
        raise InputError(f"{path}: a command or an archive can be named only in an scp list")
    return str(path)


def _audio_files(folder: Path, out: Path) -> Iterator[Path]:
    """Pass over hidden files, and over the outputs of an earlier run that lie inside the folder."""
    root, outputs = folder.resolve(), out.resolve()
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in inside.parts)
        earlier = root in outputs.parents and outputs in (root / inside).parents
        if path.suffix.lower() in _AUDIO_SUFFIXES and not (hidden or earlier or path.is_dir()):
            yield path


def extract_files(
    extract: ExtractSpeech,
    plan: Plan,
    enrollment: Sequence[Path | TimeRange],
    *,
    channel: int | None = None,
    rttm: bool = False,
    overwrite: bool = False,
) -> None:
    """A bad mixture does not stop the rest, and raises at the end. RTTM files go beside the outputs."""
    files = [part for part in enrollment if isinstance(part, Path)]
    destinations = Destinations([*files, *(entry for entry, _ in plan)], overwrite)
    owners = {path: entry for entry, path in reversed(plan)}
    # A time range is cut from each mixture anew.
    voice = enrollment if any(map(is_time_range, enrollment)) else extract.enroll(files, channel=channel)

    def extract_file(entry: str, path: Path, progress: Progress) -> None:
        if owners[path] != entry:
            raise InputError(f"{entry}: its output, {path}, has the same name as that of {owners[path]}")
        destinations.check(path)
        plain = is_plain_file(entry)
        extract.to_file(
            entry if plain else read_entry(entry, channel=channel),
            voice,
            path,
            channel=channel if plain else None,
            rttm=path.with_suffix(".rttm") if rttm else None,
            overwrite=overwrite,
            progress=progress,
        )

    run_jobs([Job(_seconds(item[0]), functools.partial(extract_file, *item)) for item in dict.fromkeys(plan)])


def _seconds(entry: str) -> float:
    with contextlib.suppress(InputError, OSError):  # the entry's own job reports it
        if Path(entry).is_file():
            return audio_info(entry).seconds
    return 1.0
