"""WHAM! noise: restaurants, cafés, bars and parks. http://wham.whisper.ai"""

from pathlib import Path

from espnet2_realtse.corpora.downloads import Download
from espnet2_realtse.corpora.listing import require_folders, stem, walk
from espnet2_realtse.corpora.records import Clip, Corpus, Variables
from espnet2_realtse.corpora.splits import split_named


def downloads(db: Variables) -> list[Download]:
    from lhotse.recipes.wham import WHAM_URL

    return [Download(WHAM_URL, "archive", 38.0, 18.2)]


def read_wham(root: Path, db: Variables) -> Corpus:
    corpus = Corpus("wham", "WHAM! noise", root)
    for part in require_folders(root, "tr|cv|tt", "wham_noise's tr, cv and tt", depth=2):
        split = split_named(part.name)
        corpus.noise += [Clip(path, stem(path), split=split) for path, _ in walk(part, (".wav", ".flac"))]
    return corpus
