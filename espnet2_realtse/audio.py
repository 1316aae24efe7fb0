"""Audio files in and out. Inside the package, audio is mono float32 at 16 kHz."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import soundfile
import soxr

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, atomic

SAMPLE_RATE = 16000

_UNKNOWN_LENGTH = 2**63 - 1  # of a FLAC file that was written to a pipe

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


class _Decoder(soundfile.SoundFile):
    """Reads straight on. soundfile would seek after every read, which garbles the next frames of an MP3."""

    def seekable(self) -> bool:
        return False


def _is_truncated(file: soundfile.SoundFile) -> bool:
    """libsndfile reads what is left of a WAV, AIFF or Ogg file, and mentions the loss only in its log."""
    log = file.extra_info
    sizes = re.findall(r"(?:data|SSND|Riff size|riff) : (\d+) \(should be (\d+)\)", log)
    # A writer that could not seek back leaves a size just under 2 or 4 GiB, and some are a few bytes off.
    lost = [int(stated) - int(found) for stated, found in sizes if int(stated) % 2**31 < 2**31 - 2**24]
    return max(lost, default=0) > 64 or "lacks an end-of-stream bit" in log


@contextmanager
def open_audio(
    path: PathLike, kind: Callable[[bytes], Any] = soundfile.SoundFile
) -> Iterator[soundfile.SoundFile]:
    if os.fspath(path).lower().endswith(".raw"):
        raise InputError(f"{path}: raw samples have no rate; convert them to WAV")
    try:
        with kind(os.fsencode(path)) as file:
            if _is_truncated(file):
                raise InputError(f"{path}: truncated; its audio breaks off before the end")
            yield file
    except soundfile.LibsndfileError as error:
        cause = f"truncated, damaged or not audio ({error.error_string.rstrip('.')})"
        raise InputError(f"{path}: {cause if Path(path).exists() else 'no such file'}") from error


def audio_info(path: PathLike) -> AudioInfo:
    with open_audio(path) as file:
        frames = sum(map(len, read_frames(path))) if file.frames == _UNKNOWN_LENGTH else file.frames
        return AudioInfo(frames, file.samplerate, file.channels)


def _decode(
    file: soundfile.SoundFile, path: PathLike, start: float, end: float | None, size: int
) -> Iterator[Wave]:
    position = min(round(start * file.samplerate), file.frames)
    last = file.frames if end is None else min(round(end * file.samplerate), file.frames)
    if 0 < position < last:
        file.seek(position)
    while position < last and len(frames := file.read(min(size, last - position), "float32", always_2d=True)):
        position += len(frames)
        yield frames
    # The length of an MP3 may be an estimate, a frame or two off.
    if file.frames != _UNKNOWN_LENGTH and last - position > 2304 + last // 200:
        raise InputError(f"{path}: truncated; its audio breaks off at {position / file.samplerate:.1f} s")


def read_frames(path: PathLike, start: float = 0.0, end: float | None = None) -> Iterator[Wave]:
    """Yield (samples, channels) at the file's own rate, a second at a time."""
    with (
        Path(path).open("rb", buffering=0) as raw,
        open_audio(path, lambda _: _Decoder(os.dup(raw.fileno()))) as file,
    ):
        yield from _decode(file, path, start, end, file.samplerate)
        # Without such a header libsndfile guesses the length from the first bit rate, and reads no further.
        if file.format == "MP3" and end is None and raw.tell() < 0.99 * Path(path).stat().st_size - 2**12:
            raise InputError(f"{path}: this MP3 has no header that gives its length; convert it to WAV")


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
    with open_audio(path, _Decoder) as file:
        parts = [to_mono(frames, channel, path) for frames in _decode(file, path, start, end, 2**22)]
        wave = parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.float32), *parts])
        return resample(wave, file.samplerate)


def write_audio(path: PathLike, wave: Wave, rate: int = SAMPLE_RATE, subtype: str | None = None) -> None:
    """Write atomically, in the format that the suffix names. WAV and FLAC are 16-bit by default."""
    with atomic(path) as draft:
        soundfile.write(os.fsencode(draft), wave, rate, subtype)
