"""What inference needs of a model, whether PyTorch or onnxruntime runs it."""

from typing import Any, Protocol

from espnet2_realtse.audio import Wave, to_samples

_WINDOW = to_samples(32)  # the challenge's clips last up to 30 s


def enrollment_seconds(cross_attention: bool, context: bool) -> int:
    """The challenge's longest enrollment, or less for a cue that keeps much of every frame."""
    return 15 if cross_attention else 30 if context else 60


def window_size(features_per_sample: float, most_features: float) -> int:
    """Samples for which an offline model's feature map stays within `most_features` numbers."""
    return min(_WINDOW, to_samples(max(most_features / features_per_sample // to_samples(1), 2)))


class Engine(Protocol):
    """`models.base.Extractor` for one recording, on NumPy arrays. Cues and states are the engine's own."""

    block_size: int | None
    delay: int
    step_size: int
    """The most samples that one call should take: some blocks, or the window of an offline model."""
    enrollment_seconds: int
    """The most of an enrollment that the model should hear."""

    def enroll(self, wave: Wave) -> Any: ...

    def initial_state(self) -> Any: ...

    def step(self, audio: Wave, cue: Any, state: Any) -> tuple[Wave, Any]: ...

    def finish(self, audio: Wave, cue: Any, state: Any) -> Wave: ...

    def identity(self) -> str:
        """A fingerprint of all that decides the output."""
