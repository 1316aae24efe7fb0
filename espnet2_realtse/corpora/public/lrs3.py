"""LRS3-TED: speakers of TED talks, as video. https://mmai.io/datasets/lip_reading/"""

from pathlib import Path

from espnet2_realtse.corpora.listing import require_folders, stem, walk
from espnet2_realtse.corpora.records import Clip, Corpus, Variables, Word
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_text


def _read_annotation(path: Path) -> tuple[str, list[Word]]:
    """`Text:  ...` comes first. `pretrain` adds rows of `word start end score` under a header."""
    lines = read_text(path).splitlines()
    if not (lines and lines[0].startswith("Text:")):
        raise InputError(f"{path}: does not start with 'Text:'")
    header = next((n for n, line in enumerate(lines) if line.split()[:2] == ["WORD", "START"]), len(lines))
    try:
        rows = filter(None, map(str.split, lines[header + 1 :]))
        words = [Word(float(start), float(end), word) for word, start, end, *_ in rows]
    except ValueError as error:
        raise InputError(f"{path}: expected rows of 'word start end score'") from error
    return lines[0].removeprefix("Text:"), words


def read_lrs3(root: Path, db: Variables) -> Corpus:
    """Read `{pretrain,trainval,test}/<talk>/00001.mp4`. It names no people, so a talk stands for one.

    `trainval` is cut from the same recordings as `pretrain`. Where a talk is in both, only `pretrain` is
    used: otherwise an enrollment could be the very speech that is in its mixture.
    """
    corpus = Corpus("lrs3", "LRS3-TED", root)
    homes: dict[str, Path] = {}
    parts = require_folders(root, "pretrain|trainval|test", "pretrain, trainval or test", depth=2)
    for part in sorted(parts, key=lambda folder: ("test", "pretrain", "trainval").index(folder.name.lower())):
        clips = {Path(path).with_suffix(".txt"): path for path, _ in walk(part, (".mp4", ".wav"))}
        for annotation, path in clips.items():
            talk = annotation.parent.name
            if homes.setdefault(talk, part) != part:
                corpus.leave_out(f"{path}: its talk is in {homes[talk].name}", "duplicate")
                continue
            with corpus.tolerating_faults():
                text, words = _read_annotation(annotation) if annotation.exists() else ("", [])
                split = "test" if part.name.lower() == "test" else None
                corpus.speech.append(Clip(path, stem(path), talk, "en", text, split, words))
    return corpus
