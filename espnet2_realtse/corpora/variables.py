"""The variables of db.sh, checked before any work starts."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from espnet2_realtse.corpora.downloads import Download
from espnet2_realtse.corpora.evaluation import find_realt_roots
from espnet2_realtse.corpora.listing import absolute
from espnet2_realtse.corpora.own_clips import read_own_noise, read_own_rir, read_own_speech
from espnet2_realtse.corpora.own_meetings import read_own_meetings
from espnet2_realtse.corpora.public import (
    aishell4,
    alimeeting,
    ami,
    chime6,
    librispeech,
    lrs3,
    vctk,
    voxceleb2,
    wham,
)
from espnet2_realtse.corpora.records import Corpus, Variables
from espnet2_realtse.errors import InputError, suggest

DOWNLOAD = "downloads"  # ESPnet's word for "fetch it"


class PublicCorpus(NamedTuple):
    read: Callable[[Path, Variables], Corpus]
    downloads: Callable[[Variables], list[Download]] | None = None  # None: its owners must be asked


class OwnData(NamedTuple):
    read: Callable[[Path, str], Corpus]
    folder: str  # within OWN_CORPUS


PUBLIC = {
    "LIBRISPEECH": PublicCorpus(librispeech.read_librispeech, librispeech.downloads),
    "VCTK": PublicCorpus(vctk.read_vctk, vctk.downloads),
    "VOXCELEB2": PublicCorpus(voxceleb2.read_voxceleb2),
    "LRS3": PublicCorpus(lrs3.read_lrs3),
    "WHAM": PublicCorpus(wham.read_wham, wham.downloads),
    "AISHELL4": PublicCorpus(aishell4.read_aishell4, aishell4.downloads),
    "ALIMEETING": PublicCorpus(alimeeting.read_alimeeting, alimeeting.downloads),
    "AMI": PublicCorpus(ami.read_ami, ami.downloads),
    "CHIME6": PublicCorpus(chime6.read_chime6, chime6.downloads),
}
OWN = {
    "OWN_SPEECH": OwnData(read_own_speech, "speech"),
    "OWN_MEETINGS": OwnData(read_own_meetings, "meetings"),
    "OWN_NOISE": OwnData(read_own_noise, "noise"),
    "OWN_RIR": OwnData(read_own_rir, "rir"),
}
LOCATIONS = ("OWN_CORPUS", *OWN, "TEST_PAIRS", "REAL_T", *PUBLIC)
VARIABLES = (*LOCATIONS, "LIBRISPEECH_PARTS", "CHIME6_STRICT")


def _paths(variable: str, value: str) -> Iterator[Path]:
    for part in [value] if variable in PUBLIC else filter(None, value.split(os.pathsep)):
        if not (path := Path(absolute(part.strip()))).exists():
            raise InputError(f"{variable}={part}: {path} does not exist; correct it in db.sh")
        if not path.is_dir() and variable not in (*OWN, "TEST_PAIRS"):
            raise InputError(f"{variable}={part}: is a file; name the folder that it unpacks to")
        yield path


def _expand_own_corpus(folder: Path, paths: dict[str, list[Path]]) -> None:
    parts = {
        variable: [folder / own.folder] for variable, own in OWN.items() if (folder / own.folder).is_dir()
    }
    if not parts:
        expected = ", ".join(f"{own.folder}/" for own in OWN.values())
        raise InputError(
            f"OWN_CORPUS={folder}: has none of {expected}; for a folder of speakers use OWN_SPEECH"
        )
    for variable, found in {**parts, "REAL_T": [folder] if find_realt_roots(folder) else []}.items():
        paths[variable] += found


def locate(db: Variables) -> tuple[dict[str, list[Path]], list[str]]:
    """Return the paths that each variable names, and the variables that ask for a download."""
    for variable in db:
        if variable not in VARIABLES:
            raise InputError(f"db.sh has no variable {variable}; {suggest(variable, VARIABLES)}")
    values = {variable: db.get(variable, "").strip() for variable in LOCATIONS}
    wanted = [variable for variable, value in values.items() if value == DOWNLOAD]
    for variable in wanted:
        if variable != "REAL_T" and not (variable in PUBLIC and PUBLIC[variable].downloads):
            raise InputError(f"{variable}={DOWNLOAD}: this is not an open download; give the path to a copy")
        values[variable] = ""
    paths = {variable: list(_paths(variable, value)) if value else [] for variable, value in values.items()}
    for folder in paths["OWN_CORPUS"]:
        _expand_own_corpus(folder, paths)
    beside = [(path.parent if path.is_file() else path) / "test_pairs.tsv" for path in paths["OWN_SPEECH"]]
    paths["TEST_PAIRS"] += filter(Path.exists, beside)
    return {variable: list(dict.fromkeys(found)) for variable, found in paths.items()}, wanted
