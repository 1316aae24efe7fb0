"""Which models judge the output: the challenge's own, portable ones, or those of a YAML file."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic

from espnet2_realtse.config import Settings, parse_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, read_text
from espnet2_realtse.pairs import Pair
from espnet2_realtse.pretrained.activity import FIRERED_HUB_NAME, DetectorSpec
from espnet2_realtse.pretrained.download import model_name
from espnet2_realtse.pretrained.recognizers import RecognizerSpec
from espnet2_realtse.pretrained.similarity import EmbedderSpec

type Spec = RecognizerSpec | DetectorSpec | EmbedderSpec

ANY_LANGUAGE = "default"

_SHERPA = "https://github.com/k2-fsa/sherpa-onnx/releases/download/asr-models/sherpa-onnx-zipformer"
_WESPEAKER = "https://wespeaker-1256283475.cos.ap-shanghai.myqcloud.com/models"
PRESETS: dict[str, dict[str, Any]] = {
    "official": {
        "recognizer": {
            "en": {"kind": "transducer", "model": f"{_SHERPA}-gigaspeech-2023-12-12.tar.bz2"},
            "zh": {"kind": "transducer", "model": f"{_SHERPA}-multi-zh-hans-2023-9-2.tar.bz2"},
        },
        "activity": {"kind": "fireredvad", "model": FIRERED_HUB_NAME},
        "similarity": {
            "en": {"kind": "wespeaker", "model": f"{_WESPEAKER}/voxceleb/voxceleb_resnet34_LM.onnx"},
            "zh": {"kind": "wespeaker", "model": f"{_WESPEAKER}/cnceleb/cnceleb_resnet34_LM.onnx"},
        },
    },
    "portable": {
        "recognizer": {"kind": "whisper"},
        "activity": {"kind": "silero"},
        "similarity": {"kind": "resemblyzer"},
    },
}


class Judges(Settings):
    """None, or False, switches a judge off."""

    recognizer: dict[str, RecognizerSpec] | None  # by language
    activity: DetectorSpec | None
    similarity: dict[str, EmbedderSpec] | None  # by language
    quality: bool = True  # DNSMOS

    @pydantic.field_validator("recognizer", "activity", "similarity", "quality", mode="before")
    @classmethod
    def _expand(cls, value: Any, field: pydantic.ValidationInfo) -> Any:
        if value is None or value is False:
            return False if field.field_name == "quality" else None
        by_language = field.field_name in ("recognizer", "similarity")
        if by_language and isinstance(value, dict) and {"kind", "model"} & value.keys():
            return {ANY_LANGUAGE: value}
        return value

    def recognizer_for(self, language: str) -> RecognizerSpec | None:
        return _for_language(self.recognizer, language, "recognizer")

    def similarity_for(self, language: str) -> EmbedderSpec | None:
        return _for_language(self.similarity, language, "similarity judge")

    def needed(self, pairs: Iterable[Pair]) -> Iterator[tuple[str, str, Spec]]:
        """(role, language, spec) of each model that has something to judge, with repeats."""
        for pair in pairs:
            specs: dict[str, Spec | None] = {
                "recognizer": None if pair.transcript is None else self.recognizer_for(pair.language),
                "activity": None if pair.activity is None else self.activity,
                "similarity": self.similarity_for(pair.language),
            }
            yield from ((role, pair.language, spec) for role, spec in specs.items() if spec)


def _for_language[S](specs: Mapping[str, S] | None, language: str, role: str) -> S | None:
    if not specs:
        return None
    if (spec := specs.get(language) or specs.get(ANY_LANGUAGE)) is None:
        raise InputError(
            f"the judges have no {role} for the language {language!r}, only for {', '.join(specs)};"
            " name one in a judges file, or choose --judges portable"
        )
    return spec


def spec_name(spec: Spec) -> str:
    return f"{spec.kind} ({model_name(spec.model)})" if spec.model else spec.kind


def is_official(role: str, language: str, spec: Spec) -> bool:
    """Going by the name of the file or folder: the organisers publish no checksums."""
    official = PRESETS["official"][role]
    if role == "activity":  # there is one FireRedVAD, whatever its folder is called
        return spec.kind == official["kind"]
    return language in official and spec_name(spec) == spec_name(type(spec)(**official[language]))


def _with_models(values: Any, locate: Any) -> Any:
    """Apply `locate` to every `model` in nested settings."""
    if not isinstance(values, dict):
        return values
    return {
        key: locate(value) if key == "model" and isinstance(value, str) else _with_models(value, locate)
        for key, value in values.items()
    }


def _read_judges(path: Path) -> dict[str, Any]:
    values = parse_yaml(read_text(path), path)
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected 'key: value' lines")
    if (base := values.pop("base", "portable")) not in list(PRESETS):
        raise InputError(f"{path}: base is 'official' or 'portable', not {base!r}")
    beside = path.absolute().parent
    return PRESETS[base] | _with_models(
        values, lambda name: str(beside / name) if (beside / name).exists() else name
    )


def load_judges(name: PathLike) -> Judges:
    """`official`, `portable`, a folder of the official models, or a YAML file. No model is read yet."""
    if name in PRESETS:
        return Judges.parse(PRESETS[str(name)], name)
    path = Path(name).expanduser()
    if path.is_dir():
        values = _with_models(PRESETS["official"], lambda source: str(path.absolute() / model_name(source)))
        return Judges.parse(values, path)
    if not path.exists():
        raise InputError(f"{name}: the judges are 'official', 'portable', a folder of models or a YAML file")
    return Judges.parse(_read_judges(path), path)


def fetch_judges(judges: Judges, pairs: Iterable[Pair]) -> dict[Spec, list[Path]]:
    """Download, once, the models that `pairs` need, and give the files of each."""
    files = {}
    for role, language, spec in dict.fromkeys(judges.needed(pairs)):
        try:
            files[spec] = spec.files()
        except InputError as error:
            advice = f"name another {role} model in a judges file, or switch it off there (docs/scoring.md)"
            if is_official(role, language, spec):
                advice = (
                    f"put {model_name(spec.model or FIRERED_HUB_NAME)} and the other official models"
                    " in a folder (docs/scoring.md) and pass --judges FOLDER, or choose --judges portable"
                )
            raise InputError(f"{error}. To go on, {advice}") from error
    return files
