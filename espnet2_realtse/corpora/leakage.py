"""The challenge's ban on training with the held-out parts of its five corpora.

A recording is recognised by its id, its path and the target of any link, in any letter case. Once it is
seen to come from one of these corpora, it must be shown to lie in the training part: all else is refused.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from espnet2_realtse.datadir import Sources, is_plain_file, optional_table, table_rows
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import file_digest, fingerprint, read_text

# The training part of the "full-corpus" partition. The other two partitions hold out no more than it does.
AMI_TRAIN = re.compile(
    r"ES20(02|0[5-9]|1[02356])|IS100[0-7]|TS30(0[589]|1[0-2])|EN200[134569]|IN10(0[125789]|1[2346])"
)
CHIME6_TRAIN = frozenset(f"S{n:02}" for n in (3, 4, 5, 6, 7, 8, 12, 13, 16, 17, 18, 19, 20, 22, 23, 24))

# Our readers know these by their layout, so a folder called chime6 somewhere above them means nothing.
UNRELATED = ("demo", "librispeech", "lrs3", "vctk", "voxceleb2", "wham")

_EITHER = "CHiME-6 or DiPCo"
_CORPUS_NAMES = {
    "DiPCo": r"dipco|dinner.?party.?corpus",
    "REAL-T": r"real.?t[-_](?:dev|eval)|enrolment_speakers",
    "AISHELL-4": r"aishell.?4",
    "AliMeeting": r"ali.?meeting|(?:train|eval|test).ali",
    "CHiME-6": r"chime.?[56]",
    "AMI": r"(?<!/home/)(?<!/users/)ami(?:.?corpus)?",
}
_NAMED = {corpus: re.compile(rf"[/ ](?:{names})(?![a-z])") for corpus, names in _CORPUS_NAMES.items()}
_AMI_SERIES = r"(es{0}20[01]\d|is{0}100\d|ts{0}30[01]\d|en{0}200\d|ib{0}40[01]\d|in{0}10[01]\d)"
_AMI = re.compile(rf"(?<![a-z]){_AMI_SERIES.format('')}([a-e]?)(?!\d)")
_AMI_LOOSE = re.compile(rf"{_AMI_SERIES.format('[-_ ]?')}([a-e]?)(?!\d)")
_AISHELL4 = re.compile(r"(\d{8}[-_ ]?)?([lms])?[-_ ]?r(\d{3})[-_ ]?s(\d\d)[-_ ]?c(\d\d)(?!\d)")
_ALIMEETING = re.compile(r"r(\d{4})[-_ ]?m(\d{4})(?!\d)")
_PARTY = re.compile(r"(?<![a-z\d])(?:s(\d\d)[-_ ./](?:p\d\d|u0\d)|p\d\d[-_ ./]s(\d\d))(?!\d)")
_PARTY_LOOSE = re.compile(r"(?<![a-z\d])s(\d\d)(?!\d)()")
_HELD_OUT_FOLDER = re.compile(r"/(dev|eval|test)([-_][^/ ]*)?/([^/ ]+/)?[^/ ]+( |$)")
# One quick look, which nearly every file of a large unrelated corpus fails.
_SUSPECT = re.compile(
    r"s\d\d|[ent][ns]\d{4}|i[bn]\d{4}|r\d{3}|ami|ali|chime|aishell|di(?:pco|nner)|real.?t|enrolment_"
)


class Origin(NamedTuple):
    corpus: str
    session: str  # empty where the names do not tell
    trainable: bool


@lru_cache(maxsize=4096)
def _real_folder(folder: str) -> str:
    return os.path.realpath(folder)


def real_path(entry: str) -> str:
    """Resolve the links of a wav.scp entry, once for each folder."""
    if not is_plain_file(entry):
        return entry
    folder, _, name = entry.rpartition("/")
    if not entry.startswith("/") or os.path.islink(entry):  # noqa: PTH114
        return os.path.realpath(entry)
    return f"{_real_folder(folder)}/{name}"


def _origins(text: str, named: list[str]) -> Iterator[Origin]:
    in_held_out_folder = bool(_HELD_OUT_FOLDER.search(text))
    for series, letter in (_AMI_LOOSE if "AMI" in named else _AMI).findall(text):
        series = re.sub(r"[-_ ]", "", series).upper()
        yield Origin("AMI", series + letter, bool(AMI_TRAIN.fullmatch(series)))
    for date, size, room, group, take in _AISHELL4.findall(text):
        # Test sessions are undated, and in rooms 3 and 4.
        trainable = bool(date or int(room) < 3) and not in_held_out_folder
        yield Origin("AISHELL-4", f"{date[:8]}_{size}_R{room}S{group}C{take}".upper().lstrip("_"), trainable)
    for room, number in _ALIMEETING.findall(text):
        yield Origin("AliMeeting", f"R{room}_M{number}", int(room) < 8000)
    for numbers in (_PARTY_LOOSE if "CHiME-6" in named else _PARTY).findall(text):
        # DiPCo has the same session and speaker names, so the name alone proves nothing.
        session = "S" + "".join(numbers)
        is_chime = "CHiME-6" in named and not re.search(r"\.ch[5-7]\b", text)
        trainable = session in CHIME6_TRAIN and is_chime and not in_held_out_folder
        yield Origin("CHiME-6" if is_chime else _EITHER, session, trainable)


def identify(name: str, entry: str = "", corpus: str = "") -> Origin | None:
    """Say which session of a challenge corpus a recording is, if any. Of several signs, the worst counts.

    >>> identify("talk", "/data/es2004A.Array1-01.wav")
    Origin(corpus='AMI', session='ES2004a', trainable=False)
    >>> identify("S03_U01", corpus="chime6").trainable, identify("S03_U01", corpus="DipCo").trainable
    (True, False)
    """
    target = entry and real_path(entry)
    text = f" {corpus} {name} {entry} {'' if target == entry else target}".lower().replace("\\", "/")
    if not _SUSPECT.search(text):
        return None
    named = [] if corpus in UNRELATED else [key for key, pattern in _NAMED.items() if pattern.search(text)]
    if named and named[0] in ("DiPCo", "REAL-T"):
        return Origin(named[0], "", False)
    unproven = Origin(named[0], "", False) if named else None
    return min(_origins(text, named), key=lambda origin: origin.trainable, default=unproven)


def refusal(name: str, entry: str, corpus: str) -> str | None:
    """Say why a recording must not be trained on, if so."""
    origin = identify(name, entry, corpus)
    if origin is None or origin.trainable:
        return None
    if origin.corpus in ("DiPCo", "REAL-T"):
        return f"{entry}: is part of {origin.corpus}, none of which may be trained on"
    if origin.corpus == _EITHER and origin.session in CHIME6_TRAIN:
        return f"{entry}: DiPCo and CHiME-6 both use this name, and no folder or id says that it is CHiME-6"
    if origin.session:
        return f"{entry}: is named as {origin.corpus} {origin.session}, which is not in the training part"
    return f"{entry}: is filed under {origin.corpus}, but its name shows no session of the training part"


def screening_stamp(folder: Path) -> str:
    """Changes with the tables that `check_trainable` reads, and with the rules above."""
    tables = [folder / name for name in ("wav.scp", "segments", "utt2corpus", "reco2corpus", "reco2meeting")]
    return fingerprint([file_digest(path) for path in (Path(__file__), *tables) if path.exists()])


def _recordings(folder: Path) -> Iterator[tuple[str, str, str]]:
    """Yield (all its names, entry, corpus) for each recording of a Kaldi directory."""
    corpora = optional_table(folder / "reco2corpus") or optional_table(folder / "utt2corpus")
    meetings = optional_table(folder / "reco2meeting")
    segments = defaultdict(list)
    for key, value in optional_table(folder / "segments").items():
        segments["".join(value.split()[:1])].append(key)
    for key, entry in table_rows(folder / "wav.scp"):
        yield " ".join((key, meetings.get(key, ""), *segments.get(key, ()))), entry, corpora.get(key, "")


def check_trainable(sources: Sources) -> None:
    """Refuse data that the challenge forbids. Tables that stage 1 screened are not read again."""
    for folder in filter(None, (sources.speech, sources.meetings, sources.noise, sources.rir)):
        stamp = folder / "screened"
        if stamp.exists() and read_text(stamp).strip() == screening_stamp(folder):
            continue
        for recording in _recordings(folder):
            if cause := refusal(*recording):
                raise InputError(f"{folder / 'wav.scp'}: {cause}; remove it to train")


def session_key(name: str, entry: str, corpus: str) -> str | None:
    """A name that all excerpts and channels of one session of a challenge corpus share."""
    origin = identify(name, entry, corpus)
    return f"{origin.corpus} {origin.session}" if origin and origin.session else None


def _meeting_keys(folder: Path) -> set[str]:
    keys = set(optional_table(folder / "reco2meeting").values())
    for names, entry, corpus in _recordings(folder):
        keys |= {real_path(entry), session_key(names, entry, corpus) or names.split()[0]}
    return keys


def check_disjoint(train: Sources, dev: Sources) -> None:
    """Refuse validation on a meeting that is trained on, under whatever id, path or microphone."""
    if train.meetings and dev.meetings:
        shared = _meeting_keys(train.meetings) & _meeting_keys(dev.meetings)
        if shared:
            raise InputError(
                f"{dev.meetings}: {min(shared)} is also in {train.meetings}; validate on other meetings"
            )
