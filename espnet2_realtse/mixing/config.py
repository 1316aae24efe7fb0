"""The `mixing` settings. Defaults are Table I and section II of the SonicAGI report, unless marked."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from espnet2_realtse.config import Probability, Range, Settings
from espnet2_realtse.errors import suggest

Route = Literal["simulated", "real", "conversation", "far_field"]
ROUTES: tuple[Route, ...] = get_args(Route)


def _between(low: float, high: float) -> AfterValidator:
    def check(values: tuple[float, ...]) -> tuple[float, ...]:
        if not all(low <= value <= high for value in values):
            raise ValueError(f"values must lie between {low:g} and {high:g}")
        return values

    return AfterValidator(check)


def _some_weight(weights: Any) -> Any:
    if not any(weights.values() if isinstance(weights, dict) else weights):
        raise ValueError("at least one weight must be above 0")
    return weights


Seconds = Annotated[Range, _between(0.1, 600)]
Pause = Annotated[Range, _between(0, 60)]
Decibels = Annotated[Range, _between(-100, 100)]
Weighted = AfterValidator(_some_weight)


class Augmentation(Settings):
    """How the sources of a simulated mixture are degraded."""

    reverb_probability: Probability = 1.0
    noise_probability: Probability = 0.6
    noise_snr_db: Decibels = (-5.0, 25.0)
    colour_probability: Probability = 0.0  # ours: a random equaliser for each source


class EnrollmentConfig(Augmentation):
    """The enrollment's length, and its degradation, which is drawn apart from the mixture's."""

    seconds: Seconds = (3.0, 15.0)
    reverb_probability: Probability = 0.5
    noise_probability: Probability = 0.5
    noise_snr_db: Decibels = (0.0, 20.0)


class RoomConfig(Settings):
    rt60: Annotated[Range, _between(0.05, 2.5)] = (0.1, 0.7)  # FRA-RIR's formulas hold within these bounds
    measured_probability: Probability = 0.0  # a measured response in place of a simulated one
    target: Literal["reverberant", "early", "direct"] = "reverberant"


class MeetingConfig(Settings):
    """How the real and far-field routes use meetings."""

    cross_enrollment_probability: Probability = 0.5
    cleaned_enrollment: bool = True  # from the mirror, where there is one
    degrade_enrollment: bool = False
    min_seconds: Annotated[float, Field(ge=0.1)] = 1.0  # ours: the shortest solo stretch in use
    margin_seconds: NonNegativeFloat = 0.1  # ours: kept clear of other speakers' turns


class ConversationConfig(Settings):
    """Turn-taking. MERL's report gives only the 30 s; the rest is ours."""

    seconds: Seconds = (10.0, 30.0)
    turn_seconds: Seconds = (1.0, 6.0)
    pause_seconds: Pause = (0.0, 1.0)
    hold_probability: Probability = 0.15  # the same speaker goes on after a pause
    overlap_probability: Probability = 0.5  # the next speaker starts early
    overlap_seconds: Pause = (0.2, 2.0)
    backchannel_probability: Probability = 0.3  # somebody speaks briefly during a turn
    backchannel_seconds: Seconds = (0.3, 1.0)


class MixingConfig(Settings):
    routes: Annotated[dict[Route, NonNegativeFloat], Weighted] = Field(
        default={"simulated": 0.5, "real": 0.5}
    )
    examples_per_epoch: PositiveInt = 20000
    chunk_seconds: Annotated[float, Field(ge=0.1, le=600)] = 3.0
    speaker_weights: Annotated[tuple[NonNegativeFloat, ...], Weighted] = (
        0,
        1,
        1,
        1,
    )  # of 1, 2, 3... speakers
    sir_db: Decibels = (-5.0, 10.0)
    gain_db: Annotated[Range, _between(-100, 0)] = (-12.0, 0.0)
    gain_probability: Probability = 1.0  # ours: the report calls the gain optional
    mixture: Augmentation = Augmentation()
    enrollment: EnrollmentConfig = EnrollmentConfig()
    room: RoomConfig = RoomConfig()
    meetings: MeetingConfig = MeetingConfig()
    conversation: ConversationConfig = ConversationConfig()

    # The rest is not in SonicAGI's report.
    absent_probability: Probability = 0.0
    partial_overlap_probability: Probability = 0.0
    short_clips: Literal["join", "pad"] = "join"
    speed_factors: Annotated[tuple[float, ...], Field(min_length=1), _between(0.5, 2)] = (1.0,)
    voice_colour_db: Annotated[NonNegativeFloat, Field(le=40)] = 0.0
    same_voice_probability: Probability = 0.0
    speaker_sampling: Literal["uniform", "duration"] = "uniform"
    same_corpus_probability: Probability = 0.0
    noise_weights: Annotated[dict[str, NonNegativeFloat], Weighted] | None = None  # by corpus
    colour_db: Annotated[PositiveFloat, Field(le=40)] = 6.0
    cache_megabytes: NonNegativeFloat = 512

    @field_validator("routes", mode="before")
    @classmethod
    def _refuse_unknown_routes(cls, routes: Any) -> Any:
        for name in routes if isinstance(routes, dict) else ():
            if name not in ROUTES:
                raise ValueError(f"unknown route {name!r}; {suggest(str(name), ROUTES)}")
        return routes

    @model_validator(mode="after")
    def _refuse_repeated_factors(self) -> Self:
        if len(set(self.speed_factors)) < len(self.speed_factors):
            raise ValueError("speed_factors: list each factor once, since each makes new speakers")
        return self

    @property
    def shares(self) -> dict[Route, float]:
        """The share of examples for each route in use, in the order of `ROUTES`."""
        total = sum(self.routes.values())
        return {route: self.routes[route] / total for route in ROUTES if self.routes.get(route)}
