"""Dividing corpora into train, dev and test, and keeping what is held out away from training."""

import re
from collections.abc import Sequence

from espnet2_realtse.corpora.evaluation import Usage
from espnet2_realtse.corpora.leakage import UNRELATED, real_path, refusal, session_key
from espnet2_realtse.corpora.records import SPLITS, Clip, Corpus, Meeting
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import fingerprint

TESTED = "used by a test set"
_SPLIT_NAMES = {
    "train": r"train(ing)?|tr",
    "dev": r"dev(el(opment)?)?|val(id(ation)?)?|cv",
    "test": r"test(ing)?|eval(uation)?|tt",
}


def split_named(name: str) -> str | None:
    """Read the name of a split, or of a folder that holds one.

    >>> [split_named(name) for name in ("Validation", "train-clean-100", "travis")]
    ['dev', 'train', None]
    """
    matches = (key for key, names in _SPLIT_NAMES.items() if re.fullmatch(f"(?i)({names})([-_].*)?", name))
    return next(matches, None)


def _hold_out(items: Sequence[Clip | Meeting], splits: Sequence[str], fewest: int, pool: str | None) -> None:
    """Move a twentieth of the groups in `pool` to each split: at least `fewest`, or none, and at most 100.

    The choice follows a hash of the names, so it does not depend on the order of the files.
    """
    groups = sorted({item.group for item in items if item.split == pool}, key=fingerprint)
    # Mixtures have up to four speakers, so twice the fewest is better where the corpus can spare them.
    count = min(max(len(groups) // 20, min(fewest**2, len(groups) // 4), fewest), 100)
    chosen: dict[str, str] = {}
    for split in splits:
        if len(groups) >= count + fewest:
            chosen |= {groups.pop(): split for _ in range(count)}
    for item in items:
        if item.split == pool:
            item.split = chosen.get(item.group, "train")


def _spread_speaker_splits(corpus: Corpus) -> None:
    given: dict[str, str] = {}
    for clip in corpus.speech:
        if clip.split and given.setdefault(clip.speaker, clip.split) != clip.split:
            raise InputError(
                f"{corpus.root}: speaker {clip.speaker!r} is in both {given[clip.speaker]} and {clip.split}; "
                "keep each speaker in one split"
            )
    for clip in corpus.speech:
        clip.split = given.get(clip.speaker)


def _move_tested_speakers(corpus: Corpus, usage: Usage) -> None:
    tested = {clip.speaker for clip in corpus.speech if real_path(clip.entry) in usage.files}
    for speaker in sorted({c.speaker for c in corpus.speech if c.speaker in tested and c.split != "test"}):
        corpus.leave_out(f"speaker {speaker}: heard in a test set, so moved to test", TESTED)
    for clip in corpus.speech:
        if clip.speaker in tested:
            clip.split = "test"


def screen(corpus: Corpus, usage: Usage) -> None:
    """Leave out what a test set uses, and what the challenge forbids for training."""

    def is_kept(item: Clip | Meeting, entry: str) -> bool:
        if item.split == "test":
            return True
        if corpus.name not in UNRELATED and (user := usage.user_of(item, entry, corpus.name)):
            corpus.leave_out(f"{item.name}: the test set {user} uses this meeting", TESTED)
            return False
        if item.split != "dev" and (cause := refusal(item.name, entry, corpus.name)):
            corpus.leave_out(cause, "forbidden")
            return False
        return True

    _spread_speaker_splits(corpus)
    if usage.files:
        _move_tested_speakers(corpus, usage)
    for clips in corpus.clip_lists:
        clips[:] = [clip for clip in clips if is_kept(clip, clip.entry)]
    corpus.meetings = [m for m in corpus.meetings if all(is_kept(m, entry) for entry in m.entries)]


def _separate_sessions(corpora: Sequence[Corpus]) -> None:
    """Where excerpts or copies of one meeting lie in several splits, keep only the most held-out."""
    homes: dict[str, str | None] = {}
    for split in reversed(SPLITS):
        for corpus in corpora:
            for meeting in [meeting for meeting in corpus.meetings if meeting.split == split]:
                entry = next(iter(meeting.recordings.values()))
                key = session_key(meeting.name, entry, corpus.name) or real_path(entry)
                if homes.setdefault(key, split) != split:
                    corpus.leave_out(f"{meeting.name}: the same meeting is in {homes[key]}", "held out")
                    corpus.meetings.remove(meeting)


def assign_splits(corpora: Sequence[Corpus], has_test_set: bool) -> None:
    """Give a split to all that has none. Where nothing at all is held out, take it from `train`."""
    for corpus in corpora:
        _hold_out(corpus.speech, ("dev", "test"), 2, None)
        _hold_out(corpus.noise, ("dev", "test"), 1, None)
        _hold_out(corpus.rir, ("dev", "test"), 1, None)
        _hold_out(corpus.meetings, ("dev",), 1, None)  # meetings are scarce, and REAL-T is their test set
    for split in ("dev",) if has_test_set else ("dev", "test"):
        if not any(
            item.split == split for c in corpora for items in (c.speech, c.meetings) for item in items
        ):
            for corpus in corpora:
                _hold_out(corpus.speech, (split,), 2, "train")
                _hold_out(corpus.meetings, (split,), 1, "train")
    _separate_sessions(corpora)
    for split in SPLITS:
        if not any(len(m.speakers) > 1 for c in corpora for m in c.meetings if m.split == split):
            for corpus in corpora:
                for meeting in [meeting for meeting in corpus.meetings if meeting.split == split]:
                    corpus.leave_out(f"{meeting.name}: no meeting of {split} has two speakers", "unmixable")
                    corpus.meetings.remove(meeting)
