"""Writing speech: at its own level, never clipped, and never over something that should stay."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from espnet2_realtse.audio import Wave
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, atomic

SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")

_CEILING = 32766 / 32768
_ATTACK, _RELEASE = 200.0, 5.0  # nepers a second: 6 dB in 3.5 ms, and back in 140 ms


class Limiter:
    """Turns the gain down around samples that 16 bits cannot hold. Elsewhere it changes nothing.

    It adds no delay, so it looks ahead only within the piece that it is given.
    """

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.reduction = 0.0  # nepers, at the last sample

    def __call__(self, wave: Wave) -> Wave:
        if not len(wave) or (self.reduction <= 0 and np.abs(wave).max() <= _CEILING):
            return wave
        needed = np.log(np.maximum(np.abs(wave, dtype=float) / _CEILING, 1))
        time = np.arange(1, len(wave) + 1) / self.rate
        before = np.maximum.accumulate(needed[::-1] + _ATTACK * time)[::-1] - _ATTACK * time[::-1]
        after = np.maximum.accumulate(np.maximum(needed + _RELEASE * time, self.reduction)) - _RELEASE * time
        self.reduction = after[-1]
        return (wave * np.exp(-np.maximum(before, after))).astype(np.float32)


def to_pcm(wave: Wave) -> np.ndarray:
    return np.rint(wave * 32768).astype("<i2")


def file_key(path: PathLike) -> tuple[int, int] | None:
    """The same for every name and link of one file. None where there is no such file."""
    try:
        status = Path(path).resolve().stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Destinations:
    """Decides where one run may write: never over an input, and over another file only with `overwrite`."""

    def __init__(self, inputs: Iterable[PathLike], overwrite: bool) -> None:
        self.inputs = set(map(file_key, inputs))
        self.overwrite = overwrite

    def check(self, path: Path) -> None:
        if (key := file_key(path)) is None:
            return
        if key in self.inputs:
            raise InputError(f"{path}: is an input, and is never overwritten")
        if path.is_dir():
            raise InputError(f"{path}: is a folder")
        if not self.overwrite:
            raise InputError(f"{path}: exists; choose another name, or ask to overwrite it")


@contextmanager
def speech_writer(path: Path, rate: int, seconds: float) -> Iterator[Callable[[Wave], None]]:
    """Yield a function that takes the pieces of a mono file, which appears once all are written."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: unknown format; end the name with one of {', '.join(SUFFIXES)}")
    if suffix == ".wav" and 2 * rate * seconds > 2**32 - 2**10:
        raise InputError(f"{path}: would pass the 4 GB that WAV can hold; write FLAC")
    try:
        with atomic(path) as draft, soundfile.SoundFile(os.fsencode(draft), "w", rate, 1) as file:
            yield functools.partial(_write, file, Limiter(rate))
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: cannot be written ({error.error_string.rstrip('.')})") from error


def _write(file: soundfile.SoundFile, limit: Limiter, wave: Wave) -> None:
    # Rounded here, since libsndfile rounds down and would turn faint residue into a rattle of -1 and 0.
    samples = to_pcm(limit(wave))
    for first in range(0, len(samples), 2**16):  # its Vorbis encoder puts a whole call on the stack
        file.write(samples[first : first + 2**16])
