"""Compressed audio and video to 16 kHz mono FLAC, in parallel. A finished file is never made again."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, write_audio
from espnet2_realtse.corpora.downloads import require_space
from espnet2_realtse.corpora.headers import FILES_PER_WORKER, map_files
from espnet2_realtse.errors import InputError

SAMPLE_FILES = 20  # transcoded first, to foresee the size of the rest


def _is_pending(job: tuple[str, str]) -> bool:
    """A finished file carries its source's modification time."""
    try:
        return len({int(os.stat(path).st_mtime) for path in job}) > 1  # noqa: PTH116
    except OSError:
        return True


def _transcode(job: tuple[str, str]) -> InputError | None:
    import av

    source, target = job
    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
    try:
        with av.open(source) as container:
            if not container.streams.audio:
                return InputError(f"{source}: has no audio track")
            parts = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
            parts += resampler.resample(None)
    except (av.FFmpegError, ValueError) as error:
        return InputError(f"{source}: not readable as audio ({getattr(error, 'strerror', error)})")
    if not parts:
        return InputError(f"{source}: holds no samples")
    write_audio(target, np.concatenate([part.to_ndarray()[0] for part in parts]))
    status = Path(source).stat()
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    return None


def transcode(targets: Mapping[str, str], folder: Path, title: str) -> dict[str, InputError]:
    """Transcode each source to its target, which lies below `folder`. Return the sources that failed."""
    jobs = list(targets.items())
    flags = map_files(_is_pending, jobs, FILES_PER_WORKER, f"Checking {title}")
    pending = [job for flag, job in zip(flags, jobs, strict=True) if flag]
    sample = {job: _transcode(job) for job in pending[:: len(pending) // SAMPLE_FILES + 1]}
    rest = [job for job in pending if job not in sample]
    if rest:
        sizes = [Path(target).stat().st_size for (_, target), fault in sample.items() if not fault]
        require_space(folder, sum(sizes) / len(sample) * len(rest) / 1e9, f"Transcoding {title}")
    faults = map_files(_transcode, rest, 200, f"Transcoding {title}")
    outcomes = (*sample.items(), *((job, fault) for fault, job in zip(faults, rest, strict=True)))
    return {source: fault for (source, _), fault in outcomes if fault}
