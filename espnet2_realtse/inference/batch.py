"""Many extractions in one run, of which a bad one does not stop the rest."""

import logging
import sys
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
    layout = "Extracting: {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s of audio [{elapsed}<{remaining}]"
    interval = 0.5 if sys.stderr.isatty() else 60  # a log file keeps every update
    with tqdm(total=total, bar_format=layout, delay=interval, mininterval=interval, leave=False) as bar:

        def advance(seconds: float) -> None:
            bar.update(max(min(seconds, done - bar.n), 0))

        for job in jobs:
            done += job.seconds
            try:
                job.work(advance)
            except (InputError, OSError) as error:
                if len(jobs) == 1:
                    raise
                if sys.stderr.isatty():
                    bar.clear()
                log.error("%s", error)
                failures.append(error)
            advance(job.seconds)
    if failures:
        raise InputError(f"{len(failures)} of {len(jobs)} extractions failed; the first: {failures[0]}")
