"""Fetching open corpora: resumable, and only after checking that they fit on the disk.

lhotse's download functions also fetch the parts that must not be trained on, and take a dropped
connection for the end of a file.
"""

import logging
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic

logger = logging.getLogger(__name__)

OPENSLR = "https://www.openslr.org/resources"


class Download(NamedTuple):
    """One file or archive. An archive is unpacked into a folder at `path`, then deleted."""

    url: str
    path: str  # below the corpus's folder; it exists only when it is complete
    gigabytes: float  # what stays on the disk
    archive_gigabytes: float = 0.0  # not 0 for an archive
    members: str = ""  # unpack only the names that this pattern is found in


class _AbsentError(InputError):
    """The server has no such file."""


def require_space(folder: Path, gigabytes: float, purpose: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free / 1e9
    if gigabytes > free:
        raise InputError(
            f"{folder}: {purpose} takes about {gigabytes:.1f} GB, but {free:.1f} GB are free; "
            "make this folder a link to a larger disk"
        )
    logger.info("%s takes about %.1f GB of the %.0f GB free in %s", purpose, gigabytes, free, folder)


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


def gigabytes_needed(plan: Sequence[tuple[Download, Path]]) -> float:
    """The most that the plan adds to the disk at any time."""
    held = sum(_partial(target).stat().st_size for _, target in plan if _partial(target).exists()) / 1e9
    largest = max((item.archive_gigabytes for item, _ in plan), default=0)
    return max(sum(item.gigabytes for item, _ in plan) + largest - held, 0)


def _receive(url: str, partial: Path) -> None:
    size = partial.stat().st_size if partial.exists() else 0
    request = Request(url, headers={"Range": f"bytes={size}-", "User-Agent": "espnet2-realtse"})
    try:
        with urlopen(request, timeout=60) as response:
            size = size if response.status == HTTPStatus.PARTIAL_CONTENT else 0
            total = None if response.length is None else size + response.length
            bar = {"desc": url.rpartition("/")[2], "initial": size, "delay": 2, "leave": False}
            with partial.open("ab" if size else "wb") as file:
                with tqdm.wrapattr(file, "write", total, **bar) as counted:
                    shutil.copyfileobj(response, counted, 1 << 20)
                if total is not None and file.tell() < total:
                    raise ConnectionError("the connection closed early")
    except (OSError, HTTPException) as error:
        status = error.code if isinstance(error, HTTPError) else None
        if status == HTTPStatus.NOT_FOUND:
            raise _AbsentError(
                f"{url}: is not on the server; fetch the corpus yourself and give its path"
            ) from error
        if status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # which means that nothing is left
            raise InputError(f"{url}: download failed ({error}); run again to resume it") from error


def _unpack(item: Download, archive: Path, folder: Path) -> None:
    wanted = re.compile(item.members).search
    title = f"Unpacking {item.path}"
    folder.mkdir()
    try:
        if item.url.endswith(".zip"):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder, tqdm(list(filter(wanted, zipped.namelist())), title, delay=2))
        else:
            with (
                archive.open("rb") as file,
                tqdm.wrapattr(file, "read", archive.stat().st_size, desc=title, delay=2) as counted,
                tarfile.open(fileobj=counted) as tar,
            ):
                tar.extractall(folder, (member for member in tar if wanted(member.name)), filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{archive}: damaged archive ({cause}); delete it and run again") from error


def fetch(item: Download, target: Path) -> None:
    partial = _partial(target)
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        _receive(item.url, partial)
    except _AbsentError:
        if item.archive_gigabytes:
            raise
        logger.warning("%s is not on the server", item.url)  # the reader will count it as missing
        return
    if item.archive_gigabytes:
        with atomic(target) as draft:
            _unpack(item, partial, draft)
        partial.unlink()
    else:
        partial.replace(target)
