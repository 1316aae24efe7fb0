"""AliMeeting: Mandarin meetings on an eight-channel array and headsets. https://www.openslr.org/119"""

import re
from pathlib import Path

from espnet2_realtse.corpora.downloads import Download
from espnet2_realtse.corpora.listing import files_by_stem, find_folders, require_folders
from espnet2_realtse.corpora.public.textgrids import read_textgrid
from espnet2_realtse.corpora.records import Corpus, Meeting, Variables
from espnet2_realtse.errors import InputError

URL = "https://speech-lab-share-data.oss-cn-shanghai.aliyuncs.com/AliMeeting/openlr"


def downloads(db: Variables) -> list[Download]:
    return [
        Download(f"{URL}/Train_Ali_far.tar.gz", "far_archive", 103.0, 79.0),
        Download(f"{URL}/Train_Ali_near.tar.gz", "near_archive", 45.0, 25.0),
    ]


def _speaker(name: str, source: str) -> str:
    """Tiers and headset files end in the speaker's number, with or without the meeting before it."""
    if not (found := re.search(r"SPK\d+$", name.strip())):
        raise InputError(f"{source}: {name!r} does not end in a speaker's number, such as SPK0093")
    return found[0]


def read_alimeeting(root: Path, db: Variables) -> Corpus:
    corpus = Corpus("alimeeting", "AliMeeting (Train)", root)
    far = require_folders(root, "Train_Ali_far", "Train_Ali_far")[0]
    arrays = files_by_stem(far / "audio_dir", (".wav", ".flac"))
    grids = files_by_stem(far / "textgrid_dir", (".textgrid",))
    headsets: dict[str, str] = {}
    for near in find_folders(far.parent, "Train_Ali_near", 1) or find_folders(root, "Train_Ali_near"):
        headsets |= files_by_stem(near / "audio_dir", (".wav", ".flac"))
    for name in sorted(grids.keys() | {"_".join(file.split("_")[:2]) for file in arrays}):
        recordings = {file: path for file, path in arrays.items() if f"{file}_".startswith(f"{name}_")}
        if not (recordings and name in grids):
            corpus.leave_out(f"{far}: {name} has no {'TextGrid' if recordings else 'audio'}")
            continue
        with corpus.tolerating_faults():
            turns = [t._replace(speaker=_speaker(t.speaker, grids[name])) for t in read_textgrid(grids[name])]
            meeting = Meeting(name, "zh", recordings, turns)
            meeting.closetalk = {
                _speaker(f, path): path for f, path in headsets.items() if f.startswith(name)
            }
            meeting.global_speakers = meeting.speakers
            meeting.series = " ".join(sorted(meeting.speakers))
            corpus.add_meeting(meeting)
    return corpus
