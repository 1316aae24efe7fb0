"""A fixed list of two-speaker pairs, rendered to a test set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from espnet2_realtse.audio import SAMPLE_RATE, audio_info, read_audio, write_audio
from espnet2_realtse.corpora.listing import stem
from espnet2_realtse.corpora.own_clips import language_of, listed_path
from espnet2_realtse.corpora.records import Clip, safe_name
from espnet2_realtse.datadir import write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic, fingerprint, read_text, write_text
from espnet2_realtse.pairs import Pair, write_pairs
from espnet2_realtse.stamps import file_stamp
from espnet2_realtse.tables import read_rows, to_number

PEAK = 0.99
MAX_SIR_DB = 60  # beyond this, the weaker voice is lost in 16 bits


class ListedPair(NamedTuple):
    target: str
    interferer: str
    enrollment: str
    absent_enrollment: str  # of a third speaker, or empty
    sir_db: float
    transcript: str
    language: str
    speaker: str

    @property
    def files(self) -> list[str]:
        return [file for file in self[:4] if file]


def read_pair_list(path: Path, known: Mapping[str, Clip]) -> list[ListedPair]:
    """`known` maps paths to the utterances of the corpora, which give the transcripts and speakers."""
    listed = []
    for number, cells in enumerate(read_rows(path, ("target", "interferer", "sir_db")), 1):
        row = {column.replace("enrolment", "enrollment"): cell for column, cell in cells.items()}
        source = f"{path}: pair {number}"
        if empty := [column for column in ListedPair._fields[:3] if not row.get(column)]:
            raise InputError(f"{source}: has no {empty[0]}")
        target, interferer, enrollment, absent = (
            row.get(column, "") and listed_path(row[column], path) for column in ListedPair._fields[:4]
        )
        if len({target, interferer, enrollment}) < 3:
            raise InputError(f"{source}: target, interferer and enrollment must be three different files")
        if abs(sir_db := to_number(row["sir_db"], f"{source}: sir_db")) > MAX_SIR_DB:
            raise InputError(f"{source}: sir_db must lie within {MAX_SIR_DB} dB of 0, not at {sir_db:g}")
        clip = known.get(target) or Clip(target, "")
        text = row.get("transcript") or clip.text
        language = language_of(row.get("language") or clip.language, text, source)
        listed.append(
            ListedPair(target, interferer, enrollment, absent, sir_db, text, language, clip.speaker)
        )
    if not listed:
        raise InputError(f"{path}: lists no pairs")
    for file in {file for pair in listed for file in pair.files}:
        audio_info(file)  # a test set with a pair missing is another test set, so a fault stops the stage
    return listed


def _render(listed: ListedPair, key: str, folder: Path, draft: Path) -> Pair:
    target, interferer = read_audio(listed.target), read_audio(listed.interferer)
    is_whole = len(target) <= len(interferer)
    target, interferer = target[: len(interferer)], interferer[: len(target)]
    for file, wave in ((listed.target, target), (listed.interferer, interferer)):
        if not wave.any():
            raise InputError(f"{file}: is silent, so it cannot be mixed at a given ratio")
    gain = np.linalg.norm(target) / np.linalg.norm(interferer) * 10 ** (-listed.sir_db / 20)
    mixture = target + gain * interferer
    headroom = min(1, PEAK / max(np.abs(mixture).max(), np.abs(target).max()))
    write_audio(draft / "mixtures" / f"{key}.wav", headroom * mixture)
    write_audio(draft / "targets" / f"{key}.wav", headroom * target)
    # Asked for from the other side, the same mixture has the opposite ratio.
    voices = sorted([(listed.target, listed.sir_db + 0.0), (listed.interferer, 0.0 - listed.sir_db)])
    return Pair(
        id=key,
        dataset=folder.name,
        language=listed.language,
        mixture_id=fingerprint(voices),
        mixture=str(folder / "mixtures" / f"{key}.wav"),
        target=str(folder / "targets" / f"{key}.wav"),
        enrollment=listed.enrollment,
        duration=len(mixture) / SAMPLE_RATE,
        transcript=listed.transcript if is_whole and listed.transcript else None,
        speaker_count=2,
        speaker=safe_name(listed.speaker) or None,
    )


def render_pair_list(listed: Sequence[ListedPair], folder: Path) -> None:
    """Cut both voices to the shorter and add them at the listed ratio. A cut target loses its transcript."""
    stamp = fingerprint(folder, listed, [file_stamp(file) for pair in listed for file in pair.files])
    if (folder / "stamp").exists() and read_text(folder / "stamp") == stamp:
        return
    with atomic(folder) as draft:
        pairs, absent, mixtures = [], {}, dict[str, str]()
        for number, row in enumerate(tqdm(listed, f"Rendering {folder.name}", unit="pair", delay=2), 1):
            key = "-".join(filter(None, map(safe_name, (row.speaker, f"{number:05}", stem(row.target)))))
            pair = _render(row, key, folder, draft)
            pairs.append(replace(pair, mixture_id=mixtures.setdefault(pair.mixture_id, key)))
            if row.absent_enrollment:
                absent[key] = row.absent_enrollment
        write_pairs(draft, pairs)
        if absent:
            write_table(draft / "enroll_absent.scp", absent)
        write_text(draft / "stamp", stamp)
