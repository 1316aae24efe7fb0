"""Scoring a whole test set: in batches, on several threads, and in shares for several machines."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from espnet2_realtse.audio import read_audio
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.files import PathLike
from espnet2_realtse.pairs import Pair
from espnet2_realtse.scoring.judges import Judges
from espnet2_realtse.scoring.metrics import Row, measure
from espnet2_realtse.scoring.outputs import find_outputs
from espnet2_realtse.scoring.panel import Panel

BATCH = 8  # pairs


def _by_mixture(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Pairs that share a mixture stay together, so that no two workers judge it."""
    groups = defaultdict(list)
    for pair in pairs:
        groups[pair.language, pair.mixture].append(pair)
    return list(groups.values())


def _batches(pairs: Sequence[Pair], size: int) -> Iterator[list[Pair]]:
    """Of one language each, the longest clips first, so that the workers finish together."""
    batch: list[Pair] = []
    for group in sorted(_by_mixture(pairs), key=lambda group: (group[0].language, -group[0].duration)):
        for index, pair in enumerate(group):
            full = len(batch) >= (size if index == 0 else 2 * size)
            if batch and (full or pair.language != batch[0].language):
                yield batch
                batch = []
            batch.append(pair)
    if batch:
        yield batch


@contextmanager
def _workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads, not processes: the networks release the interpreter's lock, and are loaded only once."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def judge_files(
    pairs: Sequence[Pair], files: Mapping[str, Path] | None, panel: Panel, workers: int, label: str
) -> list[Row]:
    """A row a pair, in order, for checked output `files`. None stands for the unprocessed mixtures."""

    def judge(batch: list[Pair]) -> list[Row]:
        sounds = {entry: read_entry(entry) for entry in {pair.mixture for pair in batch}}
        mixtures = [sounds[pair.mixture] for pair in batch]
        waves = mixtures if files is None else [read_audio(files[pair.id]) for pair in batch]
        return measure(batch, waves, mixtures, panel)

    rows: dict[str, Row] = {}
    batches = _batches(pairs, min(BATCH, math.ceil(len(pairs) / workers)))
    progress = tqdm(
        total=len(pairs), desc=f"Scoring {label}", unit="pair", delay=1, mininterval=1, smoothing=0
    )
    with _workers(workers) as pool, progress:
        for judged in pool.map(judge, batches):
            rows |= {row["id"]: row for row in judged}
            progress.update(len(judged))
    return [rows[pair.id] for pair in pairs]


def score_pairs(
    pairs: Sequence[Pair], output: PathLike | None, judges: Judges, workers: int = 1
) -> list[Row]:
    """Each pair's figures, for the files in the folder `output`, or with None for the mixtures."""
    files = None if output is None else find_outputs(pairs, output)
    return judge_files(
        pairs, files, Panel(judges, pairs), workers, "mixtures" if files is None else "outputs"
    )


def score(
    pairs: Sequence[Pair], output: PathLike, judges: Judges, job: int = 0, jobs: int = 1, workers: int = 1
) -> None:
    """Judge share `job` (from 0) of the outputs and of their mixtures, into the cache."""
    share = [pair for group in _by_mixture(pairs)[job::jobs] for pair in group]
    files, panel = find_outputs(share, output), Panel(judges, share)
    judge_files(share, files, panel, workers, "outputs")
    judge_files(share, None, panel, workers, "mixtures")
