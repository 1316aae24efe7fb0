"""The index of meetings: for each speaker in each recording, the stretches that examples are cut from."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from espnet2_realtse import spans
from espnet2_realtse.datadir import Sources, optional_table
from espnet2_realtse.meetings import Recording, read_recordings, read_segments
from espnet2_realtse.mixing.config import MeetingConfig
from espnet2_realtse.mixing.shared import SpanRows
from espnet2_realtse.spans import Spans


class Participant(NamedTuple):
    """One speaker in one recording."""

    speaker: str
    recording: str
    meeting: str
    entry: str
    mirror: str | None
    projected: str | None  # this speaker's pseudo-target, on the recording's clock
    company: range  # the participants of this recording, this one included
    weight: float  # 1 over the meeting's recordings, so that six arrays do not count six times


def _solo(own: Spans, taken: Spans, min_seconds: float) -> Spans:
    solo = spans.at_least(spans.subtract(own, taken), min_seconds)
    if len(solo) == 1 and spans.total(solo) >= 2 * min_seconds:  # one half can enroll the other
        return spans.as_spans([(solo[0, 0], solo.mean()), (solo.mean(), solo[0, 1])])
    return solo


def _kept_turns(projected: Path | None) -> dict[str, list[tuple[float, float]]]:
    kept = defaultdict(list)
    for _, track, start, end in read_segments(projected / "segments") if projected else ():
        kept[track].append((start, end))
    return kept


class Participants:
    """Rows of spans go by participant:

    turns, words  when they speak
    solo          where nobody else does
    kept          turns that have a pseudo-target
    covered       where the pseudo-target is right: everywhere but in their other turns
    absent        where they do not speak, in stretches in which somebody else does
    """

    def __init__(self, folder: Path, sources: Sources, config: MeetingConfig) -> None:
        self.folder, self._config = folder, config
        recordings = read_recordings(folder).values()
        mirrors = optional_table(sources.mirror / "wav.scp") if sources.mirror else {}
        tracks = optional_table(sources.projected / "wav.scp") if sources.projected else {}
        kept = _kept_turns(sources.projected)
        arrays = Counter(recording.meeting for recording in recordings)

        self.all: list[Participant] = []
        rows: list[tuple[Spans, ...]] = []
        for recording in recordings:
            speech = {speaker: recording.speech(speaker) for speaker in sorted(recording.turns)}
            company = range(len(self.all), len(self.all) + len(speech))
            for speaker in speech:
                track = f"{recording.id}/{speaker}"
                files = recording.entry, mirrors.get(recording.id), tracks.get(track)
                weight = 1 / arrays[recording.meeting]
                self.all.append(
                    Participant(speaker, recording.id, recording.meeting, *files, company, weight)
                )
                rows.append(self._stretches(recording, speaker, speech, spans.merge(kept[track])))
        columns = [SpanRows.of([row[column] for row in rows]) for column in range(6)]
        self.turns, self.words, self.solo, self.kept, self.covered, self.absent = columns

        self._appearances = defaultdict(list)
        global_speakers = optional_table(folder / "global_speakers")
        for index, participant in enumerate(self.all):
            if participant.speaker in global_speakers and len(self.solo[index]):
                self._appearances[participant.speaker].append(index)

    def _stretches(
        self, recording: Recording, speaker: str, speech: dict[str, Spans], kept: Spans
    ) -> tuple[Spans, ...]:
        margin = (-self._config.margin_seconds, self._config.margin_seconds)
        own, others = speech[speaker], spans.join(speech[other] for other in speech if other != speaker)
        solo = _solo(own, spans.join([others + margin, recording.unusable]), self._config.min_seconds)
        covered = absent = spans.as_spans([])
        if len(kept):
            usable = recording.usable
            lacking = spans.at_least(spans.subtract(own, kept), 0.01)  # less is only rounding
            covered = spans.subtract(usable, lacking + margin)
            kept = spans.subtract(kept, spans.subtract(kept, covered))
            absent = spans.at_least(spans.subtract(usable, own + margin), self._config.min_seconds)
            absent = absent[spans.meets(absent, others)]
        return own, spans.as_spans(recording.words[speaker]), solo, kept, covered, absent

    def elsewhere(self, index: int) -> list[int]:
        """The same person, with solo speech, in other meetings. Only a global id can tell."""
        person = self.all[index]
        return [i for i in self._appearances.get(person.speaker, ()) if self.all[i].meeting != person.meeting]

    def partners(self, index: int) -> list[int]:
        """The others in the recording who have solo speech."""
        return [other for other in self.all[index].company if other != index and len(self.solo[other])]
