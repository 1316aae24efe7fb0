"""Cutting speech of a wanted length out of clips, reading no more than that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from espnet2_realtse import spans
from espnet2_realtse.audio import SAMPLE_RATE, Wave, resample, to_samples
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.spans import Spans

type Reader = Callable[[str, float, float, int | None], Wave]

FRAME = 320  # samples over which activity is judged
SPEECH_SHARE = 0.4  # a crop with this much speech is taken at once
TRIES = 5
FADE = np.hanning(2 * 80 + 1)[:80].astype(np.float32)  # 5 ms, against clicks at a cut


class Redraw(Exception):
    """What was drawn makes no example, such as digital silence, whose level cannot be set. Says why."""


@dataclass(frozen=True)
class Clip:
    """A stretch of audio in seconds. `entries` are aligned views of it, such as original and mirror."""

    name: str
    entries: tuple[str, ...]
    start: float
    end: float
    words: Spans = field(default_factory=lambda: spans.as_spans([]))
    channel: int | None = None
    reader: Reader = read_entry

    @property
    def length(self) -> int:
        return max(to_samples(self.end - self.start), 1)

    def read(self, offset: int, length: int) -> Wave:
        """(views, length), from `offset` samples into the clip. Zeros make up for a rounded duration."""
        start = (to_samples(self.start) + offset) / SAMPLE_RATE
        views = np.zeros((len(self.entries), length), np.float32)
        for view, entry in zip(views, self.entries, strict=True):
            wave = self.reader(entry, start, start + length / SAMPLE_RATE, self.channel)[:length]
            view[: len(wave)] = wave
        return views


class Cut(NamedTuple):
    """Where speech was taken from: an utterance or recording, and seconds in it."""

    name: str
    start: float
    end: float


class Speech(NamedTuple):
    views: Wave  # (views, samples)
    cuts: list[Cut]


def speaking_frames(wave: Wave) -> npt.NDArray[np.bool_]:
    """Frames within 30 dB of the loudest and 6 dB above the floor, of which steady noise has none."""
    frames = wave[: len(wave) // FRAME * FRAME].reshape(-1, FRAME)
    energy = np.einsum("ij,ij->i", frames, frames)
    if not len(energy):
        return energy > 0
    ordered = np.sort(energy)
    return energy > max(ordered[-1] / 1000, ordered[len(ordered) // 20] * 4)


def activity(wave: Wave) -> Spans:
    """When the one speaker of a wave speaks, in seconds. Short pauses count, as in annotated turns."""
    edges = np.flatnonzero(np.diff(speaking_frames(wave), prepend=False, append=False))
    return spans.merge(edges * FRAME / SAMPLE_RATE, gap=0.3)


def crop(clip: Clip, length: int, rng: np.random.Generator) -> tuple[Wave, int]:
    """Choose `length` samples with speech in them, by word times or else by level. Gives their offset too."""
    spare = clip.length - length
    if spare <= 0:
        return clip.read(0, clip.length), 0
    words = (spans.within(clip.words, clip.start, clip.end) - clip.start) * SAMPLE_RATE
    tried: list[tuple[float, int, Wave | None]] = []
    while len(tried) < TRIES and not (tried and tried[-1][0] >= SPEECH_SHARE):
        if len(words):
            moment = rng.uniform(*words[rng.integers(len(words))])
            offset = int(rng.uniform(*np.clip([moment - length, moment], 0, spare)))
            tried.append((spans.total(spans.within(words, offset, offset + length)) / length, offset, None))
        else:
            offset = int(rng.integers(spare + 1))
            heard = clip.read(offset, length)
            tried.append((speaking_frames(heard[0]).sum() * FRAME / length, offset, heard))
    _, offset, views = max(tried, key=lambda attempt: attempt[0])
    return clip.read(offset, length) if views is None else views, offset


def fade(views: Wave) -> Wave:
    """Soften both ends, in place."""
    if views.shape[-1] >= 2 * len(FADE):
        views[..., : len(FADE)] *= FADE
        views[..., -len(FADE) :] *= FADE[::-1]
    return views


def repeat(views: Wave, length: int) -> Wave:
    """Loop until there are at least `length` samples."""
    have = views.shape[-1]
    return views if have >= length else np.tile(views, -(-length // have))[..., :length]


def gather(clips: Iterator[Clip], length: int, rng: np.random.Generator, speed: float = 1.0) -> Speech:
    """Join crops of successive clips up to `length` samples, or fewer if the clips run out.

    `speed` above 1 makes the voice faster and higher.
    """
    missing = int(np.ceil(length * speed))
    parts, cuts = [], []
    for clip in clips:
        views, offset = crop(clip, missing, rng)
        parts.append(fade(views))
        start = clip.start + offset / SAMPLE_RATE
        cuts.append(Cut(clip.name, start, start + views.shape[1] / SAMPLE_RATE))
        if (missing := missing - views.shape[1]) <= 0:
            break
    views = np.concatenate(parts, axis=1)
    if speed != 1:
        views = np.stack([resample(view, SAMPLE_RATE * speed) for view in views])
    if not views.any(axis=1).all():
        raise Redraw(f"{cuts[0].name} is silent")
    return Speech(views[:, :length], cuts)
