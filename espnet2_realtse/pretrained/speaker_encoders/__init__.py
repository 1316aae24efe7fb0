"""WeSpeaker's ResNet-34 and ECAPA-TDNN, with its tensor names, so that its checkpoints load unchanged."""

from espnet2_realtse.pretrained.speaker_encoders.base import SpeakerEncoder
from espnet2_realtse.pretrained.speaker_encoders.wespeaker import (
    ARCHITECTURES,
    describe_wespeaker,
    load_wespeaker,
)

__all__ = ["ARCHITECTURES", "SpeakerEncoder", "describe_wespeaker", "load_wespeaker"]
