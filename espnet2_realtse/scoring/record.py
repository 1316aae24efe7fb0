"""`scores.json` and the per-pair tables beside it: their names, and reading them back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.files import PathLike, read_json
from espnet2_realtse.scoring.metrics import METRICS, Row
from espnet2_realtse.tables import read_rows, to_number

FORMAT_VERSION = 1
SCORES = "scores.json"
MIXTURE = "mixture"  # the unprocessed mixture's name among the systems
KEYS = ("id", "dataset", "language", "mixture_id")
COLUMNS = (*KEYS, *METRICS, "overlap_ratio", "speaker_count", "enrollment_seconds", "reference", "hypothesis")


@dataclass(frozen=True)
class Record:
    path: Path
    values: dict[str, Any]

    @classmethod
    def read(cls, path: PathLike) -> "Record":
        """From the file, or from the folder that holds it."""
        path = Path(path) / SCORES if Path(path).is_dir() else Path(path)
        values = read_json(path)
        if not isinstance(values, dict) or not {"format", "judges", "test_sets"} <= values.keys():
            raise InputError(f"{path}: not a {SCORES} that 'realtse score' wrote")
        if values["format"] != FORMAT_VERSION:
            raise InputError(
                f"{path}: has format {values['format']}, but this release reads {FORMAT_VERSION}"
            )
        return cls(path, values)

    @property
    def judge_identities(self) -> set[tuple[str, str, str]]:
        return {(judge["role"], judge["language"], judge["identity"]) for judge in self.values["judges"]}

    def test_sets(self, names: Sequence[str] | None) -> list[dict[str, Any]]:
        """The named test sets, or else the only one."""
        known = self.values["test_sets"]
        if not names and len(known) > 1:
            raise InputError(f"{self.path}: holds {', '.join(known)}; choose with --test-sets")
        for name in names or ():
            if name not in known:
                raise InputError(f"{self.path}: has no test set {name!r}; {suggest(name, known)}")
        return [known[name] for name in dict.fromkeys(names or known)]

    def rows(self, test_sets: Sequence[str] | None, system: str | None = None) -> list[Row]:
        """The per-pair figures of a system, by default the last."""
        rows = []
        for test_set in self.test_sets(test_sets):
            systems = test_set["systems"]
            if system and system not in systems:
                raise InputError(f"{self.path}: has no system {system!r}; {suggest(system, systems)}")
            table = self.path.parent / systems[system or [*systems][-1]]["table"]
            for cells in read_rows(table, required=KEYS):
                figures = {name: to_number(cells[name], table) for name in METRICS if cells.get(name)}
                rows.append({key: cells[key] for key in KEYS} | figures)
        return rows


def check_same_judges(records: Sequence[Record]) -> None:
    """Scores from different models say nothing about each other. A judge that was off does no harm."""
    first: dict[tuple[str, str], tuple[str, Path]] = {}
    for record in records:
        for role, language, identity in record.judge_identities:
            other, path = first.setdefault((role, language), (identity, record.path))
            if other != identity:
                raise InputError(
                    f"{record.path}: its {role} judge differs from that of {path}; score both alike"
                )
