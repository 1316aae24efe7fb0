"""Turning what users give as an enrollment into 16 kHz audio of bounded length."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave, resample
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike
from espnet2_realtse.inference.recording import Audio, Recording

type TimeRange = tuple[float, float]
"""Start and end in seconds, of the mixture itself."""

type Enrollment = Audio | TimeRange | Sequence[Audio | TimeRange]

MIN_SECONDS = 0.5
_SILENCE = 1e-4  # -80 dB of full scale, just above the dither of 16 bits


def _parts(enrollment: Any) -> list[Any]:
    """List the files, arrays and time ranges of an enrollment."""
    several = isinstance(enrollment, list | tuple) and not any(isinstance(x, Real) for x in enrollment[:1])
    return list(enrollment) if several else [enrollment]


def enrollment_files(enrollment: Any) -> list[PathLike]:
    return [part for part in _parts(enrollment) if isinstance(part, str | os.PathLike)]


def is_time_range(part: object) -> bool:
    return isinstance(part, list | tuple) and len(part) == 2 and all(isinstance(x, Real) for x in part)


def read_enrollment(
    enrollment: Enrollment, rate: int, channel: int | None, mixture: Recording | None, max_seconds: int
) -> Wave:
    """Join the parts. `rate` is that of arrays, and `channel` applies to the parts that have several."""
    names, waves = [], []
    parts = _parts(enrollment)
    for part in parts:
        # Twice a part's share, since others may be short. That bounds the work on hundreds of files.
        most = min(math.ceil(2 * max_seconds / len(parts)), max_seconds)
        name, part_rate, seconds = _open(part, rate, channel, mixture)
        wave = resample(_beginning(seconds, most), part_rate)
        if not len(wave) or not _has_sound(wave):
            raise InputError(f"{name}: the enrollment is {'silent' if len(wave) else 'empty'}")
        names.append(name)
        waves.append(wave)
    length = sum(map(len, waves)) / SAMPLE_RATE
    if length < MIN_SECONDS:
        source = ", ".join(names) or "enrollment"
        raise InputError(f"{source}: the enrollment lasts {length:.2f} s; it needs {MIN_SECONDS} s or more")
    share = min(max_seconds / length, 1)
    return np.concatenate([wave[: round(share * len(wave))] for wave in waves])


def _open(
    part: Any, rate: int, channel: int | None, mixture: Recording | None
) -> tuple[str, int, Iterator[Wave]]:
    if not is_time_range(part):
        recording = Recording(part, "enrollment", rate)
        recording.channel = channel if recording.channels > 1 else None
        return recording.name, recording.rate, recording.pieces()
    start, end = part
    if mixture is None:
        raise InputError(
            f"enrollment: the time range {start:g} to {end:g} s needs a recording to be cut from"
        )
    name = f"{mixture.name} from {start:g} to {end:g} s"
    if not 0 <= start < end <= mixture.seconds + 0.05:  # users round the end
        raise InputError(f"{name}: not a time range of a recording of {mixture.seconds:.2f} s")
    return name, mixture.rate, mixture.pieces(start, end)


def _has_sound(wave: Wave) -> bool:
    return bool(np.ptp(wave) > 2 * _SILENCE)


def _beginning(seconds: Iterable[Wave], max_seconds: int) -> Wave:
    """All of a recording that is short enough. Of a longer one, the first seconds that are not silent."""
    everything: list[Wave] = []
    sounding: list[Wave] = []
    for second in seconds:
        if len(everything) <= max_seconds:
            everything.append(second)
        if _has_sound(second):
            sounding.append(second)
        if len(sounding) == max_seconds:
            break
    kept = sounding if sounding and len(everything) > max_seconds else everything
    return np.concatenate([np.zeros(0, np.float32), *kept])
