"""Extractors by name: ours, and those of the user's plugins."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path

from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.files import fingerprint
from espnet2_realtse.models.base import Extractor
from espnet2_realtse.models.bsrnn import Bsrnn
from espnet2_realtse.models.conditioners import Conditioner
from espnet2_realtse.models.swiftnet import SwiftNet
from espnet2_realtse.models.usef_tfgridnet import UsefTfGridNet

_OURS: dict[str, type[Extractor]] = {
    "swiftnet": SwiftNet,
    "usef_tfgridnet": UsefTfGridNet,
    "bsrnn": Bsrnn,
}
EXTRACTORS = dict(_OURS)

PLUGINS_VARIABLE = "REALTSE_PLUGINS"
"""Lists Python files or modules, as PATH does. Only the user sets it: no config or pack can name code."""


def register[E: type[Extractor]](name: str) -> Callable[[E], E]:
    """A class decorator, after which a config can say `extractor: <name>`."""

    def add(extractor: E) -> E:
        # The same class may come again, as when a notebook's cell is run twice.
        if name in _OURS or EXTRACTORS.get(name, extractor).__qualname__ != extractor.__qualname__:
            raise InputError(f"an extractor named {name!r} exists already")
        EXTRACTORS[name] = extractor
        return extractor

    return add


def _import_plugin(plugin: str) -> None:
    path = Path(plugin).expanduser().resolve()
    name = f"realtse_plugin_{fingerprint(path)}"
    if name in sys.modules:
        return
    try:
        spec = importlib.util.spec_from_file_location(name, path) if path.suffix == ".py" else None
        if spec and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        else:
            importlib.import_module(plugin)
    except (ImportError, OSError) as error:
        sys.modules.pop(name, None)
        raise InputError(f"{PLUGINS_VARIABLE}: cannot import {plugin}: {error}") from error


def find_extractor(name: str, source: object) -> type[Extractor]:
    if name not in EXTRACTORS:
        for plugin in filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(os.pathsep)):
            _import_plugin(plugin)
    if name not in EXTRACTORS:
        raise InputError(
            f"{source}: unknown extractor {name!r}; {suggest(str(name), EXTRACTORS)} "
            f"For one of your own, name its file in ${PLUGINS_VARIABLE}"
        )
    return EXTRACTORS[name]


def build_extractor(name: str, conf: object, source: object) -> Extractor:
    """Build an untrained extractor from `extractor` and `extractor_conf`. Downloads nothing."""
    extractor = find_extractor(name, source)
    config = extractor.Config.parse({} if conf is None else conf, f"{source}: extractor_conf")
    try:
        return extractor(config)
    except InputError as error:
        raise InputError(f"{source}: extractor_conf: {error}") from error


def load_pretrained_parts(extractor: Extractor) -> None:
    """Fill in the speaker encoder that the config names. Only a fresh training run needs this."""
    for module in extractor.modules():
        if isinstance(module, Conditioner):
            module.load_pretrained()
