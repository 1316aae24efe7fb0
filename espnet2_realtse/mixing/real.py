"""The routes that start from meetings.

`real` remixes solo stretches of one recording (SonicAGI II-C, MERL's third stage). `far_field` takes the
recording as it is, with a projected close-talk signal as the target (MERL's fourth).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from espnet2_realtse import spans
from espnet2_realtse.audio import SAMPLE_RATE, Wave
from espnet2_realtse.errors import InputError
from espnet2_realtse.meetings import CHANNEL
from espnet2_realtse.mixing.acoustics import Drawn, peak
from espnet2_realtse.mixing.blending import Blender
from espnet2_realtse.mixing.clips import Clip, Redraw, gather
from espnet2_realtse.mixing.config import Route
from espnet2_realtse.mixing.example import Example
from espnet2_realtse.mixing.participants import Participants
from espnet2_realtse.mixing.pool import pick
from espnet2_realtse.spans import Spans


def _pick_span(stretches: Spans, rng: np.random.Generator) -> tuple[float, float]:
    start, end = stretches[pick(stretches[:, 1] - stretches[:, 0], rng)]
    return float(start), float(end)


class MeetingRoute:
    """What both routes share: whom to enroll, and from where."""

    route: Route
    requirement: str

    def __init__(self, blender: Blender, people: Participants) -> None:
        self._blender, self._people, self._config = blender, people, blender.config.meetings
        seconds = np.array([self._target_seconds(index) for index in range(len(people.all))])
        amounts = seconds if blender.config.speaker_sampling == "duration" else seconds > 0
        self._weights = amounts * [person.weight for person in people.all]
        if not self._weights.any():
            raise InputError(f"{people.folder}: the {self.route} route needs {self.requirement}")

    def _target_seconds(self, index: int) -> float:
        """How much speech a participant has to offer as the target."""
        raise NotImplementedError

    def _clips(self, index: int, stretches: Spans, *entries: str) -> Iterator[Clip]:
        name, words = self._people.all[index].recording, self._people.words[index]
        return (Clip(name, entries, float(start), float(end), words, CHANNEL) for start, end in stretches)

    def _enroll(self, index: int, unused: Spans, rng: np.random.Generator) -> tuple[Wave, Drawn]:
        """Enroll from another meeting, or from `unused`: solo stretches that are not in the mixture."""
        elsewhere = self._people.elsewhere(index)
        prefer_elsewhere = rng.random() < self._config.cross_enrollment_probability
        if cross := bool(elsewhere) and (prefer_elsewhere or not len(unused)):
            index = elsewhere[rng.integers(len(elsewhere))]
            unused = self._people.solo[index]
        person = self._people.all[index]
        if not len(unused):
            raise Redraw(f"{person.speaker} speaks alone nowhere outside the mixture")
        mirror = person.mirror if self._config.cleaned_enrollment else None
        clips = self._clips(index, rng.permutation(unused), mirror or person.entry)
        enrollment, drawn = self._blender.enroll(clips, self._config.degrade_enrollment, rng)
        return enrollment, drawn | {"cross_meeting": cross, "cleaned": mirror is not None}


class RealRoute(MeetingRoute):
    route = "real"
    requirement = "a recording in which two people each speak alone, one of them enough to be enrolled too"

    def _target_seconds(self, index: int) -> float:
        solo = self._people.solo[index]
        can_enroll = len(solo) > 1 or self._people.elsewhere(index)
        return spans.total(solo) if can_enroll and self._people.partners(index) else 0.0

    def draw(self, route: Route, present: bool, whole: bool, rng: np.random.Generator) -> Example:
        blender, people = self._blender, self._people
        enrolled = pick(self._weights, rng)
        person, partners = people.all[enrolled], rng.permutation(people.partners(enrolled))
        own = rng.permutation(people.solo[enrolled])
        count = blender.draw_count(len(partners) + present, rng)
        first = next(self._clips(enrolled, own, person.entry)) if whole else None
        length, turns = blender.draw_overlap(count, first, rng)

        sources = []
        for index, spoken in zip([enrolled] * present + partners.tolist(), turns, strict=False):
            if index == enrolled:
                entries = filter(None, (person.entry, person.mirror))
                clips = self._clips(index, own[: max(len(own) - 1, 1)], *entries)
            else:
                clips = self._clips(index, rng.permutation(people.solo[index]), person.entry)
            sources.append(blender.place(clips, spoken, length, rng))
            sources[-1].drawn["speaker"] = people.all[index].speaker

        drawn: Drawn = {"speaker": person.speaker, "recording": person.recording}
        images = np.stack([source.views[0] for source in sources])
        mixture, factor = blender.mix(images, sources, False, rng, drawn)
        views = sources[0].views * factor if present else np.zeros((1, length), np.float32)
        unused = own[len(sources[0].drawn["cuts"]) if present else 0 :]
        enrollment, drawn["enrollment"] = self._enroll(enrolled, unused, rng)
        return Example(mixture, enrollment, views[0], views[-1], route, len(views) > 1, present, -1, drawn)


class FarFieldRoute(MeetingRoute):
    route = "far_field"
    requirement = "a speaker who has a pseudo-target and also speaks alone, for the enrollment"

    def _target_seconds(self, index: int) -> float:
        can_enroll = len(self._people.solo[index]) or self._people.elsewhere(index)
        return spans.total(self._people.kept[index]) if can_enroll else 0.0

    def _draw_clip(self, index: int, present: bool, rng: np.random.Generator) -> Clip:
        """A stretch in which the target is known throughout, marked with the speech to aim a crop at."""
        people, person = self._people, self._people.all[index]
        if not present:
            if not len(people.absent[index]):
                raise Redraw(f"{person.speaker} never pauses in {person.recording}")
            others = spans.join(people.turns[other] for other in person.company if other != index)
            return Clip(
                person.recording, (person.entry,), *_pick_span(people.absent[index], rng), others, CHANNEL
            )
        covered, words = people.covered[index], people.words[index]
        start, end = covered[np.searchsorted(covered[:, 1], np.mean(_pick_span(people.kept[index], rng)))]
        aim = words if len(spans.within(words, start, end)) else people.kept[index]
        return Clip(
            person.recording, (person.entry, str(person.projected)), float(start), float(end), aim, CHANNEL
        )

    def draw(self, route: Route, present: bool, whole: bool, rng: np.random.Generator) -> Example:
        blender, people = self._blender, self._people
        enrolled = pick(self._weights, rng)
        person = people.all[enrolled]
        heard, (cut,) = gather(iter([self._draw_clip(enrolled, present, rng)]), blender.chunk, rng)

        sources: list[dict[str, Any]] = []
        for index in sorted(person.company, key=lambda index: index != enrolled):
            if len(turns := spans.within(people.turns[index], cut.start, cut.end) - cut.start):
                sources.append(
                    {"speaker": people.all[index].speaker, "cuts": [cut], "activity": turns.tolist()}
                )
        drawn: Drawn = {"speaker": person.speaker, "recording": person.recording, "sources": sources}
        views = np.zeros((2, blender.chunk), np.float32)
        views[: len(heard), : heard.shape[1]] = heard * blender.draw_level(
            peak(heard), peak(heard), rng, drawn
        )

        mixed = [(cut.start - 1 / SAMPLE_RATE, cut.end + 1 / SAMPLE_RATE)]
        unused = spans.at_least(spans.subtract(people.solo[enrolled], mixed), self._config.min_seconds)
        enrollment, drawn["enrollment"] = self._enroll(enrolled, unused, rng)
        return Example(views[0], enrollment, views[1], views[1], route, False, present, -1, drawn)
