"""The `targets` settings. Thresholds are MERL's, as a summary of the full report gives them."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, model_validator

from espnet2_realtse.config import Settings
from espnet2_realtse.pretrained.enhancers import EnhancerConfig
from espnet2_realtse.pretrained.recognizers import RecognizerSpec
from espnet2_realtse.pretrained.similarity import EmbedderSpec


class CleaningConfig(Settings):
    """An enhanced utterance is kept if it exceeds both thresholds."""

    min_similarity: Annotated[float, Field(ge=-1, lt=1)] = 0.85  # cosine, before against after
    min_dnsmos: Annotated[float, Field(ge=0, lt=5)] = 3.0  # OVRL, after
    embedder: EmbedderSpec = EmbedderSpec()


class ProjectionConfig(Settings):
    taps: Annotated[int, Field(ge=16, le=16000)] = 160
    max_offset_seconds: Annotated[float, Field(gt=0, le=5)] = 0.25  # ours: between the two recordings
    context_seconds: NonNegativeFloat = 2.0  # ours: the speaker's turns this near help to fit a turn
    min_peak: NonNegativeFloat = 8.0  # ours: of the cross-correlation; unrelated speech reaches about 6
    recognizer: RecognizerSpec | None = RecognizerSpec(model="openai/whisper-small")
    max_error: NonNegativeFloat = 0.3
    max_error_by_corpus: dict[str, NonNegativeFloat] = Field(default={"chime6": 0.5})


class TargetsConfig(Settings):
    enhancer: EnhancerConfig | None = None
    device: str = "cpu"  # of the enhancer and DNSMOS
    mirror: bool = False
    cleaning: CleaningConfig | None = None
    projection: ProjectionConfig | None = None

    @model_validator(mode="after")
    def _has_its_enhancer(self) -> Self:
        for part in ("mirror", "cleaning", "projection"):
            if getattr(self, part) and self.enhancer is None:
                raise ValueError(f"{part} needs an 'enhancer'")
        if self.projection and self.enhancer and self.enhancer.kind == "folder":
            raise ValueError("projection enhances audio of its own making, which a ready-made folder lacks")
        return self
