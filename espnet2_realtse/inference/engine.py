"""What inference needs of a model, whether PyTorch or onnxruntime runs it."""

from typing import Any, Protocol

from espnet2_realtse.audio import Wave


class Engine(Protocol):
    """`models.base.Extractor` for one recording, on NumPy arrays. Cues and states are the engine's own."""

    block_size: int | None
    delay: int
    step_size: int
    """The most samples that one call should take: some blocks, or the window of an offline model."""

    def enroll(self, wave: Wave) -> Any: ...

    def initial_state(self) -> Any: ...

    def step(self, audio: Wave, cue: Any, state: Any) -> tuple[Wave, Any]: ...

    def finish(self, audio: Wave, cue: Any, state: Any) -> Wave: ...

    def identity(self) -> str:
        """A fingerprint of all that decides the output."""
