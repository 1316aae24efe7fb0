"""What a reader makes of a corpus, in the corpus's own names. Ids are made when the tables are written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from espnet2_realtse.errors import InputError

SPLITS = ("train", "dev", "test")

type Variables = Mapping[str, str]


class Word(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str = ""


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str = ""


@dataclass(slots=True)
class Clip:
    """One utterance, noise recording or room response."""

    entry: str  # a wav.scp value
    name: str
    speaker: str = ""
    language: str = ""
    text: str = ""
    split: str | None = None  # None: stage 1 chooses
    words: Sequence[Word] = ()
    seconds: float = 0.0
    part: str = ""  # of a collection whose speech comes from several corpora

    @property
    def group(self) -> str:
        """Clips of one group stay in one split."""
        return self.speaker or self.name


@dataclass
class Meeting:
    """A conversation. All its recordings, turns and words are on one clock."""

    name: str
    language: str
    recordings: dict[str, str]  # name -> far-field audio
    turns: list[Turn]
    words: list[Word] = field(default_factory=list)
    closetalk: dict[str, str] = field(default_factory=dict)  # speaker -> audio
    unusable: list[tuple[str, float, float]] = field(default_factory=list)  # recording, start, end
    global_speakers: frozenset[str] = frozenset()  # those whose name holds in other meetings
    split: str | None = None
    series: str = ""  # meetings of the same people
    seconds: dict[str, float] = field(default_factory=dict)  # of each recording

    @property
    def group(self) -> str:
        return self.series or self.name

    @property
    def entries(self) -> list[str]:
        return [*self.recordings.values(), *self.closetalk.values()]

    @property
    def speakers(self) -> frozenset[str]:
        return frozenset(turn.speaker for turn in self.turns)


@dataclass
class Corpus:
    """All that one variable of db.sh names, and what had to be left out of it."""

    name: str  # starts its ids
    title: str  # for the declaration of data used
    root: Path
    speech: list[Clip] = field(default_factory=list)
    meetings: list[Meeting] = field(default_factory=list)
    noise: list[Clip] = field(default_factory=list)
    rir: list[Clip] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # (kind of reason, message)

    @property
    def clip_lists(self) -> tuple[list[Clip], list[Clip], list[Clip]]:
        return self.speech, self.noise, self.rir

    def add_meeting(self, meeting: Meeting) -> None:
        if meeting.closetalk and (lacking := meeting.speakers - meeting.closetalk.keys()):
            self.leave_out(f"{meeting.name}: found no headset of {', '.join(sorted(lacking))}", "missing")
        self.meetings.append(meeting)

    def leave_out(self, message: str, kind: str = "faulty") -> None:
        self.left_out.append((kind, message.encode(errors="backslashreplace").decode()))

    @contextmanager
    def tolerating_faults(self) -> Iterator[None]:
        """Record a faulty file and go on to the next."""
        try:
            yield
        except InputError as error:
            self.leave_out(str(error))

    def require_contents(self) -> None:
        if not (self.meetings or any(self.clip_lists)):
            cause = f"; the first cause is {self.left_out[0][1]}" if self.left_out else ""
            raise InputError(f"{self.root}: holds nothing usable as {self.title}{cause}")


def safe_name(name: str) -> str:
    """Make one field of an id. Fields are joined by `-`, which sorts before all that a field may hold.

    So utterances sort in the order of their speakers, as Kaldi requires.

    >>> safe_name("../Zoë Ann-Lee")
    '_Zoë_Ann_Lee'
    """
    return re.sub(r"\W+", "_", name)
