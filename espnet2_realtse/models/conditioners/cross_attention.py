"""USEF's cue: each mixture frame attends to the enrollment's frames (Zeng and Li, TASLP 2025)."""

from torch import Tensor, nn

from espnet2_realtse.errors import InputError
from espnet2_realtse.layers.frame_attention import FrameAttention
from espnet2_realtse.models.base import Cue
from espnet2_realtse.models.conditioners.config import CrossAttentionConfig
from espnet2_realtse.padding import valid_mask


class CrossAttention(nn.Module):
    """Needs no speaker encoder: both signals pass through the extractor's own."""

    def __init__(self, config: CrossAttentionConfig, channels: int, bands: int) -> None:
        super().__init__()
        if channels % config.heads:
            raise InputError(f"cross_attention: {config.heads} heads do not divide {channels} channels")
        self.attention = FrameAttention(channels, bands, config.heads, config.query_size)

    def enroll(self, features: Tensor, counts: Tensor) -> Cue:
        keys, values = self.attention.memorise(features)
        valid = valid_mask(counts.clamp(min=1), features.shape[1])
        return {"attention_keys": keys, "attention_values": values, "attention_valid": valid}

    def forward(self, features: Tensor, cue: Cue) -> Tensor:
        return self.attention(
            features, cue["attention_keys"], cue["attention_values"], cue["attention_valid"]
        )
