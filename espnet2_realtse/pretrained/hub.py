"""Finding a model that is named by a folder or by its name on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike


def local_folder(name_or_folder: PathLike, patterns: list[str] | None = None) -> Path:
    """The folder itself if it exists, or else the Hub's `owner/name[@revision]`, in the Hub's cache.

    `patterns` limits the download to the files that match, such as `["*.json", "*.safetensors"]`.
    """
    name = os.fspath(name_or_folder)
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists():
        raise InputError(f"{name}: is a file; name the model's folder")
    repository, _, revision = name.partition("@")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise InputError(f"{name}: no such folder, and not a Hub name of the form owner/name")

    import huggingface_hub

    try:
        return Path(
            huggingface_hub.snapshot_download(repository, revision=revision or None, allow_patterns=patterns)
        )
    except Exception as error:  # the Hub's client passes on the errors of its HTTP and storage libraries
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{name}: no such folder, and the Hugging Face Hub did not give it ({cause}); "
            "check the name, or download the model and name its folder"
        ) from error
