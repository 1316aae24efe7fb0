"""The steps that all routes share: placing sources, setting their levels, and making the enrollment."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from espnet2_realtse.audio import Wave, to_samples
from espnet2_realtse.mixing.acoustics import Acoustics, Drawn, amplitude, convolve, draw_colour, peak, power
from espnet2_realtse.mixing.clips import Clip, Redraw, Speech, activity, fade, gather, repeat
from espnet2_realtse.mixing.config import MixingConfig
from espnet2_realtse.mixing.pool import pick

type Turns = list[tuple[int, int]]  # start and end, in samples

PEAK = 0.9
SHORTEST_PART = 0.3  # of the mixture, for a source that overlaps in part
LONGEST_UTTERANCE = to_samples(30)  # in a test pair, as in REAL-T


class Voice(NamedTuple):
    """What makes a new speaker of a recorded one. It holds for the target and the enrollment alike."""

    speed: float = 1.0
    colour: Wave | None = None

    def speak(self, clips: Iterator[Clip], length: int, rng: np.random.Generator) -> Speech:
        views, cuts = gather(clips, length, rng, self.speed)
        return Speech(views if self.colour is None else convolve(views, [self.colour] * len(views)), cuts)


AS_RECORDED = Voice()


class Source(NamedTuple):
    views: Wave  # (views, samples of the mixture)
    spoken: int  # samples that are not padding
    drawn: Drawn


class Blender:
    def __init__(self, config: MixingConfig, acoustics: Acoustics) -> None:
        self.config, self.acoustics = config, acoustics
        self.chunk = to_samples(config.chunk_seconds)

    def draw_count(self, available: int, rng: np.random.Generator) -> int:
        """How many people speak."""
        return min(pick(self.config.speaker_weights, rng) + 1, available)

    def draw_voice(self, rng: np.random.Generator) -> Voice:
        factors, decibels = self.config.speed_factors, self.config.voice_colour_db
        return Voice(factors[rng.integers(len(factors))], draw_colour(decibels, rng) if decibels else None)

    def draw_overlap(
        self, count: int, first: Clip | None, rng: np.random.Generator
    ) -> tuple[int, list[Turns]]:
        """The mixture's length, and one turn for each source. The first is all of `first`, if given."""
        length = min(first.length, LONGEST_UTTERANCE) if first else self.chunk
        turns = [[(0, length)] for _ in range(count)]
        if rng.random() < self.config.partial_overlap_probability:
            for index in range(1 if first else 0, count):
                part = int(np.ceil(length * rng.uniform(SHORTEST_PART, 1)))
                start = int(rng.integers(length - part + 1))
                turns[index] = [(start, start + part)]
        return length, turns

    def place(
        self,
        clips: Iterator[Clip],
        turns: Turns,
        length: int,
        rng: np.random.Generator,
        voice: Voice = AS_RECORDED,
    ) -> Source:
        """Fill one speaker's turns with speech from `clips`."""
        spoken = sum(end - start for start, end in turns)
        pad = self.config.short_clips == "pad" and len(turns) == 1
        speech, cuts = voice.speak(iter([next(clips)]) if pad else clips, spoken, rng)
        if pad:
            spoken = speech.shape[1]
            start = int(rng.integers(turns[0][0], turns[0][1] - spoken + 1))
            turns = [(start, start + spoken)]
        speech = repeat(speech, spoken)
        views = np.zeros((len(speech), length), np.float32)
        for start, end in turns:
            part, speech = speech[:, : end - start], speech[:, end - start :]
            views[:, start:end] += fade(part) if len(turns) > 1 else part
        return Source(views, spoken, {"cuts": cuts, "activity": activity(views[0]).tolist()})

    def draw_level(self, highest: float, ceiling: float, rng: np.random.Generator, drawn: Drawn) -> float:
        """The factor that normalises a peak of `highest` and applies the gain, but cannot clip `ceiling`."""
        if not highest:
            raise Redraw("the audio is silent")
        apply = rng.random() < self.config.gain_probability
        drawn["gain_db"] = rng.uniform(*self.config.gain_db) if apply else 0.0
        return min(PEAK / highest * amplitude(drawn["gain_db"]), 1 / ceiling)

    def mix(
        self, images: Wave, sources: list[Source], noisy: bool, rng: np.random.Generator, drawn: Drawn
    ) -> tuple[Wave, float]:
        """Add each later row of `images` to the first at its own SIR. Also gives the factor on the first.

        Power is measured while a source plays, so that a short turn is no louder than a long one.
        """
        levels = [
            (power(image) / source.spoken) ** 0.5 for image, source in zip(images, sources, strict=True)
        ]
        if not all(levels):
            raise Redraw("a source is silent")
        speech, highest = images[0].copy(), peak(images[0])
        for image, source, level in zip(images[1:], sources[1:], levels[1:], strict=True):
            source.drawn["sir_db"] = rng.uniform(*self.config.sir_db)
            scaled = image * (levels[0] / level / amplitude(source.drawn["sir_db"]))
            speech += scaled
            highest = max(highest, peak(scaled))
        drawn["sources"] = [source.drawn for source in sources]
        mixture = self.acoustics.add_noise(speech, self.config.mixture, rng, drawn) if noisy else speech
        factor = self.draw_level(max(highest, peak(speech)), peak(mixture), rng, drawn)
        return mixture * factor, factor

    def enroll(
        self, clips: Iterator[Clip], degrade: bool, rng: np.random.Generator, voice: Voice = AS_RECORDED
    ) -> tuple[Wave, Drawn]:
        """Join clips up to a drawn length. Too little speech is looped, but only up to the lower bound."""
        settings = self.config.enrollment
        speech, cuts = voice.speak(clips, to_samples(rng.uniform(*settings.seconds)), rng)
        speech = repeat(speech, to_samples(settings.seconds[0]))
        drawn: Drawn = {"cuts": cuts}
        wave = noisy = speech[0]
        if degrade:
            wave = self.acoustics.transmit(speech, settings, "reverberant", rng, drawn)[1]
            noisy = self.acoustics.add_noise(wave, settings, rng, drawn)
        return noisy * self.draw_level(peak(wave), peak(noisy), rng, drawn), drawn
