"""USEF's cue: each mixture frame attends to the enrollment's frames (Zeng and Li, TASLP 2025)."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.audio import to_samples
from espnet2_realtse.errors import InputError
from espnet2_realtse.layers.frame_attention import FrameAttention
from espnet2_realtse.models.base import Cue
from espnet2_realtse.models.conditioners.config import CrossAttentionConfig
from espnet2_realtse.padding import valid_mask

type Encode = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""An extractor's own encoder: audio and lengths to (batch, frames, bands, channels) and counts of frames."""

_REACH = 16  # Samples on each side that the resampling reads.
_MOST_COPIED = to_samples(5)  # A longer enrollment covers its pitches, and each frame slows a stream.


def _at_speed(wave: Tensor, lengths: Tensor, speed: float) -> tuple[Tensor, Tensor]:
    """Resample by a windowed sinc. As a convolution it runs on any device, and in an export."""
    taken, given = Fraction(speed).limit_denominator(100).as_integer_ratio()
    offsets = np.arange(-_REACH, taken + _REACH) - np.arange(given)[:, None, None] * taken / given
    cutoff = min(given / taken, 1)
    taps = cutoff * np.sinc(cutoff * offsets) * np.cos(np.pi / 2 * np.clip(offsets / _REACH, -1, 1)) ** 2
    padded = F.pad(wave * valid_mask(lengths, wave.shape[1]), (_REACH, taken + _REACH))
    phases = F.conv1d(padded[:, None], torch.from_numpy(taps).to(wave), stride=taken)
    return phases.mT.flatten(1), lengths * given // taken


def _frames(encode: Encode, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The features, and which of their frames are valid."""
    features, counts = encode(wave, lengths)
    return features, valid_mask(counts.clamp(min=1), features.shape[1])


class CrossAttention(nn.Module):
    """Needs no speaker encoder: both signals pass through the extractor's own."""

    def __init__(self, config: CrossAttentionConfig, channels: int, bands: int) -> None:
        super().__init__()
        if channels % config.heads:
            raise InputError(f"cross_attention: {config.heads} heads do not divide {channels} channels")
        self.attention = FrameAttention(channels, bands, config.heads, config.query_size)
        self.other_speeds = config.other_speeds

    def enroll(self, wave: Tensor, lengths: Tensor, encode: Encode) -> Cue:
        start = wave[:, :_MOST_COPIED], lengths.clamp(max=_MOST_COPIED)
        copies = [_at_speed(*start, speed) for speed in self.other_speeds if not self.training]
        features, valid = _frames(encode, wave, lengths)
        if copies:  # USEF's features are too large to copy for nothing
            parts = (features, valid), *(_frames(encode, *copy) for copy in copies)
            features, valid = (torch.cat(part, dim=1) for part in zip(*parts, strict=True))
        keys, values = self.attention.memorise(features)
        return {"attention_keys": keys, "attention_values": values, "attention_valid": valid}

    def forward(self, features: Tensor, cue: Cue) -> Tensor:
        return self.attention(
            features, cue["attention_keys"], cue["attention_values"], cue["attention_valid"]
        )
