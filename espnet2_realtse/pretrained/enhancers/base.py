"""What every enhancer is: a wave in, and a wave of the same length and timing out."""

from abc import ABC, abstractmethod
from typing import Literal, Self

import numpy as np
import pydantic

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.config import Settings
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import fingerprint

OVERLAP = SAMPLE_RATE  # samples over which one piece fades into the next


class EnhancerConfig(Settings):
    kind: Literal["espnet", "sherpa", "folder", "wiener"]
    """`wiener` is a classical noise suppressor with no weights, far weaker than a trained model."""
    model: str | None = None
    """An ESPnet pack (zip, folder or Hub name), a sherpa-onnx file, or the folder of ready-made audio."""
    rate: pydantic.PositiveInt = SAMPLE_RATE
    """The rate that an ESPnet model was trained at, which its pack does not record."""
    piece_seconds: float = pydantic.Field(30.0, ge=3)
    """Longer audio is enhanced in pieces, which bounds memory."""

    @pydantic.model_validator(mode="after")
    def _names_its_model(self) -> Self:
        if self.kind == "wiener" and self.model:
            raise ValueError("the kind 'wiener' takes no model")
        if self.kind != "wiener" and not self.model:
            raise ValueError(f"the kind {self.kind!r} needs a 'model'")
        return self


class Enhancer(ABC):
    def __init__(self, config: EnhancerConfig, content: object = None) -> None:
        self.config = config
        self.identity = fingerprint(config.model_dump(exclude={"model"}), content)
        """Changes whenever the settings or the model's files do: a key for cached results."""

    @abstractmethod
    def __call__(self, wave: Wave, name: str = "audio") -> Wave:
        """Enhance 16 kHz audio. `name` is its id, under which a ready-made folder keeps the result."""


class ModelEnhancer(Enhancer):
    """An enhancer that computes its result, piece by piece."""

    @abstractmethod
    def enhance_piece(self, piece: Wave) -> Wave:
        """Gets a second or more, not all of it silent. May return a little more or less than it gets."""

    def __call__(self, wave: Wave, name: str = "audio") -> Wave:
        size = to_samples(self.config.piece_seconds)
        fade = np.linspace(0, 1, OVERLAP, dtype=np.float32)
        enhanced = np.zeros(len(wave), np.float32)
        for start in range(0, max(len(wave) - OVERLAP, 1), size - OVERLAP):
            piece = wave[start : start + size].astype(np.float32)
            if piece.any():  # models that normalise their input divide silence by zero
                # The zeros push the end out of a model that drops its last, partial frame.
                result = self.enhance_piece(fit_length(piece, max(len(piece) + 1024, SAMPLE_RATE)))
                piece = fit_length(result, len(piece))
            if not np.isfinite(piece).all():
                raise InputError(f"{self.config.model}: gave NaN or infinite samples for {name}")
            if start:
                piece[:OVERLAP] = fade * piece[:OVERLAP] + (1 - fade) * enhanced[start : start + OVERLAP]
            enhanced[start : start + size] = piece
        return enhanced


def fit_length(wave: Wave, length: int) -> Wave:
    """Cut the end, or add zeros to it."""
    return np.pad(wave[:length], (0, max(length - len(wave), 0)))
