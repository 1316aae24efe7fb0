"""Many extractions in one run, of which a bad one does not stop the rest."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tqdm import tqdm

from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.extract import Progress

log = logging.getLogger(__name__)


class Job(NamedTuple):
    seconds: float
    """Of audio, by which the time left is estimated."""
    work: Callable[[Progress], object]


def run_jobs(jobs: Sequence[Job]) -> None:
    """Log each failure as it happens, and raise after the last job if there was one."""
    failures: list[Exception] = []
    done, total = 0.0, sum(job.seconds for job in jobs)
    layout = "Extracting: {percentage:3.0f}%|{bar}| {n:.0f}/{total_fmt} s of audio [{elapsed}<{remaining}]"
    with tqdm(total=int(total) + 1, bar_format=layout, delay=2, mininterval=1, leave=False) as bar:
        for job in jobs:
            done += job.seconds
            try:
                job.work(bar.update)
            except (InputError, OSError) as error:
                if len(jobs) == 1:
                    raise
                bar.clear()
                log.error("%s", error)
                failures.append(error)
            bar.update(done - bar.n)
    if failures:
        raise InputError(f"{len(failures)} of {len(jobs)} extractions failed; the first: {failures[0]}")
