"""Finding files in a corpus."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from espnet2_realtse.errors import InputError

SEEKABLE = (".wav", ".flac", ".aif", ".aiff", ".sph", ".w64", ".caf")
# Transcoded once: libsndfile cannot read these, or cannot find a crop in them quickly and exactly.
CONTAINERS = (".m4a", ".mp4", ".aac", ".mp3", ".ogg", ".opus", ".webm", ".mkv", ".mov")
AUDIO = SEEKABLE + CONTAINERS


def absolute(path: str, base: str | Path = "") -> str:
    """Anchor a path without resolving its links, whose names may say what the data is."""
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))  # noqa: PTH100, PTH111, PTH118


def stem(name: str) -> str:
    """As `Path.stem`, which is too slow for a million files."""
    return name.rpartition("/")[2].rsplit(".", 1)[0]


def walk(root: Path, suffixes: Collection[str] = AUDIO) -> Iterator[tuple[str, list[str]]]:
    """Yield each file's path, and its parts below `root`, in order. Follows links; skips hidden files."""
    endings = tuple(suffixes)

    def visit(folder: str, parts: list[str], above: frozenset[int]) -> Iterator[tuple[str, list[str]]]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}") from error
        for entry in entries:
            if entry.name.startswith((".", "__MACOSX")):
                continue
            if entry.is_dir():
                if (node := hash((entry.stat().st_dev, entry.stat().st_ino))) not in above:  # no loops
                    yield from visit(entry.path, [*parts, entry.name], above | {node})
            elif entry.name.lower().endswith(endings):
                yield entry.path, [*parts, entry.name]

    if root.is_dir():
        yield from visit(str(root), [], frozenset({hash((root.stat().st_dev, root.stat().st_ino))}))


def files_by_stem(root: Path, suffixes: Collection[str]) -> dict[str, str]:
    return {stem(path): path for path, _ in walk(root, suffixes)}


def find_folders(root: Path, pattern: str, depth: int = 3) -> list[Path]:
    """Find the nearest folders whose whole name matches, since archives unpack to various depths."""
    level = [root]
    for _ in range(depth + 1):
        if found := [folder for folder in level if re.fullmatch(pattern, folder.name, re.IGNORECASE)]:
            return found
        level = sorted(path for folder in level for path in folder.glob("[!.]*/"))
    return []


def require_folders(root: Path, pattern: str, expected: str, depth: int = 3) -> list[Path]:
    if not (found := find_folders(root, pattern, depth)):
        raise InputError(f"{root}: expected {expected} in this folder")
    return found
