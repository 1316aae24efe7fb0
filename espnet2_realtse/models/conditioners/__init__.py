"""Speaker cues. A conditioner turns the enrollment into a cue once, and fuses it frame by frame."""

from espnet2_realtse.models.conditioners.conditioner import Conditioner
from espnet2_realtse.models.conditioners.config import ConditionerConfig, cue_defaults

__all__ = ["Conditioner", "ConditionerConfig", "cue_defaults"]
