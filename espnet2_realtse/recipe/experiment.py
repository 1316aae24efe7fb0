"""An experiment's folder, and the records that keep an old run or old results from passing for new ones."""

import functools
import json
import logging
import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from espnet2_realtse.config import merge
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_json, read_text, write_json, write_text
from espnet2_realtse.recipe.config import Config, Housekeeping, Phase, read_phases

log = logging.getLogger(__name__)

MODEL = "model.pth"
RECORD = "trained_with.json"
PACK = "model.zip"
AFTER_SCORES = ("audit.json", PACK)
RESULTS = ("scores.json", "RESULTS.md", "report.html", "pair_scores", "latency.json", "onnx", *AFTER_SCORES)
LIMITS = {"max_epoch", "max_minutes", "patience"}
_HARMLESS = {
    *Housekeeping.model_fields,
    "extractor_conf.compile",
    "extractor_conf.checkpoint_activations",
    "mixing.cache_megabytes",
}


@contextmanager
def locked(folder: Path, name: str = ".lock") -> Iterator[None]:
    """Let one run at a time work in `folder`. The lock ends with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / name)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Another run is working in %s; waiting for it to end", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def settings_of(phase: Phase, config: Config) -> dict[str, Any]:
    """Every setting that shapes a phase's weights, by its dotted name."""
    values = phase.config.model_dump(mode="json") | {"targets": config.targets.model_dump(mode="json")}
    return {key: value for key, value in _flatten(values) if key not in _HARMLESS}


def _recorded_settings(folder: Path) -> dict[str, Any]:
    """A setting that a later release has added takes its default."""
    values: dict[str, Any] = {}
    for key, value in read_json(folder / RECORD)["settings"].items():
        values = merge(
            values, functools.reduce(lambda inner, name: {name: inner}, key.split(".")[::-1], value)
        )
    (phase,) = read_phases(values, {}, str(folder / RECORD))
    return settings_of(phase, Config.parse(values, folder / RECORD))


def _has_weights(folder: Path) -> bool:
    return any((folder / name).exists() for name in (MODEL, "resume.pth", "checkpoint.pth"))


def _refuse(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder}: {cause}. Name a new experiment with --enh_tag, or delete this folder")


def check_settings(exp: Path, phases: Sequence[Phase], config: Config, may_extend: bool) -> None:
    """Refuse a config other than the one that the weights in `exp` came from.

    With `may_extend`, the last phase begun may get higher limits, unless its learning rate depends on them.
    """
    wanted = {exp / phase.folder: phase for phase in phases}
    begun = {
        path.parent
        for path in (*exp.glob(RECORD), *exp.glob(f"phase*/{RECORD}"))
        if _has_weights(path.parent)
    }
    if not begun and _has_weights(exp) and may_extend:
        raise _refuse(exp, "holds a model that this recipe did not train")
    for folder in sorted(begun - wanted.keys()):
        raise _refuse(folder, "was trained as a phase that the config no longer has")
    ordered = [folder for folder in wanted if folder in begun]
    for folder in ordered:
        old, new = _recorded_settings(folder), settings_of(wanted[folder], config)
        changed = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
        raised = {key for key in LIMITS if _limit(new[key]) > _limit(old[key])}
        extends = may_extend and folder == ordered[-1] and new["scheduler"] != "warmupcosine"
        if changed and not (extends and raised.issuperset(changed)):
            shown = [f"{k} {json.dumps(old.get(k))} (now {json.dumps(new.get(k))})" for k in changed[:3]]
            more = f" and {len(changed) - 3} more differences" if len(changed) > 3 else ""
            raise _refuse(folder, f"was trained with {', '.join(shown)}{more}")


def _limit(value: float | None) -> float:
    return math.inf if value is None else value


def claim(folder: Path, settings: dict[str, Any], inputs: dict[str, str]) -> None:
    """Record what a phase trains with. `inputs` are digests of what it reads, by name."""
    if _has_weights(folder) and (folder / RECORD).exists():
        old = read_json(folder / RECORD)["inputs"]
        for name in inputs | old:
            if old.get(name) != inputs.get(name):
                raise _refuse(folder, f"its {name} changed after training began")
        if _recorded_settings(folder) == settings:
            return
        log.info("%s: the limits were raised, so training goes on", folder)
        (folder / MODEL).unlink(missing_ok=True)
    write_json(folder / RECORD, {"settings": settings, "inputs": inputs})


def drop_results(exp: Path, patterns: Sequence[str] = RESULTS) -> None:
    for path in [path for pattern in patterns for path in exp.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def keep_only_results_of(exp: Path, identity: str) -> None:
    """Delete the results and the pack if they are of other weights or settings than `identity` names."""
    stamp = exp / ".results_of"
    if not stamp.exists() or read_text(stamp) != identity:
        drop_results(exp)
        write_text(stamp, identity)
