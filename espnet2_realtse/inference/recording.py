"""The audio that users hand in, as a file or an array. It is checked here, and read a second at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

from espnet2_realtse.audio import SAMPLE_RATE, Wave, audio_info, read_frames, to_mono
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike

type Audio = PathLike | npt.ArrayLike

MIN_RATE, MAX_RATE = 4000, 384000
MAX_CHANNELS = 64
MAX_HOURS = 24
MAX_AMPLITUDE = 2.0**16  # leaves room for floats that hold 16-bit values


def check_rate(rate: float, source: object) -> int:
    if not MIN_RATE <= rate <= MAX_RATE or rate % 1:
        raise InputError(f"{source}: has a rate of {rate} Hz; expected a whole {MIN_RATE} to {MAX_RATE} Hz")
    return int(rate)


def as_frames(samples: npt.ArrayLike, source: object) -> np.ndarray:
    """View an array as (samples, channels). A second axis too long for channels is taken for time."""
    frames = np.asarray(samples)
    if frames.dtype.kind != "f" and frames.dtype not in (np.uint8, np.int8, np.int16, np.int32):
        raise InputError(f"{source}: holds {frames.dtype} values; expected floats, int16 or int32")
    if frames.ndim == 1:
        return frames[:, None]
    if frames.ndim == 2 and 0 < frames.shape[1] <= MAX_CHANNELS:
        return frames
    if frames.ndim == 2 and 0 < frames.shape[0] <= MAX_CHANNELS:
        return frames.T
    raise InputError(f"{source}: has shape {frames.shape}; expected (samples,) or (samples, channels)")


def as_wave(frames: np.ndarray, channel: int | None, source: object) -> Wave:
    """Turn (samples, channels) into one channel of floats. An integer type's range becomes -1 to 1."""
    floats = frames.astype(np.float32, copy=False)
    if frames.dtype.kind != "f":
        floats = floats / np.float32(2 ** (8 * frames.itemsize - 1)) - np.float32(frames.dtype.kind == "u")
    wave = to_mono(floats, channel, source)
    if (peak := np.abs(wave).max(initial=0)) > MAX_AMPLITUDE:
        raise InputError(f"{source}: has samples of {peak:.3g}, but full scale is 1")
    return wave


class Recording:
    """A file, or an array at `rate`. Errors call an array by its `name`, and a file by its path."""

    def __init__(self, audio: Audio, name: str, rate: int = SAMPLE_RATE, channel: int | None = None) -> None:
        self.path: Path | None = None
        if isinstance(audio, str | os.PathLike):
            self.path, name = Path(audio), str(audio)
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{name}: is a folder or a pipe; expected an audio file")
            length, rate, self.channels = audio_info(self.path)
        else:
            self._frames = as_frames(audio, name)
            length, self.channels = self._frames.shape
        self.name, self.rate, self.channel = name, check_rate(rate, name), channel
        self.seconds = length / self.rate
        if self.seconds > MAX_HOURS * 3600:
            raise InputError(f"{name}: lasts {self.seconds / 3600:.1f} hours; the limit is {MAX_HOURS}")

    def pieces(self, start: float = 0.0, end: float | None = None) -> Iterator[Wave]:
        """Yield the chosen channel, or the mean of all, at the recording's own rate."""
        if self.path:
            seconds = read_frames(self.path, start, end)
        else:
            part = self._frames[round(start * self.rate) : None if end is None else round(end * self.rate)]
            seconds = (part[first : first + self.rate] for first in range(0, len(part), self.rate))
        return (as_wave(frames, self.channel, self.name) for frames in seconds)

    def is_silent(self) -> bool:
        """Reads to the end, so that a fault there is found before a model has worked for an hour."""
        return sum(piece.any() for piece in self.pieces()) == 0
