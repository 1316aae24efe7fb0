"""Speech recognisers: sherpa-onnx transducers, as in the challenge, Whisper, and ESPnet ASR packs."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Literal, Self

import pydantic

from espnet2_realtse.audio import Wave
from espnet2_realtse.config import Settings

type Recognizer = Callable[[Sequence[Wave], str], list[str]]

SHORTEST = 3200  # samples that a clip is padded to: subsampling encoders fail on a handful of frames


class RecognizerSpec(Settings):
    """Each kind is a module here with `files(model)` and `load(model)`."""

    kind: Literal["whisper", "transducer", "espnet"] = "whisper"
    model: str = "openai/whisper-tiny"

    @pydantic.model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.kind != "whisper" and "model" not in self.model_fields_set:
            raise ValueError(f"{self.kind} needs 'model'")
        return self

    def _backend(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.kind}")

    def files(self) -> list[Path]:
        """The model's files, downloaded if need be."""
        return self._backend().files(self.model)


def load_recognizer(spec: RecognizerSpec) -> Recognizer:
    """A function from clips of any length, and their language's code, to raw text. Threads may share it."""
    return spec._backend().load(spec.model)
