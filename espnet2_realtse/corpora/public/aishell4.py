"""AISHELL-4: Mandarin meetings on an eight-channel array, without headsets. https://www.openslr.org/111"""

from pathlib import Path

from espnet2_realtse.corpora.downloads import OPENSLR, Download
from espnet2_realtse.corpora.listing import files_by_stem, require_folders
from espnet2_realtse.corpora.public.textgrids import read_textgrid
from espnet2_realtse.corpora.records import Corpus, Meeting, Variables

GIGABYTES = {"train_L": 7.1, "train_M": 25.5, "train_S": 14.5}


def downloads(db: Variables) -> list[Download]:
    return [
        Download(f"{OPENSLR}/111/{p}.tar.gz", f"{p}_archive", size, size) for p, size in GIGABYTES.items()
    ]


def read_aishell4(root: Path, db: Variables) -> Corpus:
    """Speaker names such as `002-F` hold within one meeting only."""
    corpus = Corpus("aishell4", "AISHELL-4 (training part)", root)
    for part in require_folders(root, "train_[LMS]", "train_L, train_M or train_S"):
        audio = files_by_stem(part / "wav", (".flac", ".wav"))
        grids = files_by_stem(part / "TextGrid", (".textgrid",))
        for name in sorted(audio.keys() | grids.keys()):
            if name in audio and name in grids:
                with corpus.tolerating_faults():
                    turns = read_textgrid(grids[name])
                    corpus.meetings.append(Meeting(name, "zh", {name: audio[name]}, turns))
            else:
                corpus.leave_out(f"{part}: {name} has no {'TextGrid' if name in audio else 'audio'}")
    return corpus
