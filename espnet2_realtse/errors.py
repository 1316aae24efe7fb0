"""The error that users see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message is one line that names it and the cause."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Say which known name was probably meant.

    >>> suggest("chanels", ["channels", "passes"])
    "did you mean 'channels'?"
    """
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)
    return f"did you mean {nearest[0]!r}?" if nearest else "none is expected here"
