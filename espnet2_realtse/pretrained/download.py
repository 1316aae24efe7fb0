"""Models that are published at a URL or inside a wheel. Each is fetched once, into the cache."""

import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import filelock
from tqdm import tqdm

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic, cache_dir, file_digest, fingerprint

TIMEOUT = 30  # seconds without an answer
ARCHIVE = ".tar.bz2"


def fetch_once(name: str, fetch: Callable[[Path], None]) -> Path:
    """The cache's file or folder `name`, which `fetch(path)` makes if no earlier or parallel job has."""
    path = cache_dir() / "models" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{path}.lock"):
            if not path.exists():
                with atomic(path) as draft:
                    fetch(draft)
    return path


def _save(url: str, path: Path) -> None:
    import requests

    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as reply, path.open("wb") as file:
            if not reply.ok:
                raise InputError(f"{url}: could not be downloaded (HTTP {reply.status_code})")
            if reply.headers.get("Content-Type", "").startswith("text/html"):
                raise InputError(f"{url}: gave a web page instead of the model")
            size = int(reply.headers.get("Content-Length", 0))
            with tqdm(total=size, desc=url.rpartition("/")[2], unit="B", unit_scale=True, delay=1) as bar:
                for block in reply.iter_content(1 << 20):
                    bar.update(file.write(block))
    except requests.RequestException as error:
        raise InputError(f"{url}: could not be downloaded ({type(error).__name__})") from error


def _unpack(url: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive, content = Path(scratch, "archive"), Path(scratch, "content")
        _save(url, archive)
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(content, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise InputError(f"{url}: not a usable archive ({error})") from error
        entries = list(content.glob("*"))
        (entries[0] if len(entries) == 1 and entries[0].is_dir() else content).rename(folder)


def model_name(source: str) -> str:
    """
    >>> model_name("https://example.org/v1/zipformer.tar.bz2"), model_name("models/zipformer/")
    ('zipformer', 'zipformer')
    """
    return Path(urlsplit(source).path).name.removesuffix(ARCHIVE)


def is_url(source: str) -> bool:
    return source.startswith(("https://", "http://"))


def local_path(source: str) -> Path:
    """A path as it is, or the download of a URL. A `.tar.bz2` is unpacked."""
    if is_url(source):
        fetch = _unpack if source.endswith(ARCHIVE) else _save
        return fetch_once(f"{fingerprint(source)}-{model_name(source)}", lambda path: fetch(source, path))
    if not (path := Path(source).expanduser()).exists():
        raise InputError(f"{source}: no such file or folder")
    return path


def file_of_wheel(requirement: str, member: str, sha256: str) -> Path:
    """One file of a wheel, from the index that pip is set up for. Nothing is installed or run."""

    def fetch(path: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--dest", scratch]
            pip = subprocess.run(
                [sys.executable, "-m", "pip", "download", *options, requirement],
                capture_output=True,
                text=True,
            )
            if pip.returncode:
                cause = pip.stderr.strip().rpartition("\n")[2]
                raise InputError(f"{requirement}: pip could not download it ({cause})")
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                path.write_bytes(wheel.read(member))
        if file_digest(path) != sha256:
            raise InputError(f"{requirement}: {member} does not have the expected checksum")

    return fetch_once(f"{sha256[:16]}-{Path(member).name}", fetch)
