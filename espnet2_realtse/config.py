"""Typed settings, and the YAML files that hold them."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import yaml

from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.files import PathLike, read_text


def _ascending[T: (int, float)](bounds: tuple[T, T]) -> tuple[T, T]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
Range = Annotated[tuple[float, float], pydantic.AfterValidator(_ascending)]
IntRange = Annotated[tuple[int, int], pydantic.AfterValidator(_ascending)]


class Settings(pydantic.BaseModel):
    """Base of all settings: frozen, and an unknown key is an error that names the nearest known one."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {suggest(str(key), cls.model_fields)}")
        return values

    @classmethod
    def parse(cls, values: object, source: object) -> Self:
        """Check `values`. An error starts with `source`, which says where they came from."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["type"] not in ("value_error", "missing"):
                cause += f", not {fault['input']!r}"
            place = ".".join(map(str, fault["loc"]))
            raise InputError(": ".join(filter(None, (str(source), place, cause)))) from error


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which plain YAML silently keeps the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse_yaml(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}:{line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from error


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Apply `changes` to `base`. Mappings merge key by key; anything else, lists and null too, replaces.

    ESPnet pairs a choice `x` with its settings `x_conf`. Changing the choice drops the old one's settings.

    >>> merge({"optim": {"lr": 1, "eps": 2}}, {"optim": {"lr": 3}})
    {'optim': {'lr': 3, 'eps': 2}}
    >>> merge({"optim": "sgd", "optim_conf": {"momentum": 0.9}}, {"optim": "adam"})
    {'optim': 'adam'}
    """
    outdated = {f"{key}_conf" for key, value in changes.items() if base.get(key, value) != value}
    merged = {key: value for key, value in base.items() if key not in outdated}
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def load_yaml(path: PathLike, _variants: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Read a mapping. With `base: other.yaml`, relative to this file, it states only what differs."""
    path = Path(path)
    if path.resolve() in _variants:
        raise InputError(f"{path}: is its own base")
    values = parse_yaml(read_text(path), path)
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected 'key: value' lines")
    if (base := values.pop("base", None)) is None:
        return values
    return merge(load_yaml(path.resolve().parent / str(base), (*_variants, path.resolve())), values)
