"""Fetching open corpora: resumable, and only after checking that they fit on the disk.

lhotse's download functions also fetch the parts that must not be trained on, and take a dropped
connection for the end of a file.
"""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from espnet2_realtse.errors import InputError
from espnet2_realtse.transfer import AbsentError, download_archive, download_file, partial_path

logger = logging.getLogger(__name__)

OPENSLR = "https://www.openslr.org/resources"


class Download(NamedTuple):
    """One file or archive. An archive is unpacked into a folder at `path`, then deleted."""

    url: str
    path: str  # below the corpus's folder; it exists only when it is complete
    gigabytes: float  # what stays on the disk
    archive_gigabytes: float = 0.0  # not 0 for an archive
    members: str = ""  # unpack only the names that this pattern is found in


def require_space(folder: Path, gigabytes: float, purpose: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free / 1e9
    if gigabytes > free:
        raise InputError(
            f"{folder}: {purpose} takes about {gigabytes:.1f} GB, but {free:.1f} GB are free; "
            "make this folder a link to a larger disk"
        )
    logger.info("%s takes about %.1f GB of the %.0f GB free in %s", purpose, gigabytes, free, folder)


def gigabytes_needed(plan: Sequence[tuple[Download, Path]]) -> float:
    """The most that the plan adds to the disk at any time."""
    partials = [partial_path(target) for _, target in plan]
    held = sum(path.stat().st_size for path in partials if path.exists()) / 1e9
    largest = max((item.archive_gigabytes for item, _ in plan), default=0)
    return max(sum(item.gigabytes for item, _ in plan) + largest - held, 0)


def fetch(item: Download, target: Path) -> None:
    if item.archive_gigabytes:
        download_archive(item.url, target, item.members)
        return
    try:
        download_file(item.url, target)
    except AbsentError:
        logger.warning("%s is not on the server", item.url)  # the reader will count it as missing
