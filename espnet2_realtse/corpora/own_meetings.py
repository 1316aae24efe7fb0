"""The user's own meetings: audio with RTTM, or a Kaldi data directory with `segments`."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from espnet2_realtse.corpora.leakage import session_key
from espnet2_realtse.corpora.listing import AUDIO, stem, walk
from espnet2_realtse.corpora.own_clips import (
    find_manifest,
    language_of,
    own_corpus,
    read_manifest,
    read_wav_scp,
    walk_splits,
)
from espnet2_realtse.corpora.records import Clip, Corpus, Meeting, Turn, Word
from espnet2_realtse.datadir import optional_table, read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, read_text
from espnet2_realtse.tables import read_rows, to_number

_OTHER_RTTM_LINES = re.compile(r";|#|(SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH)\b")
_AFTER_NAME = re.compile(r"(?i)<?NA>?$|\d*[.,]\d")


def read_rttm(path: PathLike) -> dict[str, list[Turn]]:
    """Read the turns of each recording. One bad line spoils the file: a lost turn would pass for silence."""
    turns = defaultdict(list)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.split()
        if not fields or _OTHER_RTTM_LINES.match(fields[0].upper()):
            continue
        if fields[0].upper() != "SPEAKER" or len(fields) < 8 or fields[7].upper() == "<NA>":
            raise InputError(f"{path}:{number}: expected 'SPEAKER name 1 start duration <NA> <NA> speaker'")
        start, duration = (to_number(cell, f"{path}:{number}") for cell in fields[3:5])
        # The name may have spaces. <NA> or a confidence, such as 0.93, follows it.
        speaker = " ".join([fields[7], *takewhile(lambda field: not _AFTER_NAME.match(field), fields[8:])])
        turns[fields[1]].append(Turn(start, start + duration, speaker))
    return turns


def _read_words(path: Path) -> list[Word]:
    return [
        Word(to_number(row["start"], path), to_number(row["end"], path), row["word"], row["speaker"])
        for row in read_rows(path, ("start", "end", "speaker", "word"))
        if row["word"]
    ]


def _transcribed(turns: Sequence[Turn], words: Sequence[Word]) -> list[Turn]:
    """Give each turn the words of its speaker whose middle lies in it."""
    order = sorted((word.speaker, (word.start + word.end) / 2, word.text) for word in words)

    def text(turn: Turn) -> str:
        first, last = (bisect_left(order, (turn.speaker, time)) for time in (turn.start, turn.end))
        return " ".join(word for _, _, word in order[first:last])

    return [turn._replace(text=text(turn)) for turn in turns]


def _find_turns(corpus: Corpus, audio: Sequence[Clip]) -> dict[str, list[Turn]]:
    """Map audio to turns: those in the RTTM of the same name beside it, or those that any RTTM gives it."""
    beside = {clip.entry: Path(clip.entry).with_suffix(".rttm") for clip in audio}
    found = {Path(path) for path, _ in walk(corpus.root, (".rttm",))}
    files = {}
    for path in sorted(found | set(filter(Path.exists, beside.values()))):
        with corpus.tolerating_faults():
            files[path] = read_rttm(path)
    by_name = defaultdict(list)
    for path, recordings in files.items():
        for name, turns in recordings.items():
            by_name[name].append((path, turns))
    counts = Counter(clip.name for clip in audio)
    matched = {}
    for clip in audio:
        name = clip.name
        if len(own := files.get(beside[clip.entry], {})) == 1:
            matched[clip.entry] = next(iter(own.values()))
        elif len(by_name[name]) > 1 or (by_name[name] and counts[name] > 1):
            raise InputError(f"{clip.entry}: several files are about {name}; put its own RTTM beside it")
        elif by_name[name]:
            matched[clip.entry] = by_name[name][0][1]
    return matched


def _meeting(clip: Clip, turns: list[Turn]) -> Meeting:
    base, suffix = clip.entry.rsplit(".", 1) if "." in Path(clip.entry).name else (clip.entry, "")
    words = _read_words(Path(f"{base}.words.tsv")) if Path(f"{base}.words.tsv").exists() else []
    language = clip.language or language_of("", " ".join(word.text for word in words), clip.entry)
    meeting = Meeting(clip.name, language, {clip.name: clip.entry}, _transcribed(turns, words), words)
    if strangers := {word.speaker for word in words} - meeting.speakers:
        raise InputError(f"{base}.words.tsv: its speaker {min(strangers)!r} has no turn in the RTTM")
    for speaker in meeting.speakers:
        files = (f"{base}.{speaker}{ending}" for ending in (f".{suffix}", *AUDIO))
        if file := next((file for file in files if Path(file).is_file()), None):
            meeting.closetalk[speaker] = file
    # A diarizer calls somebody SPEAKER_00 in every meeting, so a name is local unless the manifest lists it.
    meeting.global_speakers = frozenset(name.strip() for name in re.split("[,;]", clip.speaker))
    meeting.split = clip.split
    return meeting


def _read_audio_with_rttm(path: Path, corpus: Corpus) -> None:
    if manifest := find_manifest(path):
        audio = read_manifest(manifest, corpus, ("path",))
    else:
        audio = [Clip(file, stem(file), split=split) for file, _, split in walk_splits(path)]
    counts = Counter(clip.name for clip in audio)
    turns = _find_turns(corpus, audio)
    for clip in audio:
        if counts[clip.name] > 1:
            clip.name = clip.entry.removeprefix(f"{corpus.root}/")
        if clip.entry in turns:
            with corpus.tolerating_faults():
                corpus.add_meeting(_meeting(clip, turns[clip.entry]))
    closetalk = {entry for meeting in corpus.meetings for entry in meeting.closetalk.values()}
    corpus.meetings = [m for m in corpus.meetings if closetalk.isdisjoint(m.recordings.values())]
    for clip in audio:
        if clip.entry not in turns and clip.entry not in closetalk:
            corpus.leave_out(f"{clip.entry}: no RTTM gives its turns", "unannotated")


def _read_kaldi(folder: Path, corpus: Corpus) -> None:
    speakers, texts = read_table(folder / "utt2spk"), optional_table(folder / "text")
    known = frozenset(optional_table(folder / "global_speakers"))
    turns = defaultdict(list)
    for key, value in read_table(folder / "segments").items():
        source = f"{folder / 'segments'}: {key}"
        if len(fields := value.split()) != 3 or not speakers.get(key):
            raise InputError(f"{source}: expected 'id recording start end', and a speaker in utt2spk")
        start, end = (to_number(cell, source) for cell in fields[1:])
        turns[fields[0]].append(Turn(start, end, speakers[key], texts.get(key, "")))
    entries, languages = read_wav_scp(folder), optional_table(folder / "reco2lang")
    for name in sorted(turns.keys() | entries.keys()):
        if name in turns and name in entries:
            language = language_of(
                languages.get(name, ""), " ".join(turn.text for turn in turns[name]), folder
            )
            corpus.meetings.append(
                Meeting(name, language, {name: entries[name]}, turns[name], global_speakers=known)
            )
        else:
            corpus.leave_out(f"{folder}: {name} is in only one of wav.scp and segments")


def read_own_meetings(path: Path, name: str) -> Corpus:
    corpus = own_corpus(name, "meetings", path)
    if (path / "segments").is_file():
        _read_kaldi(path, corpus)
    else:
        _read_audio_with_rttm(path, corpus)
    for meeting in corpus.meetings:
        meeting.series = session_key(meeting.name, meeting.recordings[meeting.name], name) or ""
    return corpus
