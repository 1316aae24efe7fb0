"""A synthetic meeting, as a distant microphone and each speaker's headset would record it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.corpora.demo.acoustics import convolve, noise, room_response
from espnet2_realtse.corpora.demo.espeak import Synthesizer, Voice
from espnet2_realtse.corpora.demo.sentences import draw_remark, draw_sentence
from espnet2_realtse.corpora.records import Turn, Word

ROUNDS = 3  # in each, everybody says one sentence
CROSSTALK_DB = -28


@dataclass(frozen=True)
class Conversation:
    far_field: Wave
    closetalk: dict[str, Wave]
    turns: list[Turn]
    words: list[Word]


def _take_turns(
    voices: Sequence[Voice], synthesizer: Synthesizer, rng: np.random.Generator
) -> tuple[list[tuple[Turn, Wave]], list[Word]]:
    """The first two rounds have no overlap, so everybody has speech to enroll with and to be mixed from."""
    spoken: list[tuple[Turn, Wave]] = []
    words: list[Word] = []

    def say(text: str, voice: Voice, start: float) -> float:
        wave, times = synthesizer.say(text, voice)
        start = max([start, *(turn.end + 0.1 for turn, _ in spoken if turn.speaker == voice.name)])
        spoken.append((Turn(start, start + len(wave) / SAMPLE_RATE, voice.name, text), wave))
        words.extend(Word(start + word.start, start + word.end, word.text, voice.name) for word in times)
        return spoken[-1][0].end

    end = 0.3
    for round_ in range(ROUNDS):
        for index in rng.permutation(len(voices)):
            start = end + (rng.uniform(0.2, 0.6) if round_ < 2 else rng.uniform(-1.5, 0))
            end = say(draw_sentence(rng), voices[index], start)
            if round_ >= 2 and rng.random() < 0.5:
                listener = voices[(index + rng.integers(1, len(voices))) % len(voices)]
                say(draw_remark(rng), listener, rng.uniform(start, end - 1))
    return spoken, words


def render_conversation(
    voices: Sequence[Voice], synthesizer: Synthesizer, rng: np.random.Generator
) -> Conversation:
    spoken, words = _take_turns(voices, synthesizer, rng)
    seconds = np.ceil(max(turn.end for turn, _ in spoken) + 0.5)
    dry = {voice.name: np.zeros(to_samples(seconds), np.float32) for voice in voices}
    for turn, wave in spoken:
        dry[turn.speaker][to_samples(turn.start) :][: len(wave)] += wave
    t60 = rng.uniform(0.2, 0.45)
    images = {who: rng.uniform(0.6, 1) * convolve(wave, room_response(t60, rng)) for who, wave in dry.items()}
    room = np.sum(list(images.values()), axis=0)
    far_field = room + room.std() * 10 ** (-rng.uniform(18, 28) / 20) * noise(seconds, rng)
    closetalk = {}
    for who, wave in dry.items():
        headset = wave + 10 ** (CROSSTALK_DB / 20) * (far_field - images[who])
        closetalk[who] = np.roll(headset, to_samples(rng.uniform(-0.03, 0.03)))  # devices start apart
    far_field *= 0.5 / np.abs(far_field).max()
    return Conversation(far_field, closetalk, [turn for turn, _ in spoken], words)
