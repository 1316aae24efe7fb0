"""Reading text, writing atomically, and naming content."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from espnet2_realtse.errors import InputError

type PathLike = str | os.PathLike[str]


@contextmanager
def open_text(path: PathLike) -> Iterator[TextIO]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_text(path: PathLike) -> str:
    with open_text(path) as file:
        return file.read()


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write a file or folder to. It takes the place of `path` on success.

    The sibling keeps the suffix, from which writers choose their format.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")
    retired = draft.with_suffix(".old")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(retired)  # a folder cannot replace another in one call
        draft.replace(path)
    finally:
        for leftover in (draft, retired):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: PathLike, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def file_digest(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*values: object) -> str:
    """A short name for JSON-like values, which changes whenever they do."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def cache_dir() -> Path:
    """Where downloads and compiled code are kept: $REALTSE_CACHE, or a folder in the user's cache."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("REALTSE_CACHE") or user_cache / "espnet2_realtse")
