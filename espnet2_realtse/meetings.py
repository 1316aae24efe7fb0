"""Reading a data directory of meetings: far-field recordings, and who speaks when in them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from espnet2_realtse import spans
from espnet2_realtse.datadir import check_format, optional_table, read_table, table_rows
from espnet2_realtse.errors import InputError
from espnet2_realtse.spans import Spans

CHANNEL = 0  # of a far-field array or a worn pair of microphones; their average would be a comb filter


class Turn(NamedTuple):
    start: float
    end: float
    text: str | None


@dataclass(frozen=True)
class Recording:
    """One far-field recording. A meeting may have several, on one clock. Mappings are by speaker."""

    id: str
    entry: str
    seconds: float
    meeting: str
    corpus: str
    language: str | None
    turns: dict[str, list[Turn]] = field(default_factory=lambda: defaultdict(list))
    words: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    unusable: list[tuple[float, float]] = field(default_factory=list)

    @property
    def usable(self) -> Spans:
        return spans.at_least(spans.subtract([(0, self.seconds)], self.unusable), 0.01)  # less is rounding

    def speech(self, speaker: str) -> Spans:
        """When `speaker` has a turn, within the audio."""
        return spans.within(spans.merge([turn[:2] for turn in self.turns[speaker]]), 0, self.seconds)

    def transcript(self, speaker: str, start: float, end: float) -> str | None:
        """What `speaker` says in a stretch. None if that cuts a turn, or a turn has no text."""
        slack = 0.02
        turns = sorted(
            (turn for turn in self.turns[speaker] if turn.start < end - slack and turn.end > start + slack),
            key=lambda turn: turn.start,
        )
        texts = [t.text for t in turns if t.text and t.start > start - slack and t.end < end + slack]
        return " ".join(texts) if texts and len(texts) == len(turns) else None


def _timed_rows(path: Path, layout: str) -> Iterator[tuple[str, str, float, float, list[str]]]:
    """Yield the lines of `segments` or a CTM file, which both begin with two names and two times."""
    if not path.exists():
        return
    for key, value in table_rows(path):
        try:
            name, first, second, *rest = value.split()
            yield key, name, float(first), float(second), rest
        except ValueError as error:
            raise InputError(f"{path}: expected '{layout}', not '{key} {value}'") from error


def read_segments(path: Path) -> Iterator[tuple[str, str, float, float]]:
    for key, name, start, end, _ in _timed_rows(path, "id recording start end"):
        if not start <= end:
            raise InputError(f"{path}: {key!r} ends before it starts")
        yield key, name, start, end


def read_words(path: Path) -> Iterator[tuple[str, float, float, str | None]]:
    """Yield (utterance or recording, start, end, speaker) for each word of a CTM file."""
    for key, _, start, duration, rest in _timed_rows(path, "id channel start duration word"):
        yield key, start, start + duration, rest[-1] if len(rest) > 1 else None


def read_recordings(folder: Path) -> dict[str, Recording]:
    check_format(folder)
    if not (folder / "segments").exists():
        raise InputError(f"{folder}: has no 'segments' file, which says who speaks when")
    durations, speakers = read_table(folder / "reco2dur"), read_table(folder / "utt2spk")
    try:
        seconds = {name: float(duration) for name, duration in durations.items()}
    except ValueError as error:
        raise InputError(f"{folder / 'reco2dur'}: {error}") from error
    meetings, corpora, languages, texts = (
        optional_table(folder / name) for name in ("reco2meeting", "reco2corpus", "reco2lang", "text")
    )
    recordings = {}
    try:
        for name, entry in sorted(read_table(folder / "wav.scp").items()):
            meeting, corpus = meetings.get(name, name), corpora.get(name, "")
            recordings[name] = Recording(name, entry, seconds[name], meeting, corpus, languages.get(name))
        for turn, name, start, end in read_segments(folder / "segments"):
            recordings[name].turns[speakers[turn]].append(Turn(start, end, texts.get(turn)))
        for _, name, start, end in read_segments(folder / "unusable"):
            recordings[name].unusable.append((start, end))
        for name, start, end, speaker in read_words(folder / "words.ctm"):
            if speaker:
                recordings[name].words[speaker].append((start, end))
    except KeyError as error:
        raise InputError(f"{folder}: {error} is missing from wav.scp, reco2dur or utt2spk") from error
    return recordings
