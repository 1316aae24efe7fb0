"""The cleaned mirror of far-field recordings (SonicAGI II-C)."""

from collections import Counter
from pathlib import Path

from espnet2_realtse import spans
from espnet2_realtse.audio import Wave, to_samples
from espnet2_realtse.datadir import read_entry, write_table
from espnet2_realtse.meetings import CHANNEL, read_recordings
from espnet2_realtse.pretrained.enhancers import Enhancer
from espnet2_realtse.targets.alignment import align
from espnet2_realtse.targets.step import Item, Result, Step

CONTEXT = 1.0  # seconds of an unusable stretch that the enhancer still hears


class Mirror(Step):
    name = "mirror"

    def __init__(self, enhancer: Enhancer, meetings: Path, out: Path) -> None:
        super().__init__(meetings, out, enhancer.identity)
        self._enhancer, self._recordings = enhancer, read_recordings(meetings)

    def items(self) -> list[Item]:
        usable = (recording for recording in self._recordings.values() if len(recording.usable))
        return [Item.of(recording.id, [recording.entry], recording.unusable) for recording in usable]

    def process(self, name: str) -> tuple[Wave, Result]:
        recording = self._recordings[name]

        def silence_unusable(wave: Wave) -> Wave:
            """Enhancers pass over silence, and five of CHiME-6's six arrays are unusable at any time."""
            for start, end in spans.at_least(spans.merge(recording.unusable), 2 * CONTEXT):
                wave[to_samples(start + CONTEXT) : to_samples(end - CONTEXT)] = 0
            return wave

        original = silence_unusable(read_entry(recording.entry, channel=CHANNEL))
        cleaned, delay = align(silence_unusable(self._enhancer(original, name)), original, name)
        return cleaned, {"delay": delay}

    def write(self, folder: Path, results: dict[str, Result]) -> Counter[str]:
        write_table(folder / "wav.scp", {name: result["audio"] for name, result in results.items()})
        write_table(folder / "reco2delay", {name: result["delay"] for name, result in results.items()})
        return Counter("realigned" if result["delay"] else "aligned" for result in results.values())
