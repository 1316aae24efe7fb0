"""Extracting a whole test set, in the challenge's layout: stage 5, and `realtse extract --data`."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

from espnet2_realtse.audio import Wave
from espnet2_realtse.datadir import is_plain_file, read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, file_digest, fingerprint, read_text, write_text
from espnet2_realtse.inference.batch import Job, run_jobs
from espnet2_realtse.inference.extract import ExtractSpeech, Progress
from espnet2_realtse.inference.output import Destinations
from espnet2_realtse.pairs import Pair, output_path, write_output_tables


def extract_pairs(
    extract: ExtractSpeech,
    pairs: Sequence[Pair],
    out: PathLike,
    job: int = 0,
    jobs: int = 1,
    *,
    channel: int | None = None,
    rttm: bool = False,
    overwrite: bool = True,
) -> None:
    """Write every `jobs`-th pair from number `job` on. Job 0 also writes the tables that list all outputs.

    An output that this model already made from the same audio is kept. Any other is replaced or, without
    `overwrite`, an error. A bad pair does not stop the rest, and raises at the end.
    """
    inputs = [entry for pair in pairs for entry in (pair.mixture, pair.enrollment, pair.target) if entry]
    destinations = Destinations(inputs, overwrite)
    stamps = Path(out, ".stamps")
    if Path(out, "wav.scp").exists():
        raise InputError(f"{out}: is a data directory, whose spk1.scp would be replaced; name another folder")
    if not stamps.exists():
        destinations.check(Path(out, "spk1.scp"))
    stamps.mkdir(parents=True, exist_ok=True)
    settings = extract.identity(), channel

    def extract_pair(pair: Pair, progress: Progress) -> None:
        path = output_path(out, pair)
        turns = path.with_suffix(".rttm") if rttm else None
        # The stamp names the sources, and the output that they gave.
        stamp = stamps / pair.dataset / pair.id
        mixture, enrollment = (_audio(entry, channel) for entry in (pair.mixture, pair.enrollment))
        sources = fingerprint(settings, _digest(mixture), _digest(enrollment))
        if stamp.exists() and read_text(stamp) == f"{sources} {_digest(path)}":
            if turns is None or turns.exists():
                return
        else:
            for old in (path, path.with_suffix(".rttm")):
                destinations.check(old)
                old.unlink(missing_ok=True)  # should this pair fail, an older output must not stand for it
        picked = channel if isinstance(mixture, Path) else None
        extract.to_file(
            mixture, enrollment, path, channel=picked, rttm=turns, overwrite=True, progress=progress
        )
        write_text(stamp, f"{sources} {_digest(path)}")

    if job == 0:
        write_output_tables(out, pairs)
    run_jobs([Job(pair.duration, functools.partial(extract_pair, pair)) for pair in pairs[job::jobs]])


def _audio(entry: str, channel: int | None) -> Path | Wave:
    return Path(entry) if is_plain_file(entry) else read_entry(entry, channel=channel)


def _digest(audio: Path | Wave) -> str | None:
    if isinstance(audio, Path):
        return file_digest(audio) if audio.is_file() else None
    return hashlib.sha256(audio.tobytes()).hexdigest()
