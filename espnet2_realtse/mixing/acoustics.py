"""Reverberation, colouring and noise: what is done to mixtures and, apart from them, to enrollments."""

from typing import Any

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.mixing.clips import Redraw, repeat
from espnet2_realtse.mixing.config import Augmentation, MixingConfig
from espnet2_realtse.mixing.pool import Pool, pick
from espnet2_realtse.mixing.rooms import Response, draw_room, simulate_response

type Drawn = dict[str, Any]

KEPT_AFTER_DIRECT = {"early": to_samples(0.05), "direct": to_samples(0.0025)}
KEPT_BEFORE_DIRECT = to_samples(0.006)
LONGEST_RESPONSE = to_samples(3.0)
COLOUR_HERTZ = (0, 250, 500, 1000, 2000, 4000, 8000)
COLOUR_TAPS = 128
NOISE_TRIES = 20


def power(wave: Wave) -> float:
    # einsum, unlike a dot product, starts no BLAS threads in a loader's worker.
    return float(np.einsum("i,i", wave, wave)) / len(wave)


def peak(waves: Wave) -> float:
    return float(max(waves.max(), -waves.min()))


def amplitude(decibels: float) -> float:
    return 10 ** (decibels / 20)


def convolve(waves: Wave, filters: list[Wave]) -> Wave:
    """Filter each row of `waves` with its own filter, keeping the length.

    By overlap-add in at least four blocks, since the FFT library transforms four rows at a time.
    """
    from scipy import fft

    rows, length = waves.shape
    taps = max(map(len, filters))
    hop = max(min(-(-length // 4), 8 * taps), taps, 1024)
    size = fft.next_fast_len(hop + taps, real=True)
    count = -(-length // hop)
    blocks = np.zeros((rows, count + 1, size), np.float32)
    for row, wave, response in zip(blocks, waves, filters, strict=True):
        row[: count - 1, :hop] = wave[: (count - 1) * hop].reshape(-1, hop)
        row[count - 1, : length - (count - 1) * hop] = wave[(count - 1) * hop :]
        row[count, : len(response)] = response
    spectra = fft.rfft(blocks)
    blocks = fft.irfft(spectra[:, :count] * spectra[:, count:], size, overwrite_x=True)
    blocks[:, 1:, :taps] += blocks[:, :-1, hop : hop + taps]
    return blocks[:, :, :hop].reshape(rows, -1)[:, :length]


def draw_colour(decibels: float, rng: np.random.Generator) -> Wave:
    """A linear-phase equaliser whose gain at each octave lies within `decibels` of flat."""
    gains = rng.uniform(-decibels, decibels, len(COLOUR_HERTZ))
    curve = np.interp(np.fft.rfftfreq(COLOUR_TAPS, 1 / SAMPLE_RATE), COLOUR_HERTZ, gains)
    centred = np.fft.fftshift(np.fft.irfft(10 ** (curve / 20)))
    return (centred * np.hanning(COLOUR_TAPS + 1)[:-1]).astype(np.float32)


class Acoustics:
    """Each method notes what it draws in `drawn`."""

    def __init__(self, config: MixingConfig, noises: Pool | None, responses: Pool | None) -> None:
        self._config, self._noises, self._responses = config, noises, responses
        if noises is not None:
            weights = config.noise_weights or {
                corpus: len(noises.by_corpus.row(index)) for index, corpus in enumerate(noises.corpora)
            }
            for corpus, weight in weights.items():
                if weight and corpus not in noises.corpora:
                    advice = suggest(corpus, noises.corpora)
                    raise InputError(f"mixing.noise_weights: {noises.folder} has no {corpus!r}; {advice}")
            self._noise_weights = [weights.get(corpus, 0) for corpus in noises.corpora]

    def _draw_responses(self, count: int, rng: np.random.Generator, drawn: Drawn) -> list[Response]:
        if self._responses is None or rng.random() >= self._config.room.measured_probability:
            room = draw_room(self._config.room.rt60, rng)
            drawn["rt60"] = room.rt60
            return [simulate_response(room, rng) for _ in range(count)]
        clips = [self._responses[index] for index in rng.integers(len(self._responses), size=count)]
        drawn["responses"] = [clip.name for clip in clips]
        responses = []
        for clip in clips:
            wave = clip.read(0, min(clip.length, LONGEST_RESPONSE))[0]
            if not wave.any():
                raise Redraw(f"{clip.name} is silent")
            # The direct sound is the first strong arrival; what precedes it would only delay the speech.
            direct = int(np.argmax(np.abs(wave) >= peak(wave) / 2))
            start = max(direct - KEPT_BEFORE_DIRECT, 0)
            responses.append(Response(wave[start:], direct - start))
        return responses

    def transmit(
        self, waves: Wave, settings: Augmentation, target: str, rng: np.random.Generator, drawn: Drawn
    ) -> tuple[Wave, Wave]:
        """Send each row through its own channel. Also gives the first as that kind of `target`."""
        filters = []
        if reverberant := rng.random() < settings.reverb_probability:
            responses = self._draw_responses(len(waves), rng, drawn)
            filters = [response.wave for response in responses]
        coloured = rng.random(len(waves)) < settings.colour_probability
        if coloured.any():
            drawn["coloured"] = coloured.tolist()
            colours = [draw_colour(self._config.colour_db, rng) for _ in range(coloured.sum())]
            waves = waves.copy()
            waves[coloured] = convolve(waves[coloured], colours)
        if not reverberant:
            return waves, waves[0]
        images = convolve(waves, filters)
        if target == "reverberant":
            return images, images[0]
        wave, direct = responses[0]
        early = wave[: direct + KEPT_AFTER_DIRECT[target]].copy()
        early[: max(direct - KEPT_BEFORE_DIRECT, 0)] = 0
        return images, convolve(waves[:1], [early])[0]

    def add_noise(self, wave: Wave, settings: Augmentation, rng: np.random.Generator, drawn: Drawn) -> Wave:
        if self._noises is None or rng.random() >= settings.noise_probability:
            return wave
        for _ in range(NOISE_TRIES):  # collections of sound events are padded with zeros
            rows = self._noises.by_corpus.row(pick(self._noise_weights, rng))
            clip = self._noises[rows[rng.integers(len(rows))]]
            length = min(len(wave), clip.length)
            noise = repeat(clip.read(int(rng.integers(clip.length - length + 1)), length)[0], len(wave))
            if level := power(noise):
                drawn.update(noise=clip.name, snr_db=rng.uniform(*settings.noise_snr_db))
                return wave + noise * ((power(wave) / level) ** 0.5 / amplitude(drawn["snr_db"]))
        raise Redraw(f"{clip.name} is silent")
