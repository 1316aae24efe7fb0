"""Pairs in the layout of REAL-T, the challenge's data: https://huggingface.co/datasets/REAL-TSE/REAL-T."""

import re
from pathlib import Path

import pydantic

from espnet2_realtse.audio import audio_info
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_json
from espnet2_realtse.pairs.pair import Pair, Segments, language_code, language_of_text
from espnet2_realtse.tables import read_rows, to_number

# The challenge's own spelling.
MIXTURE, ENROLLMENT = "mixture_utterance", "enrolment_speakers_utterance"
META_FILES = "[!.]*_meta.csv"
CHINESE_DATASETS = ("AISHELL-4", "AliMeeting", "unseen_CN")
RECORD_TOLERANCE = 0.02  # seconds between the times in a mixture's id and those of its record

_MIXTURE_ID = re.compile(r"(?P<session>.+)_mixture_(?P<start>\d+(\.\d+)?)_(?P<end>\d+(\.\d+)?)")


class _Turn(pydantic.BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True):
    speaker: str
    start_time: float
    end_time: float


class _Span(pydantic.BaseModel, allow_inf_nan=False, defer_build=True):
    overlap_start_time: float
    overlap_end_time: float


class _Record(pydantic.BaseModel, defer_build=True):
    overlap_info: _Span
    overlap_segments: list[_Turn]


def _read_records(path: Path) -> dict[str, list[_Record]]:
    if not path.exists():
        return {}
    try:
        return pydantic.TypeAdapter(dict[str, list[_Record]]).validate_python(read_json(path))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, fault['loc'])) or 'top'}: {fault['msg']}") from error


def _same_speaker(one: str, other: str) -> bool:
    """Spreadsheets and JSON writers drop the leading zeros of an all-digit id."""
    return int(one) == int(other) if one.isdecimal() and other.isdecimal() else one == other


def _activity(records: list[_Record], speaker: str, start: float, end: float) -> Segments | None:
    for record in records:
        span = record.overlap_info
        if max(abs(span.overlap_start_time - start), abs(span.overlap_end_time - end)) <= RECORD_TOLERANCE:
            turns = [turn for turn in record.overlap_segments if _same_speaker(turn.speaker, speaker)]
            clipped = [(max(t.start_time, start) - start, min(t.end_time, end) - start) for t in turns]
            return tuple(sorted(turn for turn in clipped if turn[0] < turn[1]))
    return None


def _pair(row: dict[str, str], meta: Path, root: Path, records: dict[str, list[_Record]]) -> Pair:
    mixture_id, enrollment_id = row[MIXTURE], row[ENROLLMENT]
    source = f"{meta}: {mixture_id or enrollment_id or 'a row'}"
    if not (mixture_id and enrollment_id):
        raise InputError(f"{source}: needs both {MIXTURE} and {ENROLLMENT}")

    def number(column: str) -> float | None:
        return to_number(row[column], f"{source}: {column}") if row.get(column) else None

    dataset = meta.name.removesuffix("_meta.csv")
    mixture = root / "mixtures" / f"{mixture_id}.wav"
    speaker, transcript = row.get("speaker") or None, row.get("ground_truth_transcript")
    activity = None
    if parts := _MIXTURE_ID.fullmatch(mixture_id):
        start, end = float(parts["start"]), float(parts["end"])
        duration = round(end - start, 6)
        session = records.get(parts["session"], [])
        activity = _activity(session, speaker, start, end) if speaker else None
        turns = (turn for record in session for turn in record.overlap_segments)
        if (
            speaker
            and transcript
            and activity == ()
            and not any(_same_speaker(t.speaker, speaker) for t in turns)
        ):
            raise InputError(f"{source}: overlap_records.json has no speaker {speaker!r} in that session")
    else:
        duration = audio_info(mixture).seconds
    language = "zh" if dataset in CHINESE_DATASETS else language_of_text(transcript or "")
    speaker_count = number("total_number_of_speaker")
    return Pair(
        id=f"{mixture_id}-{enrollment_id}",
        dataset=dataset,
        language=language_code(row.get("language") or language),
        mixture_id=mixture_id,
        mixture=str(mixture),
        enrollment=str(root / "enrolment_speakers" / f"{enrollment_id}.wav"),
        duration=duration,
        transcript=transcript,
        transcript_is_normalized=transcript is not None,
        activity=activity,
        overlap_ratio=number("mixture_ratio"),
        speaker_count=None if speaker_count is None else round(speaker_count),
        speaker=speaker,
    )


def find_splits(folder: Path) -> list[Path]:
    """The split folders (DEV, EVAL1, EVAL2) of a root, or the folder itself if it is one."""
    if any(folder.glob(META_FILES)):
        return [folder]
    return sorted({meta.parent for meta in folder.glob(f"[!.]*/{META_FILES}")})


def read_realt_pairs(folder: Path) -> list[Pair]:
    splits = find_splits(folder.resolve())
    if not splits:
        raise InputError(
            f"{folder}: not a test set; expected wav.scp, or REAL-T's <SPLIT>/<dataset>_meta.csv"
        )
    if len(splits) > 1:
        raise InputError(f"{folder}: holds several splits; name one, such as {folder / splits[0].name}")
    pairs: dict[str, Pair] = {}
    for meta in sorted(splits[0].glob(META_FILES)):
        dataset = meta.name.removesuffix("_meta.csv")
        records = _read_records(meta.parent / "json" / dataset / "overlap_records.json")
        for row in read_rows(meta, required=(MIXTURE, ENROLLMENT)):
            pair = _pair(row, meta, meta.parent.parent, records)
            if (first := pairs.setdefault(pair.id, pair)) is not pair:
                raise InputError(f"{meta}: {pair.id} is listed already in {first.dataset}_meta.csv")
    return list(pairs.values())
