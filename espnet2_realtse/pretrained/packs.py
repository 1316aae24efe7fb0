"""Opening ESPnet's packs. They come from strangers, so nothing in them is trusted."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from espnet2_realtse.config import parse_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_text

META = "meta.yaml"
MAX_BYTES = 4 * 2**30  # twenty times the deep BSRNN


def _check_inside(name: str, source: object) -> None:
    path = PureWindowsPath(name)  # splits at both kinds of slash, and knows drives
    if path.anchor or ".." in path.parts:
        raise InputError(f"{source}: names {name!r}, which lies outside the pack")


@contextmanager
def unpacked(pack: Path) -> Iterator[Path]:
    """Yield a temporary folder with the contents of a zip. Errors about it name the zip."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(pack) as archive:
                for name in archive.namelist():
                    _check_inside(name, pack)
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"{pack}: unpacks to more than the limit of {MAX_BYTES >> 30} GB")
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{pack}: damaged, or not a zip file ({error})") from error
        try:
            yield Path(folder)
        except InputError as error:
            raise InputError(str(error).replace(folder, str(pack))) from error


def packed_files(folder: Path, prefix: str = "") -> tuple[Path, Path]:
    """The config and the weights that the index of an unpacked pack names. ASR's `prefix` is "asr_"."""
    index = folder / META
    if not index.exists():
        raise InputError(f"{folder}: has no {META}, so it is not an ESPnet pack")
    listed = parse_yaml(read_text(index), index)
    try:
        config, weights = (
            listed["yaml_files"][f"{prefix}train_config"],
            listed["files"][f"{prefix}model_file"],
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{index}: names no {prefix}train_config and {prefix}model_file") from error
    for name in (config, weights):
        _check_inside(str(name), index)
    return folder / str(config), folder / str(weights)
