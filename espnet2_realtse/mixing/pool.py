"""The index of a data directory of utterances, noises or room responses."""

from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.datadir import check_format, read_entry, table_rows
from espnet2_realtse.errors import InputError
from espnet2_realtse.meetings import read_words
from espnet2_realtse.mixing.clips import Clip
from espnet2_realtse.mixing.shared import Ragged, Shared, SpanRows, Strings

type Indices = npt.NDArray[np.int64]


def pick(weights: npt.ArrayLike, rng: np.random.Generator) -> int:
    """Draw an index in proportion to its weight."""
    cumulative = np.cumsum(weights)
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1], "right"))


class _Ids:
    """Finds the rows of wav.scp by the hashes of their ids: a dict of a million ids would take 150 MB."""

    def __init__(self, path: Path) -> None:
        hashes = array("q")

        def note_hashes() -> Iterator[str]:
            for key, value in table_rows(path):
                hashes.append(hash(key))
                yield f"{key} {value}"

        self.lines = Strings(note_hashes())
        if not hashes:
            raise InputError(f"{path}: is empty")
        self._order = np.argsort(hashes)
        self._sorted = np.asarray(hashes)[self._order]
        if len(repeated := np.flatnonzero(np.diff(self._sorted) == 0)):
            raise InputError(f"{path}: {self._name(self._order[repeated[0]])!r} is listed twice")

    def _name(self, row: int) -> str:
        return self.lines[row].split(" ", 1)[0]

    def rows(self, hashes: array) -> Indices:
        """The row of each hashed id, or -1."""
        places = np.searchsorted(self._sorted, hashes).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[places] == hashes, self._order[places], -1)

    def labels(self, path: Path) -> tuple[list[str], Indices]:
        """Read a table as its sorted distinct values, and the position among them of each row's value."""
        hashes, codes, seen = array("q"), array("q"), dict[str, int]()
        for key, value in table_rows(path):
            hashes.append(hash(key))
            codes.append(seen.setdefault(value, len(seen)))
        names = sorted(seen)
        ranks = np.argsort([seen[name] for name in names])
        column = np.full(len(self.lines) + 1, -1)  # the last place takes the ids that wav.scp lacks
        column[rows := self.rows(hashes)] = ranks[codes]
        if len(repeated := np.flatnonzero(np.bincount(rows[rows >= 0]) > 1)):
            raise InputError(f"{path}: {self._name(repeated[0])!r} is listed twice")
        if len(missing := np.flatnonzero(column[:-1] < 0)):
            raise InputError(f"{path}: has no line for {self._name(missing[0])!r} of wav.scp")
        return names, column[:-1]

    def words(self, path: Path) -> SpanRows:
        hashes, times = array("q"), array("f")
        for key, start, end, _ in read_words(path):
            hashes.append(hash(key))
            times.extend((start, end))
        rows = self.rows(hashes)
        order = np.argsort(rows, kind="stable")[np.sum(rows < 0) :]
        counts = np.bincount(rows[order], minlength=len(self.lines))
        return SpanRows(np.asarray(times).reshape(-1, 2)[order], 2 * counts)


def _group(labels: Indices, count: int) -> Ragged:
    return Ragged(np.argsort(labels, kind="stable").astype(np.int32), np.bincount(labels, minlength=count))


class Pool:
    """Clips by speaker and by corpus. If all of them fit in `cache_bytes`, each is decoded only once."""

    def __init__(self, folder: Path, cache_bytes: float = 0, channel: int | None = None) -> None:
        check_format(folder)
        ids = _Ids(folder / "wav.scp")
        self.folder, self._lines, self._channel = folder, ids.lines, channel
        self._words = ids.words(folder / "words.ctm")

        durations, codes = ids.labels(folder / "utt2dur")
        try:
            seconds = np.array(durations, dtype=float)[codes]
        except ValueError as error:
            raise InputError(f"{folder / 'utt2dur'}: {error}") from error
        if not np.all(np.isfinite(seconds) & (seconds > 0)):
            raise InputError(f"{folder / 'utt2dur'}: every duration must be above 0")
        self._seconds = Shared(seconds)

        self.corpora, corpus_of = [""], np.zeros(len(self), np.int64)
        if (folder / "utt2corpus").exists():
            self.corpora, corpus_of = ids.labels(folder / "utt2corpus")
        self.by_corpus = _group(corpus_of, len(self.corpora))

        speakers, speaker_of = ids.labels(folder / "utt2spk")
        self.speakers = Strings(speakers)
        self.by_speaker = _group(speaker_of, len(speakers))
        self.speaker_seconds = np.bincount(speaker_of, seconds, len(speakers))
        self.speaker_clips = np.bincount(speaker_of, minlength=len(speakers))
        self.speaker_corpus = np.zeros(len(speakers), np.int64)
        self.speaker_corpus[speaker_of] = corpus_of

        size = 4 * SAMPLE_RATE * float(seconds.sum())
        self.cached_bytes = size if size <= cache_bytes else 0
        self._decoded: dict[str, Wave] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: int) -> Clip:
        name, entry = self._lines[index].split(" ", 1)
        reader = self._read_cached if self.cached_bytes else read_entry
        seconds = float(self._seconds.values[index])
        return Clip(name, (entry,), 0.0, seconds, self._words[index], self._channel, reader)

    def _read_cached(self, entry: str, start: float, end: float, channel: int | None) -> Wave:
        if entry not in self._decoded:
            self._decoded[entry] = read_entry(entry, channel=channel)
        return self._decoded[entry][to_samples(start) : to_samples(end)]
