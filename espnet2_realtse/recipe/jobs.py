"""Running the shares of a stage as jobs, on this machine or through the commands of `cmd.sh`."""

import os
import pickle
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic
from espnet2_realtse.recipe.options import Options

type Share = Callable[[int, int], object]
"""Does job number `job`, counted from 0, of `jobs`. It must be picklable."""


def launcher(variable: str, gpus: int = 0, nodes: int = 1) -> list[str]:
    """The words that go in front of a job's command: none on this machine, and srun's under Slurm."""
    words = shlex.split(os.environ.get(variable, ""))
    if words and not shutil.which(words[0]):
        raise InputError(f"cmd.sh: {variable} starts with {words[0]}, which is not a program here")
    if words and Path(words[0]).name == "srun":
        words += [f"--nodes={nodes}", f"--ntasks={nodes}", "--kill-on-bad-exit", "--export=ALL"]
        words += [f"--gres=gpu:{gpus}"] if gpus else []
    return words


def run_jobs(share: Share, jobs: int, prefix: Sequence[str], logs: Path, options: Options) -> None:
    """Run all shares at once. The first shows its progress, and the others write to `<logs>.<job>.log`."""
    if jobs == 1 and not prefix:
        share(0, 1)
        return
    order = logs.with_name(f"{logs.name}.job")
    with atomic(order) as draft:
        draft.write_bytes(pickle.dumps(share))
    command = [*prefix, *(options.words("python") or [sys.executable]), "-m", "espnet2_realtse.cli.job"]
    # Local jobs share the cores; each would otherwise start a thread for every one.
    threads = {} if prefix else {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // jobs, 1))}
    with ExitStack() as stack:
        stack.callback(order.unlink)
        waiters = stack.enter_context(ThreadPoolExecutor(jobs))
        running = {}
        for job in range(jobs):
            log = logs.with_name(f"{logs.name}.{job + 1}.log")
            output = stack.enter_context(log.open("w")) if job else None
            process = subprocess.Popen(
                [*command, str(order), str(job), str(jobs)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=threads | dict(os.environ),
            )
            stack.callback(process.terminate)
            running[waiters.submit(process.wait)] = job, log
        for ended in as_completed(running):
            if status := ended.result():
                job, log = running[ended]
                last = (
                    f"; {log} ends: {''.join(log.read_text(errors='replace').splitlines()[-1:])}"
                    if job
                    else ""
                )
                raise InputError(f"job {job + 1} of {jobs} ended with status {status}{last}")
