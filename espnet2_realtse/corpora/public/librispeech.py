"""LibriSpeech: read English audiobooks. https://www.openslr.org/12"""

import re
from pathlib import Path

from espnet2_realtse.corpora.downloads import OPENSLR, Download
from espnet2_realtse.corpora.listing import require_folders, stem, walk
from espnet2_realtse.corpora.records import Clip, Corpus, Variables
from espnet2_realtse.corpora.splits import split_named
from espnet2_realtse.datadir import read_table
from espnet2_realtse.errors import InputError, suggest

GIGABYTES = {
    "train-clean-100": 6.4,
    "train-clean-360": 23.1,
    "train-other-500": 30.6,
    "dev-clean": 0.4,
    "dev-other": 0.4,
    "test-clean": 0.4,
    "test-other": 0.4,
}
DOWNLOADED_BY_DEFAULT = ("train-clean-100", "dev-clean", "test-clean")


def _chosen_parts(db: Variables) -> list[str]:
    return db.get("LIBRISPEECH_PARTS", "").replace(",", " ").split()


def downloads(db: Variables) -> list[Download]:
    parts = _chosen_parts(db) or DOWNLOADED_BY_DEFAULT
    for part in parts:
        if part not in GIGABYTES:
            raise InputError(f"LIBRISPEECH_PARTS: there is no part {part!r}; {suggest(part, GIGABYTES)}")
    return [Download(f"{OPENSLR}/12/{p}.tar.gz", f"{p}_archive", GIGABYTES[p], GIGABYTES[p]) for p in parts]


def read_librispeech(root: Path, db: Variables) -> Corpus:
    folders = require_folders(root, r"(train|dev|test)(-(clean|other)(-\d+)?)?", "parts such as dev-clean")
    parts = {folder.name: folder for folder in folders}
    for part in (chosen := _chosen_parts(db) or list(parts)):
        if part not in parts:
            raise InputError(f"LIBRISPEECH_PARTS: {root} has no part {part!r}; {suggest(part, parts)}")
    corpus = Corpus("librispeech", f"LibriSpeech ({', '.join(chosen)})", root)
    for part in dict.fromkeys(chosen):
        files = [path for path, _ in walk(parts[part], (".flac", ".wav", ".trans.txt"))]
        texts: dict[str, str] = {}
        for path in files:
            if path.endswith(".txt"):
                with corpus.tolerating_faults():
                    texts |= read_table(path)
        split = split_named(part)
        for path in files:
            if name := re.fullmatch(r"(\d+)-(\d+-\d+)", stem(path)):
                corpus.speech.append(Clip(path, name[2], name[1], "en", texts.pop(name[0], ""), split))
            elif not path.endswith(".txt"):
                corpus.leave_out(f"{path}: is not named speaker-chapter-utterance")
        for key in texts:
            corpus.leave_out(f"{parts[part]}: {key} has a transcript but no audio")
    return corpus
