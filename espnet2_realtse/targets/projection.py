"""MERL's pseudo-targets: each close-talk turn enhanced, aligned, projected, enhanced again and recognised."""

from collections import Counter
from pathlib import Path

import numpy as np
import numpy.typing as npt

from espnet2_realtse import spans
from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.datadir import optional_table, read_entry, write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.meetings import CHANNEL, Recording, read_recordings
from espnet2_realtse.pretrained.enhancers import Enhancer
from espnet2_realtse.pretrained.recognizers import load_recognizer
from espnet2_realtse.targets.alignment import align, excerpt
from espnet2_realtse.targets.config import ProjectionConfig
from espnet2_realtse.targets.step import Item, Result, Step, model_digests
from espnet2_realtse.targets.wiener import Offset, find_offset, project
from espnet2_realtse.transcripts import token_error_rate

THRESHOLDS = {"min_peak", "max_error", "max_error_by_corpus"}
COLLAR = 0.1  # seconds added to each side of a turn, for onsets and tails that the annotation cuts
RECOGNITION_BATCH = 8


class Projection(Step):
    """An item is one speaker in one recording. Its audio is on the recording's clock."""

    name = "projection"

    def __init__(self, config: ProjectionConfig, enhancer: Enhancer, meetings: Path, out: Path) -> None:
        recognizer = model_digests(config.recognizer.files()) if config.recognizer else None
        identity = enhancer.identity, recognizer, config.model_dump(exclude={*THRESHOLDS, "recognizer"})
        super().__init__(meetings, out, identity, config.model_dump(include=THRESHOLDS))
        self._config, self._enhancer = config, enhancer
        headsets = optional_table(meetings / "closetalk.scp")
        self._tracks = {
            f"{recording.id}/{speaker}": (recording, speaker, headsets[worn])
            for recording in read_recordings(meetings).values()
            for speaker in sorted(recording.turns)
            if (worn := f"{recording.meeting}/{speaker}") in headsets
        }

    def items(self) -> list[Item]:
        return [
            Item.of(name, [far.entry, headset], far.turns[speaker], far.unusable, far.language)
            for name, (far, speaker, headset) in self._tracks.items()
        ]

    def load_models(self) -> None:
        self._recognize = load_recognizer(self._config.recognizer) if self._config.recognizer else None

    def _enhance(self, wave: Wave, name: str) -> Wave:
        """Silence for a turn that the enhancer destroys. It is dropped later, for its want of a peak."""
        try:
            return align(self._enhancer(wave, name), wave, name)[0]
        except InputError:
            return np.zeros_like(wave)

    def _project_turn(
        self, close: Wave, far: Wave, speaking: npt.NDArray[np.bool_], turn: slice
    ) -> tuple[Wave, Offset]:
        """`speaking` marks the speaker's turns. Outside them a headset holds only other voices."""
        limit = to_samples(self._config.max_offset_seconds)
        context = to_samples(self._config.context_seconds) + limit
        start, end = turn.start - context, turn.stop + context
        heard, own = excerpt(far, start, end), excerpt(speaking, start, end)
        offset = find_offset(excerpt(close, start, end), heard * own, limit)
        shifted = excerpt(close, start - offset.samples, end - offset.samples) * own
        return project(shifted, heard, self._config.taps)[context:-context], offset

    def process(self, name: str) -> tuple[Wave, Result]:
        recording, speaker, headset = self._tracks[name]
        far, worn = (read_entry(entry, channel=CHANNEL) for entry in (recording.entry, headset))
        speech = recording.speech(speaker)
        stretches = spans.merge(speech[spans.meets(speech, recording.usable)] + (-COLLAR, COLLAR))
        stretches = spans.within(stretches, 0, len(far) / SAMPLE_RATE)
        turns = [slice(to_samples(start), to_samples(end)) for start, end in stretches]

        limit = to_samples(self._config.max_offset_seconds)
        close, speaking = np.zeros(len(worn), np.float32), np.zeros(len(far), np.bool_)
        for turn in turns:
            speaking[turn] = True
            reach = slice(max(turn.start - limit, 0), turn.stop + limit)
            close[reach] = self._enhance(worn[reach], name)

        track, records = np.zeros(len(far), np.float32), []
        for turn, (start, end) in zip(turns, stretches.tolist(), strict=True):
            projected, offset = self._project_turn(close, far, speaking, turn)
            track[turn] = self._enhance(projected, name)
            peak = offset.peak if track[turn].any() else 0.0
            records.append(
                {"start": start, "end": end, "offset": offset.samples, "peak": peak, "error": None}
            )
        for first in range(0, len(records), RECOGNITION_BATCH):
            self._add_errors(records[first : first + RECOGNITION_BATCH], recording, speaker, track, worn)
        return track, {"turns": records}

    def _add_errors(
        self, records: list[Result], recording: Recording, speaker: str, track: Wave, worn: Wave
    ) -> None:
        """A turn without a transcript is compared with what the recogniser hears in the headset."""
        if self._recognize is None:
            return
        language = recording.language or "en"

        def turn_of(wave: Wave, record: Result, offset: int = 0) -> Wave:
            turn = excerpt(wave, to_samples(record["start"]) - offset, to_samples(record["end"]) - offset)
            return turn * (0.5 / max(np.abs(turn).max(initial=0), 1e-6))  # far-field speech is very quiet

        hypotheses = self._recognize([turn_of(track, record) for record in records], language)
        for record, hypothesis in zip(records, hypotheses, strict=True):
            reference = recording.transcript(speaker, record["start"], record["end"])
            reference = reference or self._recognize([turn_of(worn, record, record["offset"])], language)[0]
            counted = token_error_rate(reference, hypothesis, language, normalize_reference=True)
            record["error"] = counted.errors / max(counted.reference_length, 1)

    def _verdict(self, turn: Result, corpus: str) -> str:
        if turn["peak"] <= self._config.min_peak:
            return "no_clear_path"
        limit = self._config.max_error_by_corpus.get(corpus, self._config.max_error)
        return "misrecognised" if (turn["error"] or 0) > limit else "kept"

    def write(self, folder: Path, results: dict[str, Result]) -> Counter[str]:
        segments, verdicts, counts = {}, {}, Counter[str]()
        for name, result in results.items():
            for turn in result["turns"]:
                key = f"{name}-{round(1000 * turn['start']):08}"
                counts[verdict := self._verdict(turn, self._tracks[name][0].corpus)] += 1
                error = "-" if turn["error"] is None else f"{turn['error']:.2f}"
                verdicts[key] = f"{verdict} {turn['offset'] / SAMPLE_RATE:.4f} {turn['peak']:.1f} {error}"
                if verdict == "kept":
                    segments[key] = f"{name} {turn['start']:.3f} {turn['end']:.3f}"
        write_table(folder / "wav.scp", {name: result["audio"] for name, result in results.items()})
        write_table(folder / "segments", segments)
        write_table(folder / "verdicts", verdicts)
        return counts
