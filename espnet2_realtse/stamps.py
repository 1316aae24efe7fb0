"""Telling cheaply whether the audio behind a `wav.scp` entry has changed."""

import os

from espnet2_realtse.datadir import is_plain_file


def file_stamp(entry: str) -> str:
    """Changes when the file does. Commands and missing files have none."""
    try:
        status = os.stat(entry if is_plain_file(entry) else entry.rpartition(":")[0])  # noqa: PTH116
    except OSError:
        return "none"
    return f"{status.st_size}:{status.st_mtime_ns}"
