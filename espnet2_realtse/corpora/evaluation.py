"""Ready test sets, and which recordings they use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from espnet2_realtse.corpora.leakage import real_path, session_key
from espnet2_realtse.corpora.listing import stem
from espnet2_realtse.corpora.records import Clip, Meeting, safe_name
from espnet2_realtse.errors import InputError
from espnet2_realtse.pairs import read_pairs
from espnet2_realtse.pairs.realt import find_splits

REAL_T_REPOSITORY = "REAL-TSE/REAL-T"
REAL_T_GIGABYTES = 7.0  # at most: 7,000 pairs, were each to have half a minute of audio to itself


def _prefixes(name: str) -> list[str]:
    """The name, and each beginning of it that ends with a whole field."""
    fields = safe_name(name).lower().split("_")
    return ["_".join(fields[:count]) for count in range(1, len(fields) + 1)]


@dataclass
class Usage:
    """The files and sessions in the test sets, each with the name of a set that uses it."""

    files: dict[str, str] = field(default_factory=dict)
    challenge_sessions: dict[str, str] = field(default_factory=dict)
    sessions: dict[str, str] = field(default_factory=dict)
    beginnings: dict[str, str] = field(default_factory=dict)  # of the names of all files

    def add_files(self, name: str, entries: Iterable[str]) -> None:
        self.files |= {real_path(entry): name for entry in entries}

    def add_set(self, name: str, folder: Path) -> None:
        for pair in read_pairs(folder):
            self.add_files(name, filter(None, (pair.mixture, pair.enrollment, pair.target)))
            for file in map(stem, (pair.mixture, pair.enrollment)):
                if key := session_key(file, "", pair.dataset):
                    self.challenge_sessions[key] = name
                # REAL-T's ids are <session>_mixture_<start>_<end> and <session>_<speaker>_<start>_<end>.
                if cut := re.fullmatch(r"(.+)_[\d.]+_[\d.]+", file):
                    self.beginnings |= dict.fromkeys(_prefixes(cut[1])[:-1], name)
                    session = re.sub(rf"_(mixture|{re.escape(pair.speaker or 'mixture')})$", "", cut[1])
                    self.sessions[_prefixes(session)[-1]] = name

    def user_of(self, item: Clip | Meeting, entry: str, corpus: str) -> str | None:
        """Name a test set that has a mixture or an enrollment from the meeting that `entry` is part of."""
        if not self.files:
            return None
        users = [self.files.get(real_path(entry))]
        if key := session_key(item.name, entry, corpus):
            users.append(self.challenge_sessions.get(key))
        elif isinstance(item, Meeting):
            prefixes = _prefixes(stem(entry))
            users += [self.beginnings.get(prefixes[-1]), *map(self.sessions.get, prefixes)]
        return next(filter(None, users), None)


def find_realt_roots(folder: Path) -> list[Path]:
    """A REAL-T root, or all the roots in a folder. Where a root has several splits, each is a test set."""
    roots = []
    for root in [folder] if (folder / "mixtures").is_dir() else sorted(folder.glob("[!.]*/")):
        if (root / "mixtures").is_dir():
            splits = find_splits(root)
            roots += splits if len(splits) > 1 else [root]
    return roots


def require_realt_roots(folder: Path) -> list[Path]:
    if not (roots := find_realt_roots(folder)):
        raise InputError(f"{folder}: expected REAL-T-dev, or another folder with mixtures/, in this folder")
    return roots


def download_realt(folder: Path) -> None:
    """The Hub's client resumes, and checks each file."""
    import huggingface_hub

    try:
        huggingface_hub.snapshot_download(REAL_T_REPOSITORY, repo_type="dataset", local_dir=folder)
    except Exception as error:  # the client raises those of its HTTP library as well as its own
        cause = str(error).partition("\n")[0]
        raise InputError(f"{REAL_T_REPOSITORY}: download failed ({cause}); run again to resume it") from error
