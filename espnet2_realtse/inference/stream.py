"""Audio piece by piece, in bounded memory. A file is a stream too, so there is one path for both."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import soxr

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.engine import Engine
from espnet2_realtse.inference.recording import as_frames, as_wave

NOTHING: Wave = np.zeros(0, np.float32)


class Stage(Protocol):
    """Takes pieces of any size and returns what is ready, in time with its input. The last piece ends it."""

    def __call__(self, piece: Wave, last: bool, /) -> Wave: ...


class Blocks:
    """Runs an online model on each block as soon as it is whole, and drops the delay from its output."""

    def __init__(self, engine: Engine, cue: Any) -> None:
        self.engine, self.cue, self.state = engine, cue, engine.initial_state()
        self.waiting, self.early = NOTHING, engine.delay

    def __call__(self, piece: Wave, last: bool) -> Wave:
        engine, audio = self.engine, np.concatenate([self.waiting, piece])
        whole = len(audio) - len(audio) % (engine.block_size or 1)
        outputs = [NOTHING]
        for first in range(0, whole, engine.step_size):
            output, self.state = engine.step(
                audio[:whole][first : first + engine.step_size], self.cue, self.state
            )
            outputs.append(output)
        self.waiting = audio[whole:].copy()
        if last:
            outputs.append(engine.finish(self.waiting, self.cue, self.state))
        speech = np.concatenate(outputs)
        speech, self.early = speech[self.early :], max(self.early - len(speech), 0)
        return speech


class Windows:
    """Runs a function of whole signals on windows that overlap, and fades from each into the next.

    A signal that fits one window is taken whole. The last two windows share what is left equally, so that
    none is too short to work with.
    """

    def __init__(self, process: Callable[[Wave], Wave], size: int) -> None:
        self.process, self.size = process, size
        self.overlap = min(to_samples(2), size // 6)
        self.fade_in = np.sin(np.linspace(0, np.pi / 2, self.overlap, dtype=np.float32)) ** 2
        self.waiting: list[Wave] = []
        self.count = 0
        self.tail: Wave | None = None

    def __call__(self, piece: Wave, last: bool) -> Wave:
        self.waiting.append(piece.copy())
        self.count += len(piece)
        two_windows = 2 * self.size - self.overlap
        if self.count <= two_windows and not last:
            return NOTHING
        audio, outputs = np.concatenate(self.waiting), [NOTHING]
        while len(audio) > (self.size if last else two_windows):
            size = min(self.size, (len(audio) + self.overlap + 1) // 2)
            output = self._join(self.process(audio[:size]))
            outputs.append(output[: -self.overlap])
            self.tail, audio = output[-self.overlap :], audio[size - self.overlap :]
        if last and len(audio):
            outputs.append(self._join(self.process(audio)))
        self.waiting, self.count = [audio], len(audio)
        return np.concatenate(outputs)

    def _join(self, output: Wave) -> Wave:
        if self.tail is None:
            return output
        seam = self.tail + self.fade_in * (output[: self.overlap] - self.tail)
        return np.concatenate([seam, output[self.overlap :]])


class Stream:
    """`push` takes samples at `rate` and returns those that are ready; `flush` returns the rest.

    Joined, the outputs have the length and timing of the input. Streams share only the weights.
    """

    def __init__(self, stages: Sequence[Stage], rate: int, channel: int | None = None) -> None:
        self.rate, self.channel = rate, channel
        if rate != SAMPLE_RATE:
            stages = [_resampler(rate, SAMPLE_RATE), *stages, _resampler(SAMPLE_RATE, rate)]
        self._stages: Sequence[Stage] | None = stages
        self._owed = 0

    def push(self, samples: npt.ArrayLike) -> Wave:
        """A piece that is refused leaves the stream as it was."""
        return self._advance(as_wave(as_frames(samples, "stream"), self.channel, "stream"), last=False)

    def flush(self) -> Wave:
        speech = self._advance(NOTHING, last=True)
        self._stages = None
        return np.pad(speech, (0, self._owed))  # resampling there and back may lose a sample

    def _advance(self, wave: Wave, last: bool) -> Wave:
        if self._stages is None:
            raise InputError("stream: has been flushed; start a new one")
        self._owed += len(wave)
        for stage in self._stages:
            wave = stage(wave, last)
        if not np.isfinite(wave).all():
            raise InputError(
                "the model gave NaN or infinite samples; try precision 'float32', or other weights"
            )
        wave = wave[: self._owed]
        self._owed -= len(wave)
        return wave


def _resampler(rate: int, new_rate: int) -> Stage:
    return soxr.ResampleStream(rate, new_rate, 1).resample_chunk
