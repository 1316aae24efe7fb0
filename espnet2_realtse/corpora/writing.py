"""Corpora to Kaldi data directories. docs/corpora.md describes the tables."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from espnet2_realtse.corpora.leakage import screening_stamp
from espnet2_realtse.corpora.records import SPLITS, Clip, Corpus, Meeting, Word, safe_name
from espnet2_realtse.datadir import check_format, mark_format, write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic, file_digest, write_text

FOLDERS = [f"{split}{kind}" for split in SPLITS for kind in ("", "_meetings", "_noise", "_rir")]


class Directory:
    """The tables of one data directory, gathered before any is written."""

    def __init__(self) -> None:
        self.tables: dict[str, dict[str, str]] = defaultdict(dict)
        self.word_lines: list[str] = []

    def unused_id(self, table: str, key: str) -> str:
        """Files of one name in several folders, and repeated turns, get a number."""
        unused, number = key, 1
        while unused in self.tables[table]:
            number += 1
            unused = f"{key}_{number}"
        return unused

    def add_utterance(self, key: str, speaker: str, text: str) -> None:
        self.tables["utt2spk"][key] = speaker
        if text := " ".join(text.split()):
            self.tables["text"][key] = text

    def add_word(self, key: str, word: Word, *speaker: str) -> None:
        times = f"{word.start:.3f} {word.end - word.start:.3f}"
        self.word_lines.append(" ".join((key, "1", times, "_".join(word.text.split()), *speaker)))

    def add_clip(self, corpus: str, clip: Clip) -> None:
        speaker = clip.speaker and f"{corpus}-{safe_name(clip.speaker)}"
        key = self.unused_id("wav.scp", f"{speaker or corpus}-{safe_name(clip.name)}")
        self.tables["wav.scp"][key] = clip.entry
        self.tables["utt2dur"][key] = str(round(clip.seconds, 6))
        self.tables["utt2corpus"][key] = f"{corpus}/{safe_name(clip.part)}" if clip.part else corpus
        self.add_utterance(key, speaker or key, clip.text)
        if speaker:
            self.tables["utt2lang"][key] = clip.language or "en"
        for word in clip.words:
            self.add_word(key, word)

    def add_meeting(self, corpus: str, meeting: Meeting) -> None:
        name = f"{corpus}-{safe_name(meeting.name)}"
        speakers = {
            who: f"{corpus}-{safe_name(who if who in meeting.global_speakers else f'{meeting.name}_{who}')}"
            for who in meeting.speakers
        }
        for who, speaker in speakers.items():
            if who in meeting.global_speakers:
                self.tables["global_speakers"][speaker] = ""
            if who in meeting.closetalk:
                self.tables["closetalk.scp"][f"{name}/{speaker}"] = meeting.closetalk[who]
        for recording, entry in meeting.recordings.items():
            key, length = f"{corpus}-{safe_name(recording)}", meeting.seconds[recording]
            if not any(_span(turn.start, turn.end, length) for turn in meeting.turns):
                continue  # Kaldi allows no recording without segments
            if key in self.tables["wav.scp"]:
                raise InputError(f"{entry}: has the same name as {self.tables['wav.scp'][key]}; rename one")
            self.tables["wav.scp"][key] = entry
            self.tables["reco2dur"][key] = str(round(length, 6))
            self.tables["reco2meeting"][key] = name
            self.tables["reco2corpus"][key] = corpus
            self.tables["reco2lang"][key] = meeting.language
            for turn in meeting.turns:
                if span := _span(turn.start, turn.end, length):
                    speaker = speakers[turn.speaker]
                    start = round(1000 * turn.start)
                    utterance = self.unused_id("segments", f"{speaker}-{safe_name(recording)}-{start:08}")
                    self.tables["segments"][utterance] = f"{key} {span}"
                    # A turn that the end of the audio cuts short has lost some of its words.
                    self.add_utterance(utterance, speaker, turn.text if turn.end < length + 0.1 else "")
            for word in sorted(meeting.words):
                if word.speaker in speakers and _span(word.start, word.end, length):
                    self.add_word(key, word._replace(end=min(word.end, length)), speakers[word.speaker])
            for number, (where, begin, end) in enumerate(meeting.unusable):
                if where == recording and (span := _span(begin, end, length)):
                    self.tables["unusable"][f"{key}-{number:05}"] = f"{key} {span}"

    def write(self, folder: Path) -> None:
        utterances = defaultdict(list)
        for key, speaker in self.tables["utt2spk"].items():
            utterances[speaker].append(key)
        self.tables["spk2utt"] = {speaker: " ".join(sorted(keys)) for speaker, keys in utterances.items()}
        if "segments" in self.tables:
            self.tables.setdefault("global_speakers", {})
        for name, table in self.tables.items():
            write_table(folder / name, table)
        if self.word_lines:
            lines = sorted(self.word_lines, key=lambda line: line.partition(" ")[0])
            write_text(folder / "words.ctm", "\n".join(lines) + "\n")


def _span(start: float, end: float, length: float) -> str | None:
    start, end = round(max(start, 0), 3), min(round(min(end, length), 3), int(1000 * length) / 1000)
    return f"{start:.3f} {end:.3f}" if start < end else None


def check_replaceable(folder: Path) -> None:
    """Stage 1 replaces only what it wrote."""
    if any(folder.glob("*")) and not (folder / "format_version").exists():
        raise InputError(f"{folder}: stage 1 did not write this folder; move it away, or start at stage 2")
    check_format(folder)


def _digests(paths: Iterable[Path]) -> dict[str, str]:
    return {path.name: file_digest(path) for path in paths if path.is_file()}


class _UnchangedError(Exception):
    """Abandons a draft."""


def _replace(folder: Path, directory: Directory) -> None:
    """Leave an unchanged directory alone, so that later stages see no reason to work again."""
    try:
        with atomic(folder) as draft:
            directory.write(draft)
            mark_format(draft)
            if folder.name.startswith("train"):
                write_text(draft / "screened", screening_stamp(draft) + "\n")
            if _digests(draft.iterdir()) == _digests(folder.glob("[!.]*")):
                raise _UnchangedError
    except _UnchangedError:
        pass


def _directories(corpora: Sequence[Corpus]) -> Iterator[tuple[str, Directory]]:
    for split in SPLITS:
        for index, kind in enumerate(("", "_noise", "_rir")):
            directory = Directory()
            for corpus in corpora:
                for clip in corpus.clip_lists[index]:
                    if clip.split == split:
                        directory.add_clip(corpus.name, clip)
            yield split + kind, directory
        directory = Directory()
        for corpus in corpora:
            for meeting in corpus.meetings:
                if meeting.split == split:
                    directory.add_meeting(corpus.name, meeting)
        yield f"{split}_meetings", directory


def write_directories(corpora: Sequence[Corpus], data: Path) -> None:
    """Write each directory that has data, and remove those of an earlier run that now have none."""
    for name, directory in _directories(corpora):
        if directory.tables:
            _replace(data / name, directory)
        elif (data / name).exists():
            shutil.rmtree(data / name)
