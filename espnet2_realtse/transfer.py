"""Downloading a file or an archive. A transfer that breaks off is resumed by the next call."""

import re
import shutil
import tarfile
import zipfile
import zlib
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic

TIMEOUT = 60  # seconds without an answer


class AbsentError(InputError):
    """The server has no such file."""


def partial_path(target: Path) -> Path:
    """Where the bytes received so far are kept."""
    return target.with_name(f".{target.name}.partial")


def _receive(url: str, target: Path) -> Path:
    partial = partial_path(target)
    partial.parent.mkdir(parents=True, exist_ok=True)
    size = partial.stat().st_size if partial.exists() else 0
    request = Request(url, headers={"Range": f"bytes={size}-", "User-Agent": "espnet2-realtse"})
    try:
        with urlopen(request, timeout=TIMEOUT) as response:
            if response.headers.get_content_type() == "text/html":
                raise InputError(f"{url}: gave a web page instead of the file")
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
            raise AbsentError(f"{url}: is not on the server; fetch it yourself and give its path") from error
        if status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # which means that nothing is left
            raise InputError(f"{url}: could not be downloaded ({error}); run again to resume") from error
    return partial


def download_file(url: str, target: Path) -> None:
    _receive(url, target).replace(target)


def download_archive(url: str, folder: Path, members: str = "") -> None:
    """Unpack a zip or tar archive's names in which the pattern `members` is found, then delete it."""
    archive, wanted, title = _receive(url, folder), re.compile(members).search, f"Unpacking {folder.name}"
    try:
        with atomic(folder) as draft:
            draft.mkdir()
            if url.endswith(".zip"):
                with zipfile.ZipFile(archive) as zipped:
                    zipped.extractall(draft, tqdm(list(filter(wanted, zipped.namelist())), title, delay=2))
            else:
                with (
                    archive.open("rb") as file,
                    tqdm.wrapattr(file, "read", archive.stat().st_size, desc=title, delay=2) as counted,
                    tarfile.open(fileobj=counted) as tar,
                ):
                    tar.extractall(draft, (member for member in tar if wanted(member.name)), filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{archive}: damaged archive ({cause}); delete it and run again") from error
    archive.unlink()
