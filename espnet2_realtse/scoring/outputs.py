"""Finding a system's output files, and checking all of them before any is scored."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import soundfile
from tqdm import tqdm

from espnet2_realtse.audio import SAMPLE_RATE, AudioInfo, Wave, audio_info, open_audio, read_audio
from espnet2_realtse.datadir import is_plain_file, read_entry, table_rows
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, atomic
from espnet2_realtse.pairs import MAPPING, Pair, output_path
from espnet2_realtse.scoring.panel import wave_digest
from espnet2_realtse.tables import read_rows

ATTACK_MARK = "espnet2-realtse: tuned to a metric, as a diagnostic; not for submission"
SILENCE = 2**-15  # a peak of one step of 16-bit audio


def write_attacked(path: PathLike, wave: Wave) -> None:
    """Write a WAV file with a comment that keeps it out of submissions, under whatever name."""
    with atomic(path) as draft, soundfile.SoundFile(draft, "w", SAMPLE_RATE, 1) as file:
        file.comment = ATTACK_MARK
        file.write(wave)


def is_attacked(path: PathLike) -> bool:
    with open_audio(path) as file:
        return file.comment == ATTACK_MARK


def is_silent(wave: Wave) -> bool:
    return bool(abs(wave).max() <= SILENCE)


def refuse(faults: Sequence[str], place: PathLike) -> None:
    if faults:
        count = "1 fault" if len(faults) == 1 else f"{len(faults)} faults"
        raise InputError("\n  ".join([f"{place}: {count}, so nothing was done:", *faults]))


def _listed(out: Path, dataset: str) -> tuple[Path, dict[str, list[Path]]] | None:
    """The table that lists a dataset's outputs, and every path that it gives for each id."""
    if (table := out / dataset / MAPPING).exists():
        rows = [(row["utterance"], row["path"]) for row in read_rows(table, ("utterance", "path"))]
    elif (table := out / "spk1.scp").exists():
        rows = list(table_rows(table))
    else:
        return None
    paths = defaultdict(list)
    for key, name in rows:
        places = [folder / name for folder in (table.parent, out, Path())]
        paths[key].append(next((place for place in places if place.is_file()), Path(name)))
    return table, paths


def _locate(pairs: Sequence[Pair], out: Path, faults: list[str]) -> dict[str, Path]:
    """Find one dataset's files."""
    # Files in the folder win over its table, whose absolute paths still name the original after a copy.
    layouts: list[Callable[[Pair], Path]] = [lambda p: output_path(out, p), lambda p: out / f"{p.id}.wav"]
    layout = next((path for path in layouts if any(path(pair).exists() for pair in pairs)), None)
    if (listed := _listed(out, pairs[0].dataset)) is None:
        return {pair.id: (layout or layouts[0])(pair) for pair in pairs}
    table, paths = listed
    files = {}
    for pair in pairs:
        if (count := len(paths[pair.id])) == 1:
            files[pair.id] = layout(pair) if layout else paths[pair.id][0]
        else:
            faults.append(f"{table}: {pair.id} is " + (f"listed {count} times" if count else "not listed"))
    return files


def _entry_info(entry: str) -> AudioInfo:
    info = audio_info(entry) if is_plain_file(entry) else AudioInfo(len(read_entry(entry)), SAMPLE_RATE, 1)
    if not info.frames:
        raise InputError(f"{entry}: has no samples")
    return info


def _checked_wave(path: Path, mixture: AudioInfo) -> Wave:
    info = audio_info(path)
    expected = mixture.frames * info.rate / mixture.rate
    if info.channels != 1:
        raise InputError(f"{path}: has {info.channels} channels, not 1")
    if info.rate not in (SAMPLE_RATE, mixture.rate):
        raise InputError(f"{path}: is at {info.rate} Hz, not {SAMPLE_RATE} Hz")
    if abs(info.frames - expected) >= 1:
        raise InputError(f"{path}: has {info.frames} samples, but its mixture has {round(expected)}")
    return read_audio(path)  # refuses NaN and infinity


def _may_sound_alike(one: Pair, other: Pair) -> bool:
    """A system that ignores the enrollment repeats itself on a mixture, and a perfect one on an utterance."""
    if not (one.transcript and other.transcript) or one.transcript == other.transcript:
        return True
    return wave_digest(read_entry(one.mixture)) == wave_digest(read_entry(other.mixture))


def check_inputs(pairs: Iterable[Pair]) -> tuple[dict[str, AudioInfo], list[str]]:
    """The size of each mixture, enrollment and target that can be read, and the faults of the others."""
    sizes, faults = {}, []
    for entry in dict.fromkeys(
        e for pair in pairs for e in (pair.mixture, pair.enrollment, pair.target) if e
    ):
        try:
            sizes[entry] = _entry_info(entry)
        except InputError as error:
            faults.append(str(error))
    return sizes, faults


def find_outputs(pairs: Sequence[Pair], out: PathLike) -> dict[str, Path]:
    """Each pair's file: there once, mono, finite and as long as its mixture. An error lists all others."""
    out = Path(out)
    if not out.is_dir():
        raise InputError(f"{out}: no such folder")
    sizes, faults = check_inputs(pairs)
    files: dict[str, Path] = {}
    for dataset in dict.fromkeys(pair.dataset for pair in pairs):
        files |= _locate([pair for pair in pairs if pair.dataset == dataset], out, faults)
    owner_of_file: dict[Path, Pair] = {}
    owner_of_sound: dict[str, Pair] = {}
    for pair in tqdm(pairs, desc="Checking outputs", unit="pair", delay=3):
        if pair.id not in files or pair.mixture not in sizes:
            continue
        path = files[pair.id]
        try:
            wave = _checked_wave(path, sizes[pair.mixture])
        except InputError as error:
            faults.append(str(error))
            continue
        twin = pair if is_silent(wave) else owner_of_sound.setdefault(wave_digest(wave), pair)
        if (first := owner_of_file.setdefault(path.absolute(), pair)) is not pair:
            faults.append(f"{path}: is listed for both {first.id} and {pair.id}")
        elif not _may_sound_alike(twin, pair):
            faults.append(
                f"{path}: is a copy of the output for {twin.id}, which has another mixture and text"
            )
    refuse(faults, out)
    return files
