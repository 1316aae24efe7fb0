"""VoxCeleb2: celebrities in interviews. https://www.robots.ox.ac.uk/~vgg/data/voxceleb/vox2.html"""

from pathlib import Path

from espnet2_realtse.corpora.listing import SEEKABLE, stem, walk
from espnet2_realtse.corpora.records import Clip, Corpus, Variables


def read_voxceleb2(root: Path, db: Variables) -> Corpus:
    """Read `{dev,test}/{aac,mp4,wav}/id00012/<video>/00001.*`. Its `dev` is the part meant for training."""
    corpus = Corpus("voxceleb2", "VoxCeleb2", root)
    clips: dict[str, Clip] = {}
    for path, parts in walk(root):
        if len(parts) < 3 or not (parts[-3].startswith("id") and parts[-3][2:].isdecimal()):
            corpus.leave_out(f"{path}: is not in a folder such as id00012/<video>/")
            continue
        speaker, name = parts[-3], f"{parts[-2]}_{stem(path)}"
        is_test = any("test" in part.lower() for part in parts[:-3])
        # Many copies hold a clip in several forms. One that needs no transcoding is best.
        if (key := f"{speaker}/{name}") not in clips or path.endswith(SEEKABLE):
            # The languages are many and unlabelled. Without transcripts, nothing depends on them.
            clips[key] = Clip(path, name, speaker, "en", split="test" if is_test else None)
    corpus.speech = list(clips.values())
    return corpus
