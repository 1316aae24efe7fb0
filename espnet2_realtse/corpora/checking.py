"""Holding what a reader listed against the audio itself. Whatever fails is left out and recorded."""

import re
from pathlib import Path

from espnet2_realtse.corpora.headers import read_durations
from espnet2_realtse.corpora.listing import CONTAINERS
from espnet2_realtse.corpora.records import Corpus, Meeting
from espnet2_realtse.corpora.transcoding import transcode
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import fingerprint

type Usable = dict[str, tuple[str, float]]  # listed entry -> (entry to read, seconds)

_BREAKS_A_TABLE = re.compile(r"[\n\r\ud800-\udfff]")


def _usable_audio(corpus: Corpus, cache: Path, transcoded: Path) -> Usable:
    listed = [clip.entry for clips in corpus.clip_lists for clip in clips]
    listed += [entry for meeting in corpus.meetings for entry in meeting.entries]
    place = f"{corpus.name}-{fingerprint(corpus.root)[:8]}"
    readable = {entry: entry for entry in listed}
    for entry in list(filter(_BREAKS_A_TABLE.search, readable)):
        corpus.leave_out(f"{entry!a}: its name has a line break or is not UTF-8")
        del readable[entry]
    targets = {
        entry: f"{transcoded}/{place}/{entry.removeprefix(str(corpus.root)).lstrip('/')}.flac"
        for entry in readable
        if entry.lower().endswith(CONTAINERS)
    }
    if targets:
        readable |= targets
        for entry, fault in transcode(targets, transcoded, corpus.name).items():
            corpus.leave_out(str(fault))
            del readable[entry]
    usable = {}
    durations = read_durations(list(readable.values()), cache / place, f"Reading {corpus.name}")
    for seconds, (entry, target) in zip(durations, readable.items(), strict=True):
        if isinstance(seconds, InputError):
            corpus.leave_out(str(seconds))
        else:
            usable[entry] = target, seconds
    return usable


def _check_meeting(corpus: Corpus, meeting: Meeting, usable: Usable) -> bool:
    found = {name: usable[entry] for name, entry in meeting.recordings.items() if entry in usable}
    meeting.recordings = {name: entry for name, (entry, _) in found.items()}
    meeting.seconds = {name: seconds for name, (_, seconds) in found.items()}
    meeting.closetalk = {who: usable[entry][0] for who, entry in meeting.closetalk.items() if entry in usable}
    if not found:
        return False
    length = max(meeting.seconds.values())
    turns = [turn for turn in meeting.turns if max(turn.start, 0) < min(turn.end, length)]
    if len(turns) < len(meeting.turns) or not turns:
        count = f"{len(meeting.turns) - len(turns)} of {len(meeting.turns)} turns"
        corpus.leave_out(f"{meeting.name}: {count} are empty or lie outside its {length:.1f} s of audio")
    meeting.turns = sorted({turn._replace(start=max(turn.start, 0)) for turn in turns})
    return bool(turns)


def check_audio(corpus: Corpus, cache: Path, transcoded: Path) -> None:
    """Transcode what needs it, fill in durations, and leave out what cannot be read."""
    usable = _usable_audio(corpus, cache, transcoded)
    for clips in corpus.clip_lists:
        clips[:] = [clip for clip in clips if clip.entry in usable]
        for clip in clips:
            clip.entry, clip.seconds = usable[clip.entry]
    corpus.meetings = [meeting for meeting in corpus.meetings if _check_meeting(corpus, meeting, usable)]
