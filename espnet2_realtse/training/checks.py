"""Errors for the settings that ESPnet accepts and then ignores or misreads."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from torch import nn

from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.weights import read_weights


def _scopes(keys: Iterable[str]) -> set[str]:
    """Each key, and every module on the way to it.

    >>> sorted(_scopes(["a.b.c"]))
    ['a', 'a.b', 'a.b.c']
    """
    return {key.rsplit(".", depth)[0] for key in keys for depth in range(key.count(".") + 1)}


def check_freeze_param(names: Iterable[str], model: nn.Module) -> None:
    scopes = _scopes(dict(model.named_parameters()))
    for name in names:
        if name not in scopes:
            raise InputError(f"freeze_param: {name!r} names no parameter; {suggest(name, scopes)}")


def check_init_param(entry: str, model: nn.Module) -> None:
    """`entry` is ESPnet's FILE:SOURCE:DESTINATION:EXCLUDED, of which the last three are optional."""
    path, source, destination, excluded = (*entry.split(":", 3), "", "", "")[:4]
    tensors, own = read_weights(path), model.state_dict()
    exclusions = tuple(excluded.split(",")) if entry.count(":") == 3 else ()
    for name, known in [(source, tensors), (destination, own)]:
        if name and name not in _scopes(known):
            raise InputError(f"init_param: {entry}: no module {name!r}; {suggest(name, _scopes(known))}")
    for name in exclusions:
        if not any(key.startswith(name) for key in tensors):
            raise InputError(
                f"init_param: {entry}: {name!r} excludes nothing; {suggest(name, _scopes(tensors))}"
            )
    chosen = [key for key in tensors if key.startswith(source) and not key.startswith(exclusions)]
    if not chosen:
        raise InputError(f"init_param: {entry}: selects no tensor")
    for key in chosen:
        name = ".".join(filter(None, (destination, key.removeprefix(f"{source}."))))
        if name not in own or own[name].shape != tensors[key].shape:
            raise InputError(f"init_param: {entry}: the model has no tensor {name} of the same shape")


@contextmanager
def building(key: str, name: str, known: Collection[str]) -> Iterator[None]:
    """Around the construction of an optimiser or a scheduler, whose class checks its own settings."""
    if name not in known:
        raise InputError(f"{key}: unknown name {name!r}; {suggest(name, known)}")
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}_conf: {error}") from error
