"""VCTK: English sentences read in a studio, at 48 kHz. https://doi.org/10.7488/ds/2645"""

from pathlib import Path

from espnet2_realtse.corpora.downloads import Download
from espnet2_realtse.corpora.listing import files_by_stem, require_folders, stem, walk
from espnet2_realtse.corpora.records import Clip, Corpus, Variables
from espnet2_realtse.files import read_text


def downloads(db: Variables) -> list[Download]:
    from lhotse.recipes.vctk import EDINBURGH_VCTK_URL

    return [Download(EDINBURGH_VCTK_URL, "VCTK-Corpus-0.92", 6.0, 11.8, r"_mic1\.flac$|\.txt$")]


def read_vctk(root: Path, db: Variables) -> Corpus:
    """Read release 0.80 or 0.92. The latter has two microphones, and only the first has every speaker."""
    audio = require_folders(root, "wav48(_silence_trimmed)?", "wav48_silence_trimmed or wav48")[-1]
    texts = files_by_stem(audio.parent / "txt", (".txt",))  # p315 has none
    corpus = Corpus("vctk", "VCTK", root)
    for path, _ in walk(audio, (".flac", ".wav")):
        if not (name := stem(path).removesuffix("_mic1")).endswith("_mic2"):
            speaker, _, number = name.partition("_")
            with corpus.tolerating_faults():
                text = read_text(texts[name]) if name in texts else ""
                corpus.speech.append(Clip(path, number, speaker, "en", text))
    return corpus
