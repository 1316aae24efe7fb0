"""Durations and faults of audio files, found in parallel and remembered from run to run."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path

from tqdm import tqdm

from espnet2_realtse.audio import SAMPLE_RATE, open_audio
from espnet2_realtse.datadir import is_plain_file, read_entry, table_rows
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import write_text
from espnet2_realtse.stamps import file_stamp

FILES_PER_WORKER = 10_000  # fewer are read sooner than a process starts


def _run_batch[T, R](work: Callable[[T], R], batch: Sequence[T]) -> list[R]:
    return [work(item) for item in batch]


def map_files[T, R](work: Callable[[T], R], items: Sequence[T], per_worker: int, title: str) -> Iterator[R]:
    """Yield `work(item)` in order, on as many cores as there are `per_worker` items, and show progress."""
    import joblib

    jobs = max(1, min(joblib.cpu_count(), len(items) // per_worker))
    calls = (joblib.delayed(_run_batch)(work, batch) for batch in batched(items, max(1, per_worker // 10)))
    with tqdm(desc=title, total=len(items), unit="file", delay=2) as progress:
        for results in joblib.Parallel(jobs, return_as="generator")(calls):
            yield from results
            progress.update(len(results))


def _seconds(entry: str) -> float:
    if not is_plain_file(entry):
        return len(read_entry(entry, channel=0)) / SAMPLE_RATE
    with open_audio(entry) as file:
        if file.frames and file.format == "FLAC":
            # A cut-off download keeps its header, and would fail hours into training.
            file.seek(file.frames - 1)
            file.read(1)
        return file.frames / file.samplerate


def _probe(job: tuple[str, str]) -> str | InputError:
    """Return `stamp,seconds`, which is `known` while the file is unchanged."""
    entry, known = job
    stamp = file_stamp(entry)
    if known.startswith(f"{stamp},"):
        return known
    try:
        seconds = _seconds(entry)
    except InputError as error:
        return error
    return f"{stamp},{seconds}" if 0 < seconds < math.inf else InputError(f"{entry}: holds no samples")


def read_durations(entries: Sequence[str], cache: Path, title: str) -> Iterator[float | InputError]:
    """Yield each entry's length in seconds, or its fault. An interrupted run keeps what it has read."""
    known = {entry: record for record, entry in table_rows(cache)} if cache.exists() else {}
    jobs = [(entry, known.get(entry, "")) for entry in entries]
    changed = False
    try:
        records = map_files(_probe, jobs, FILES_PER_WORKER, title)
        for record, (entry, old) in zip(records, jobs, strict=True):
            if isinstance(record, InputError):
                yield record
                continue
            if record != old:
                known[entry], changed = record, True
            yield float(record.rpartition(",")[2])
    finally:
        if changed:
            write_text(cache, "".join(f"{record} {entry}\n" for entry, record in known.items()))
