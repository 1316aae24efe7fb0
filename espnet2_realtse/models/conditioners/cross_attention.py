"""USEF's cue: each mixture frame attends to the enrollment's frames (Zeng and Li, TASLP 2025)."""

from torch import Tensor, nn

from espnet2_realtse.errors import InputError
from espnet2_realtse.layers.attention import FrameProjection, attend, join_heads
from espnet2_realtse.models.base import Cue
from espnet2_realtse.models.conditioners.config import CrossAttentionConfig
from espnet2_realtse.padding import valid_mask


class CrossAttention(nn.Module):
    """A whole frame is one token. With a signal's own frames as the enrollment, it is TF-GridNet's attention."""

    def __init__(self, config: CrossAttentionConfig, channels: int, bands: int) -> None:
        super().__init__()
        heads, width = config.heads, -(-config.query_size // bands)
        if channels % heads:
            raise InputError(f"conditioner.cross_attention: {heads} heads do not divide {channels} channels")
        self.bands = bands
        self.query = FrameProjection(channels, heads, width, bands)
        self.key = FrameProjection(channels, heads, width, bands)
        self.value = FrameProjection(channels, heads, channels // heads, bands)
        self.output = FrameProjection(channels, 1, channels, bands)

    def enroll(self, features: Tensor, counts: Tensor) -> Cue:
        valid = valid_mask(counts.clamp(min=1), features.shape[1])
        keys, values = self.key(features), self.value(features)
        return {"attention_keys": keys, "attention_values": values, "attention_valid": valid}

    def forward(self, features: Tensor, cue: Cue) -> Tensor:
        visible = cue["attention_valid"][:, None, None]
        heard = attend(self.query(features), cue["attention_keys"], cue["attention_values"], visible)
        return join_heads(self.output(join_heads(heard, self.bands)), self.bands)
