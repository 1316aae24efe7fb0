"""CHiME-6: English dinner parties, on six arrays and worn microphones. https://www.openslr.org/150"""

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from espnet2_realtse.audio import audio_info, read_audio, to_samples
from espnet2_realtse.corpora.downloads import OPENSLR, Download
from espnet2_realtse.corpora.leakage import CHIME6_TRAIN
from espnet2_realtse.corpora.listing import stem, walk
from espnet2_realtse.corpora.records import Corpus, Meeting, Turn, Variables
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_json

MOVED_TO_EVALUATION = ("S19", "S20")  # by CHiME-7
UNRELIABLE_MICROPHONES = ("S03_P11", "S19_P52", "S24_P53", "S24_P54")
LOST_ENDINGS = {"S12_U05": 15 * 60}  # seconds
STRETCH = 60  # seconds for which one array is chosen


def downloads(db: Variables) -> list[Download]:
    return [
        Download(f"{OPENSLR}/150/CHiME6_transcriptions.tar.gz", "transcriptions", 0.05, 0.01),
        Download(f"{OPENSLR}/150/CHiME6_train.tar.gz", "audio", 66.0, 104.0, r"(_P\d\d|\.CH1)\.wav$"),
    ]


def _seconds(time: object) -> float:
    from lhotse.recipes.utils import TimeFormatConverter

    return TimeFormatConverter.hms_to_seconds(time) if ":" in str(time) else float(str(time))


def read_transcription(path: str) -> list[Turn]:
    """A redacted passage, which is blanked in the audio, comes back as a turn without a speaker."""
    from lhotse.recipes.utils import normalize_text_chime6

    turns = []
    try:
        for entry in read_json(path):
            if isinstance(entry["start_time"], dict):
                raise InputError(f"{path}: is from CHiME-5, whose devices drift apart; use CHiME-6")
            speaker = "" if "[redacted]" in entry["words"] else entry["speaker"]
            text = re.sub(r"\[.*?\]", "", normalize_text_chime6(entry["words"], "kaldi"))
            turns.append(Turn(_seconds(entry["start_time"]), _seconds(entry["end_time"]), speaker, text))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a CHiME-6 transcription ({error!r})") from error
    return turns


def _clarity_db(path: str, turns: list[Turn]) -> float:
    """How far loud frames lie above quiet ones. Distance lessens this; the array's gain does not."""
    wave = np.concatenate([read_audio(path, t.start, min(t.end, t.start + 3), channel=0) for t in turns])
    frame = to_samples(0.02)
    powers = np.square(wave[: len(wave) // frame * frame]).reshape(-1, frame).mean(axis=1)
    if not len(powers) or (quiet := np.percentile(powers, 10)) == 0:
        return -math.inf  # a dropout
    return float(10 * np.log10(np.percentile(powers, 90) / quiet))


def _choose_arrays(meeting: Meeting, lengths: dict[str, float]) -> None:
    """The arrays stand in different rooms. For each minute, mark all but the clearest as unusable.

    The rule is ours. It listens to the minute's three longest turns.
    """
    stretches = defaultdict(list)
    for turn in sorted(meeting.turns, key=lambda turn: turn.start - turn.end):
        stretches[turn.start // STRETCH * STRETCH].append(turn)
    for start, turns in sorted(stretches.items()):
        alive = [name for name, length in lengths.items() if length >= max(turn.end for turn in turns[:3])]
        best = max(alive, key=lambda name: _clarity_db(meeting.recordings[name], turns[:3]), default=None)
        meeting.unusable += [(name, start, start + STRETCH) for name in lengths if best and name != best]


def _read_session(name: str, files: dict[str, str], corpus: Corpus) -> Meeting:
    turns = read_transcription(files[f"{name}.json"])
    meeting = Meeting(name, "en", {}, [turn for turn in turns if turn.speaker])
    lengths = {}
    for array in (f"{name}_U0{number}" for number in range(1, 7)):
        if path := files.get(f"{array}.CH1"):
            with corpus.tolerating_faults():
                lengths[array], meeting.recordings[array] = audio_info(path).seconds, path
    if not (lengths and meeting.turns):
        raise InputError(f"{corpus.root}: {name} has no turns, or no audio such as {name}_U01.CH1.wav")
    for array in lengths.keys() & LOST_ENDINGS.keys():
        lengths[array] = min(lengths[array], max(lengths.values()) - LOST_ENDINGS[array])
    # A party opens with people reading a sentence each, which is not transcribed.
    blanks = [(0, min(turn.start for turn in turns)), *((t.start, t.end) for t in turns if not t.speaker)]
    for array, length in lengths.items():
        meeting.unusable += [(array, *span) for span in (*blanks, (length, math.inf))]
    _choose_arrays(meeting, lengths)
    for speaker in sorted(meeting.speakers):
        if (worn := f"{name}_{speaker}") in UNRELIABLE_MICROPHONES:
            corpus.leave_out(f"{worn}: this worn microphone is known to fail")
        elif worn in files:
            meeting.closetalk[speaker] = files[worn]
    meeting.global_speakers = meeting.speakers
    meeting.series = " ".join(sorted(meeting.speakers))
    return meeting


def read_chime6(root: Path, db: Variables) -> Corpus:
    if (strict := db.get("CHIME6_STRICT", "").lower() or "false") not in ("true", "false"):
        raise InputError(f"CHIME6_STRICT={strict}: expected true or false")
    sessions = sorted(CHIME6_TRAIN.difference(MOVED_TO_EVALUATION if strict == "true" else ()))
    corpus = Corpus("chime6", "CHiME-6 (training part)", root)
    # DiPCo has the same file names, and CHiME-7 and CHiME-8 keep the two corpora side by side.
    files = {
        parts[-1] if path.endswith(".json") else stem(path): path
        for path, parts in walk(root, (".wav", ".flac", ".json"))
        if Path(path).parent.name.lower() == "train" and not any("dipco" in part.lower() for part in parts)
    }
    for name in tqdm(sessions, "Choosing CHiME-6's arrays", unit="session", delay=2):
        if f"{name}.json" not in files:
            corpus.leave_out(f"{root}: has no transcriptions/train/{name}.json", "missing")
            continue
        with corpus.tolerating_faults():
            corpus.meetings.append(_read_session(name, files, corpus))
    return corpus
