"""The best and worst pairs, to listen to and look at."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from espnet2_realtse.audio import Wave
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.media import audio_uri, spectrogram_uri
from espnet2_realtse.pairs import Pair
from espnet2_realtse.scoring.display import Table, cells
from espnet2_realtse.scoring.metrics import HEADLINE, METRICS
from espnet2_realtse.scoring.report.contents import figure
from espnet2_realtse.spans import as_spans, within
from espnet2_realtse.transcripts import CHARACTER_LANGUAGES, align, tokens

log = logging.getLogger(__name__)

CLIP_SECONDS, ENROLLMENT_SECONDS = 30, 10  # what is shown of longer audio
MAX_TOKENS = 400


@dataclass(frozen=True)
class Track:
    name: str
    audio: str
    spectrogram: str


@dataclass(frozen=True)
class Example:
    title: str
    id: str
    seconds: float
    is_cut: bool
    figures: Table
    enrollment: str
    tracks: list[Track]
    activity: dict[str, list[list[float]]]  # (start, end) in per cent of what is shown
    alignment: list[tuple[str, str]]  # (reference, heard)
    separator: str


def _example(record: Mapping[str, Any]) -> Example:
    pair, row = Pair(**record["pair"]), record["output"]
    seconds = min(pair.duration, CLIP_SECONDS)
    entries = {"Mixture": pair.mixture, "Output": record["file"], "Target": pair.target}
    waves: dict[str, Wave] = {name: read_entry(e, end=CLIP_SECONDS) for name, e in entries.items() if e}
    # One gain for all, so that a quiet meeting is audible and the tracks still compare.
    gain = 0.9 / max(*(float(abs(wave).max()) for wave in waves.values()), 1e-4)
    enrollment = read_entry(pair.enrollment, end=ENROLLMENT_SECONDS)
    metrics = [metric for metric in HEADLINE if row.get(metric) is not None and metric != "worse"]
    figures = [cells(name, *(figure(m, record[name][m]) for m in metrics)) for name in ("mixture", "output")]
    spans = {"Target speaks": pair.activity, "Speech in the output": row.get("speech")}
    alignment = []
    if "hypothesis" in row:
        expected = tokens(pair.transcript or "", pair.language, normalize=not pair.transcript_is_normalized)
        alignment = align(expected, tokens(row["hypothesis"], pair.language))[:MAX_TOKENS]
    return Example(
        title=f"{record['kind']} by {METRICS[record['by']].label}",
        id=pair.id,
        seconds=seconds,
        is_cut=pair.duration > CLIP_SECONDS,
        figures=Table("", ["", *(METRICS[metric].label for metric in metrics)], figures),
        enrollment=audio_uri(enrollment * (0.9 / max(float(abs(enrollment).max()), 1e-4))),
        tracks=[
            Track(name, audio_uri(wave * gain), spectrogram_uri(wave, waves["Mixture"]))
            for name, wave in waves.items()
        ],
        activity={
            name: (within(as_spans(each), 0, seconds) * 100 / seconds).tolist()
            for name, each in spans.items()
            if each is not None
        },
        alignment=alignment,
        separator="" if pair.language in CHARACTER_LANGUAGES else " ",
    )


def examples(records: Sequence[Mapping[str, Any]]) -> list[Example]:
    shown = []
    for record in records:
        try:
            shown.append(_example(record))
        except InputError as error:  # the audio was moved or deleted after scoring
            log.warning("The report leaves out an example: %s", error)
    return shown
