"""The settings of the speaker cues."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveFloat, PositiveInt

from espnet2_realtse.config import Settings, merge
from espnet2_realtse.pretrained.speaker_encoders import ARCHITECTURES


class EncoderConfig(Settings):
    """The speaker encoder behind the embedding and the context."""

    architecture: Literal["small", "resnet34", "ecapa512", "ecapa1024"] = "resnet34"
    pretrained: str | None = "auto"
    """A WeSpeaker folder or Hub name. `auto` is the architecture's VoxCeleb model, if it has one."""
    frozen: bool | None = None
    """By default a pretrained encoder is frozen, and any other is trained along."""
    embedding_size: PositiveInt | None = None
    """By default 256 for ResNet-34, and 192 for the others."""
    mel_bins: int = pydantic.Field(default=80, ge=8, le=120)

    # The small encoder only.
    width: int = pydantic.Field(default=128, ge=2)
    layers: pydantic.NonNegativeInt = 3
    remove_mean: bool = False
    """Subtract each mel bin's mean. That hides the microphone, but also much of the voice."""

    @property
    def weights(self) -> str | None:
        """The folder or Hub name that a fresh training run starts from."""
        if self.pretrained != "auto":
            return self.pretrained
        return None if self.architecture == "small" else ARCHITECTURES[self.architecture].hub_name

    @property
    def is_frozen(self) -> bool:
        return self.weights is not None if self.frozen is None else self.frozen

    @pydantic.model_validator(mode="after")
    def _small_is_trained_along(self) -> Self:
        if self.architecture == "small" and self.weights is not None:
            raise ValueError("the small encoder has no pretrained weights; set 'pretrained: null'")
        return self


class EmbeddingConfig(Settings):
    fusion: Literal["film", "multiply"] = "film"


class TfMapConfig(Settings):
    sharpness: PositiveFloat = 1.0
    """Scales the similarities of frames before the softmax. WeSep leaves them unscaled."""


class ContextConfig(Settings):
    heads: PositiveInt = 2


class CrossAttentionConfig(Settings):
    heads: PositiveInt = 4
    query_size: PositiveInt = 512
    """Numbers in a head's query, rounded up to a multiple of the bands."""
    gated: bool = False
    """Ours: what is heard scales the features, besides being added to them."""
    other_speeds: tuple[Annotated[float, pydantic.Field(ge=0.5, le=2)], ...] = ()
    """Ours: except in training, the enrollment is also heard at these speeds, and so at more pitches."""


class ConditionerConfig(Settings):
    """A part is off when null or false. The default is SonicAGI's online cue: a frozen ResNet-34 and FiLM."""

    encoder: EncoderConfig | None = EncoderConfig()
    """Null where neither the embedding nor the context reads it."""
    embedding: EmbeddingConfig | None = EmbeddingConfig()
    tfmap: TfMapConfig | None = None
    context: ContextConfig | None = None
    cross_attention: CrossAttentionConfig | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _read_switches(cls, parts: Any) -> Any:
        if not isinstance(parts, dict):
            return parts
        parts = {
            name: {} if part is True else None if part is False else part for name, part in parts.items()
        }
        if parts.get("embedding", {}) is None and parts.get("context") is None:
            parts["encoder"] = None
        return parts

    @pydantic.model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not (self.embedding or self.context or self.tfmap or self.cross_attention):
            raise ValueError("no cue is on; set embedding, tfmap, context or cross_attention")
        if (self.embedding or self.context) and not self.encoder:
            raise ValueError("embedding and context need an encoder")
        return self


def cue_defaults(**defaults: dict[str, Any] | None) -> pydantic.BeforeValidator:
    """For an extractor whose paper has other cues: the user's settings change `defaults` key by key."""

    def fill(parts: Any) -> Any:
        if not isinstance(parts, dict):
            return parts
        return merge(defaults, {name: {} if part is True else part for name, part in parts.items()})

    return pydantic.BeforeValidator(fill)
