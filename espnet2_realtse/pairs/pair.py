"""One mixture, the voice that is asked for, and what is known about the right answer."""

import re
from dataclasses import dataclass

from espnet2_realtse.errors import InputError

type Segments = tuple[tuple[float, float], ...]

MAX_SECONDS = 24 * 3600

_LANGUAGE_NAMES = {"english": "en", "eng": "en", "chinese": "zh", "mandarin": "zh", "cn": "zh", "cmn": "zh"}


@dataclass(frozen=True, kw_only=True)
class Pair:
    """`mixture`, `enrollment` and `target` are `wav.scp` entries, for `datadir.read_entry`. None: unknown."""

    id: str
    dataset: str
    language: str
    mixture_id: str  # shared by the pairs that ask for different voices of one mixture
    mixture: str
    enrollment: str
    duration: float  # seconds
    target: str | None = None
    transcript: str | None = None
    transcript_is_normalized: bool = False  # as REAL-T's are, which the challenge scores as they stand
    activity: Segments | None = None  # the target's (start, end), in seconds of the mixture
    overlap_ratio: float | None = None
    speaker_count: int | None = None
    speaker: str | None = None

    def __post_init__(self) -> None:
        # Both become file names, and the id a key in Kaldi tables.
        if self.dataset in ("", ".", "..") or re.search(r"[/\\\0\n]", self.dataset):
            raise InputError(f"{self.dataset!r} cannot name a dataset: it must be a plain folder name")
        if not self.id or re.search(r"[/\\\0\s]", self.id):
            raise InputError(f"{self.id!r} cannot name a pair: it must be a file name without spaces")
        if not 0 <= self.duration <= MAX_SECONDS:
            raise InputError(f"{self.id}: a duration of {self.duration:g} s is not between 0 and a day")


def language_code(name: str) -> str:
    """
    >>> language_code("zh-CN"), language_code("English"), language_code("de")
    ('zh', 'en', 'de')
    """
    name = re.split("[-_]", name.lower())[0]
    return _LANGUAGE_NAMES.get(name, name)


def language_of_text(text: str) -> str:
    """Which of the challenge's two languages a transcript is in, for test sets that do not say."""
    return "zh" if len(re.findall(r"[\u3400-\u9fff]", text)) > len(re.findall("[A-Za-z]+", text)) else "en"
