"""AMI: English meetings, on one distant microphone and headsets. https://groups.inf.ed.ac.uk/ami/corpus/"""

import logging
import tempfile
import zipfile
from pathlib import Path
from xml.etree.ElementTree import ParseError

from tqdm import tqdm

from espnet2_realtse.corpora.downloads import Download
from espnet2_realtse.corpora.listing import files_by_stem, find_folders
from espnet2_realtse.corpora.records import Corpus, Meeting, Turn, Variables, Word
from espnet2_realtse.errors import InputError

URL = "https://groups.inf.ed.ac.uk/ami"
ANNOTATIONS = "ami_public_manual_1.6.2"
DISTANT_MICROPHONE = "Array1-01"
WITHOUT_ARRAY = ("IS1003b", "IS1007d")
FIVE_HEADSETS = ("EN2001a", "EN2001d", "EN2001e")
GIGABYTES_PER_FILE = 0.07  # 35 minutes


def _training_meetings() -> list[str]:
    from lhotse.recipes.ami import PARTITIONS

    return sorted(PARTITIONS["full-corpus"]["train"])


def downloads(db: Variables) -> list[Download]:
    items = [Download(f"{URL}/AMICorpusAnnotations/{ANNOTATIONS}.zip", ANNOTATIONS, 0.3, 0.03)]
    for name in _training_meetings():
        headsets = [f"Headset-{n}" for n in range(5 if name in FIVE_HEADSETS else 4)]
        for microphone in [] if name in WITHOUT_ARRAY else [DISTANT_MICROPHONE, *headsets]:
            path = f"amicorpus/{name}/audio/{name}.{microphone}.wav"
            items.append(Download(f"{URL}/AMICorpusMirror/{path}", path, GIGABYTES_PER_FILE))
    return items


def _find_annotations(root: Path, scratch: Path) -> Path:
    if found := find_folders(root, "corpusResources", 2):
        return found[0].parent
    if not (archives := sorted(root.glob("ami_public_manual*.zip"))):
        raise InputError(f"{root}: expected the annotations, {ANNOTATIONS} or its zip, in this folder")
    try:
        with zipfile.ZipFile(archives[-1]) as archive:
            wanted = ("corpusResources/", "segments/", "words/")
            archive.extractall(scratch, [name for name in archive.namelist() if name.startswith(wanted)])
    except zipfile.BadZipFile as error:
        raise InputError(f"{archives[-1]}: damaged archive; download it again") from error
    return scratch


def read_ami_meeting(name: str, annotations: Path, audio: dict[str, str], view: Path) -> Meeting:
    """lhotse parses a whole folder and stops at a fault, so it is shown one meeting, by links in `view`."""
    from lhotse.recipes.ami import parse_ami_annotations

    for kind in ("segments", "words"):
        (view / kind).mkdir(parents=True)
        for path in (annotations / kind).glob(f"{name}.*.xml"):
            (view / kind / path.name).symlink_to(path)
    (view / "corpusResources").symlink_to(annotations / "corpusResources")
    logging.disable(logging.WARNING)  # it warns of every word without a duration
    try:
        parsed = parse_ami_annotations(view, normalize="kaldi")
    except (ParseError, KeyError, ValueError, OSError) as error:
        raise InputError(f"{name}: its annotations are damaged ({error!r})") from error
    finally:
        logging.disable(logging.NOTSET)
    if not parsed:
        raise InputError(f"{name}: has no annotations")
    meeting = Meeting(name, "en", {name: audio[f"{name}.{DISTANT_MICROPHONE}"]}, [], series=name[:6])
    for (_, speaker, channel), segments in parsed.items():
        if headset := audio.get(f"{name}.Headset-{channel}"):
            meeting.closetalk[speaker] = headset
        for segment in segments:
            if segment.end_time > segment.start_time:
                meeting.turns.append(Turn(segment.start_time, segment.end_time, speaker, segment.text))
                meeting.words += [Word(word.start, word.end, word.symbol, speaker) for word in segment.words]
    meeting.global_speakers = meeting.speakers
    return meeting


def read_ami(root: Path, db: Variables) -> Corpus:
    corpus = Corpus("ami", "AMI (training part of the full-corpus partition)", root)
    audio = files_by_stem(root, (".wav", ".flac"))
    with tempfile.TemporaryDirectory() as scratch:
        annotations = _find_annotations(root, Path(scratch))
        for name in tqdm(_training_meetings(), "Reading AMI's annotations", unit="meeting", delay=2):
            if f"{name}.{DISTANT_MICROPHONE}" not in audio:
                corpus.leave_out(f"{root}: has no {name}.{DISTANT_MICROPHONE}.wav", "missing")
                continue
            with corpus.tolerating_faults():
                corpus.add_meeting(read_ami_meeting(name, annotations, audio, Path(scratch) / name))
    return corpus
