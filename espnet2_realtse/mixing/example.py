"""What every route returns."""

from dataclasses import dataclass
from typing import Any

from espnet2_realtse.audio import Wave
from espnet2_realtse.mixing.config import Route


@dataclass(frozen=True)
class Example:
    """A mixture and its targets, all of one length, and an enrollment."""

    mixture: Wave
    enrollment: Wave
    target: Wave
    cleaned_target: Wave  # from the cleaned mirror if `has_cleaned`, otherwise the target itself
    route: Route
    has_cleaned: bool
    target_present: bool
    speaker: int  # the enrolled voice, below `Mixer.speaker_count`; -1 for a voice from a meeting
    drawn: dict[str, Any]  # what was drawn, as JSON-like values

    @property
    def simulated(self) -> bool:
        """Whether the mixture was made from single-speaker speech, so that the target is clean and exact."""
        return self.route in ("simulated", "conversation")
