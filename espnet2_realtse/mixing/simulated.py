"""The routes that start from single-speaker speech: SonicAGI II-B, and MERL's first two stages."""

import numpy as np

from espnet2_realtse.errors import InputError
from espnet2_realtse.mixing.acoustics import Drawn
from espnet2_realtse.mixing.blending import Blender, Voice
from espnet2_realtse.mixing.config import Route
from espnet2_realtse.mixing.conversation import draw_conversation
from espnet2_realtse.mixing.example import Example
from espnet2_realtse.mixing.pool import Indices, Pool, pick


class SimulatedRoutes:
    def __init__(self, blender: Blender, speech: Pool) -> None:
        self._blender, self._config, self._speech = blender, blender.config, speech
        by_duration = self._config.speaker_sampling == "duration"
        self._weights = speech.speaker_seconds if by_duration else np.ones(len(speech.speakers))
        self._target_weights = self._weights * (speech.speaker_clips > 1)
        if not self._target_weights.any():
            raise InputError(f"{speech.folder}: no speaker has two utterances, one to mix and one to enroll")
        if len(speech.speakers) < 2:
            raise InputError(f"{speech.folder}: has one speaker, and mixing needs at least two")

    def _draw_others(self, enrolled: int, count: int, rng: np.random.Generator) -> list[int]:
        weights = self._weights.copy()
        weights[enrolled] = 0
        near = self._speech.speaker_corpus == self._speech.speaker_corpus[enrolled]
        others = []
        for _ in range(count):
            same_corpus = rng.random() < self._config.same_corpus_probability and weights[near].any()
            others.append(pick(weights * near if same_corpus else weights, rng))
            weights[others[-1]] = 0
        return others

    def _draw_other_voice(self, own: Voice, rng: np.random.Generator) -> Voice:
        """Voices that are changed apart from each other differ more than real ones do."""
        share = self._config.same_voice_probability
        return own if share and rng.random() < share else self._blender.draw_voice(rng)

    def _shuffled(self, speaker: int, rng: np.random.Generator) -> Indices:
        return rng.permutation(self._speech.by_speaker.row(speaker))

    def draw(self, route: Route, present: bool, whole: bool, rng: np.random.Generator) -> Example:
        config, blender, speech = self._config, self._blender, self._speech
        enrolled = pick(self._target_weights, rng)
        own = self._shuffled(enrolled, rng)
        count = blender.draw_count(len(speech.speakers) - (not present), rng)
        first = speech[own[0]] if whole else None
        if route == "conversation":
            length, turns = draw_conversation(config.conversation, count, blender.chunk, first, rng)
        else:
            length, turns = blender.draw_overlap(count, first, rng)

        own_voice = blender.draw_voice(rng)
        speakers = [enrolled] * present + self._draw_others(enrolled, len(turns) - present, rng)
        sources = []
        for speaker, spoken in zip(speakers, turns, strict=True):
            if speaker == enrolled:
                rows, voice = own[:-1], own_voice  # one utterance is always left for the enrollment
            else:
                rows, voice = self._shuffled(speaker, rng), self._draw_other_voice(own_voice, rng)
            sources.append(blender.place(map(speech.__getitem__, rows), spoken, length, rng, voice))
            sources[-1].drawn.update(speaker=speech.speakers[speaker], speed=voice.speed)

        drawn: Drawn = {"speaker": speech.speakers[enrolled], "speed": own_voice.speed}
        dry = np.concatenate([source.views for source in sources])
        images, target = blender.acoustics.transmit(dry, config.mixture, config.room.target, rng, drawn)
        mixture, factor = blender.mix(images, sources, True, rng, drawn)
        target = target * factor if present else np.zeros_like(target)

        unused = own[len(sources[0].drawn["cuts"]) if present else 0 :]
        enrollment, drawn["enrollment"] = blender.enroll(
            map(speech.__getitem__, unused), True, rng, own_voice
        )
        label = enrolled * len(config.speed_factors) + config.speed_factors.index(own_voice.speed)
        return Example(mixture, enrollment, target, target, route, False, present, label, drawn)
