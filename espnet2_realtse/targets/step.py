"""What the parts of stage 2 share: work in items that are done once, in any number of jobs.

A step's folder is named after its settings and models. It holds `audio/`, a journal of results for each
run, and a data directory for each set of sources and thresholds that was collected.
"""

import json
import logging
import secrets
from abc import ABC, abstractmethod
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from tqdm import tqdm

from espnet2_realtse.audio import Wave, write_audio
from espnet2_realtse.datadir import FORMAT_VERSION, mark_format, write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic, file_digest, fingerprint, read_text
from espnet2_realtse.stamps import file_stamp

log = logging.getLogger(__name__)

type Result = dict[str, Any]


class Item(NamedTuple):
    name: str
    key: str  # changes with everything that the item is made from

    @classmethod
    def of(cls, name: str, entries: list[str], *more: object) -> "Item":
        return cls(name, fingerprint(name, entries, list(map(file_stamp, entries)), *more))


class Step(ABC):
    name: ClassVar[str]

    def __init__(self, source: Path, out: Path, identity: object, thresholds: object = None) -> None:
        """`identity` is what changes the audio or a measurement; `thresholds` only choose among results."""
        self.source, self._thresholds = source, thresholds
        self.folder = out.absolute() / f"{self.name}-{fingerprint(FORMAT_VERSION, identity)}"

    @abstractmethod
    def items(self) -> list[Item]: ...

    @abstractmethod
    def process(self, name: str) -> tuple[Wave, Result]:
        """Make an item's audio and measure it. An `InputError` loses only this item."""

    @abstractmethod
    def write(self, folder: Path, results: dict[str, Result]) -> Counter[str]:
        """Write the tables for the items that succeeded; each result has `audio`. Counts the outcomes."""

    def load_models(self) -> None:  # noqa: B027
        """Called before the first item, so that a faulty model is not blamed on each file."""

    def _audio(self, item: Item) -> Path:
        return self.folder / "audio" / item.key[:2] / f"{item.key}.flac"

    def _results(self, items: list[Item]) -> dict[str, Result]:
        """By name. A success counts while its audio is there, and outweighs any fault."""
        wanted, results = {item.key: item for item in items}, dict[str, Result]()
        for journal in sorted(self.folder.glob("journal/*.jsonl")):
            with journal.open(encoding="utf-8") as lines:
                for result in (json.loads(line) for line in lines if line.endswith("\n")):  # whole lines
                    if (item := wanted.get(result.pop("key"))) is None:
                        continue
                    if "fault" in result:
                        results.setdefault(item.name, result)
                    elif (audio := self._audio(item)).exists():
                        results[item.name] = result | {"audio": str(audio)}
        return results

    def run(self, job: int, jobs: int) -> None:
        """Do every item of this share that has not succeeded yet."""
        share = list(islice(self.items(), job, None, jobs))
        results = self._results(share)
        pending = [item for item in share if "audio" not in results.get(item.name, ())]
        if not pending:
            return
        self.load_models()
        path = self.folder / "journal" / f"{secrets.token_hex(6)}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as journal:
            for item in tqdm(pending, self.name, unit="file", delay=2):
                try:
                    wave, result = self.process(item.name)
                    write_audio(self._audio(item), wave)
                except InputError as error:
                    log.warning("%s", error)
                    result = {"fault": str(error)}
                print(json.dumps({"key": item.key} | result), file=journal, flush=True)

    def collect(self) -> Path:
        """Write the data directory, once all shares have run."""
        items = self.items()
        results = self._results(items)
        if missing := [item.name for item in items if item.name not in results]:
            raise InputError(f"{self.folder}: {missing[0]} is not done ({len(missing)} in all); run stage 2")
        faults = {name: result["fault"] for name, result in results.items() if "fault" in result}
        if faults and len(faults) == len(items):
            raise InputError(f"targets.{self.name}: every file failed, such as {next(iter(faults.values()))}")
        tables = [file_digest(path) for path in sorted(self.source.glob("[!.]*")) if path.is_file()]
        folder = self.folder / f"data-{fingerprint(self._thresholds, tables, items, sorted(faults))}"
        if not folder.exists():
            with atomic(folder) as draft:
                counts = self.write(draft, {name: r for name, r in results.items() if name not in faults})
                write_table(draft / "faults", faults)
                write_table(draft / "summary", counts + Counter(faults=len(faults)))
                mark_format(draft)
        summary = ", ".join(read_text(folder / "summary").splitlines())
        log.log(logging.WARNING if faults else logging.INFO, "%s: %s; see %s", self.name, summary, folder)
        return folder


def model_digests(files: list[Path]) -> list[str]:
    return [file_digest(path) for path in files]
