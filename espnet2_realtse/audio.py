"""Audio files in and out. Inside the package, audio is mono float32 at 16 kHz."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import soundfile
import soxr

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, atomic

SAMPLE_RATE = 16000

type Wave = npt.NDArray[np.float32]


class AudioInfo(NamedTuple):
    frames: int
    rate: int
    channels: int

    @property
    def seconds(self) -> float:
        return self.frames / self.rate


def to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


@contextmanager
def open_audio(path: PathLike) -> Iterator[soundfile.SoundFile]:
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        cause = f"not readable as audio ({error.error_string})" if Path(path).exists() else "no such file"
        raise InputError(f"{path}: {cause}") from error


def audio_info(path: PathLike) -> AudioInfo:
    with open_audio(path) as file:
        return AudioInfo(file.frames, file.samplerate, file.channels)


def to_mono(frames: Wave, channel: int | None, source: object) -> Wave:
    """Pick one channel of (samples, channels), counted from 0, or average them all."""
    channels = frames.shape[1]
    if channel is not None and not 0 <= channel < channels:
        raise InputError(f"{source}: has no channel {channel}; its channels are 0 to {channels - 1}")
    wave = frames.mean(axis=1) if channel is None and channels > 1 else frames[:, channel or 0]
    if not np.isfinite(wave).all():
        raise InputError(f"{source}: holds NaN or infinite samples")
    return np.ascontiguousarray(wave)


def resample(wave: Wave, rate: float, new_rate: float = SAMPLE_RATE) -> Wave:
    return wave if rate == new_rate else soxr.resample(wave, rate, new_rate)


def read_audio(
    path: PathLike, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Wave:
    """Read from `start` to `end` seconds at 16 kHz. Only that part of the file is decoded."""
    with open_audio(path) as file:
        rate = file.samplerate
        first = min(round(start * rate), file.frames)
        if first:
            file.seek(first)
        count = -1 if end is None else max(round(end * rate) - first, 0)
        frames = file.read(count, dtype="float32", always_2d=True)
    return resample(to_mono(frames, channel, path), rate)


def write_audio(path: PathLike, wave: Wave, rate: int = SAMPLE_RATE, subtype: str | None = None) -> None:
    """Write atomically, in the format that the suffix names. WAV and FLAC are 16-bit by default."""
    with atomic(path) as draft:
        soundfile.write(draft, wave, rate, subtype)
