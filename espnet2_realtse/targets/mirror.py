"""The cleaned mirror of far-field recordings (SonicAGI II-C)."""

from collections import Counter
from pathlib import Path

from espnet2_realtse.audio import Wave
from espnet2_realtse.datadir import read_entry, read_table, write_table
from espnet2_realtse.meetings import CHANNEL
from espnet2_realtse.pretrained.enhancers import Enhancer
from espnet2_realtse.targets.alignment import enhance_aligned
from espnet2_realtse.targets.step import Item, Result, Step


class Mirror(Step):
    name = "mirror"

    def __init__(self, enhancer: Enhancer, meetings: Path, out: Path) -> None:
        super().__init__(meetings, out, enhancer.identity)
        self._enhancer, self._entries = enhancer, read_table(meetings / "wav.scp")

    def items(self) -> list[Item]:
        return [Item.of(name, [entry]) for name, entry in self._entries.items()]

    def process(self, name: str) -> tuple[Wave, Result]:
        cleaned, delay = enhance_aligned(
            self._enhancer, read_entry(self._entries[name], channel=CHANNEL), name
        )
        return cleaned, {"delay": delay}

    def write(self, folder: Path, results: dict[str, Result]) -> Counter[str]:
        write_table(folder / "wav.scp", {name: result["audio"] for name, result in results.items()})
        write_table(folder / "reco2delay", {name: result["delay"] for name, result in results.items()})
        return Counter("realigned" if result["delay"] else "aligned" for result in results.values())
