"""The number format of the large matrix products. Everything else stays float32."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import torch

from espnet2_realtse.errors import InputError, suggest

PRECISIONS = ("auto", "float32", "int16", "bfloat16")

_reduced = ContextVar("reduced", default=False)


def resolve_precision(name: str, device: torch.device | str) -> str:
    """Check a precision's name, and turn "auto" into the fastest one that the processor supports.

    >>> resolve_precision("auto", "cuda")
    'float32'
    """
    if name not in PRECISIONS:
        raise InputError(f"unknown precision {name!r}; {suggest(name, PRECISIONS)}")
    on_cpu = torch.device(device).type == "cpu"
    if name == "int16" and not on_cpu:
        raise InputError(f"precision 'int16' is for the CPU; use 'bfloat16' or 'float32' on {device}")
    if name != "auto":
        return name
    if on_cpu and torch.cpu._is_avx512_bf16_supported():
        return "bfloat16"
    return "int16" if on_cpu and torch.cpu._is_avx2_supported() else "float32"


def fine_precision(device: torch.device | str) -> str:
    """The fastest precision whose rounding shows in no score: int16 where it pays, and else float32."""
    return "float32" if resolve_precision("auto", device) == "float32" else "int16"


@contextlib.contextmanager
def computing(precision: str, device: torch.device | str) -> Iterator[None]:
    """Run models in this thread at `precision`.

    "int16" acts on the products of our CPU kernels. "bfloat16" is torch's autocast, and
    leaves those kernels at int16, which has as many products in an instruction and rounds less.
    """
    precision = resolve_precision(precision, device)
    token = _reduced.set(precision != "float32")
    try:
        with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=precision == "bfloat16"):
            yield
    finally:
        _reduced.reset(token)


def is_reduced() -> bool:
    return _reduced.get()
