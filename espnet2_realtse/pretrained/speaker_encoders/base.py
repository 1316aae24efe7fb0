"""What speaker encoders share. Inside them, channels are the second axis and frames the last."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.padding import masked_mean, masked_softmax

VARIANCE_FLOOR = 1e-7


class Encoding(NamedTuple):
    embedding: Tensor  # (batch, embedding_size)
    frames: Tensor  # (batch, frames, frame_size)
    valid: Tensor  # (batch, frames), false in the padding


class SpeakerEncoder(nn.Module, ABC):
    """Takes 16 kHz audio (batch, samples), padded on the right. No result depends on the padding."""

    embedding_size: int
    frame_size: int

    @abstractmethod
    def encode(self, wave: Tensor, lengths: Tensor) -> Encoding: ...

    def forward(self, wave: Tensor, lengths: Tensor) -> Tensor:
        return self.encode(wave, lengths).embedding


class MaskedBatchNorm(nn.BatchNorm1d):
    """Learns no statistics from the padding, and zeroes it, as the next convolution expects of an edge."""

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:  # type: ignore[override]
        """`valid` is (batch, 1, frames), or (batch, 1, 1, frames) for features with a frequency axis."""
        if self.training:
            last = features.movedim(1, -1)
            chosen = valid[:, 0].expand(last.shape[:-1])
            if len(rows := last[chosen]) > 1:  # one row has no variance
                return torch.zeros_like(last).index_put((chosen,), super().forward(rows)).movedim(-1, 1)
        statistics = self.running_mean, self.running_var
        return F.batch_norm(features, *statistics, self.weight, self.bias, eps=self.eps) * valid


def statistics(features: Tensor, valid: Tensor) -> Tensor:
    """Means, then unbiased deviations, over time: (batch, channels, frames) to (batch, 2 * channels, 1)."""
    mean = masked_mean(features, valid, 2)
    count = valid.sum(2, keepdim=True)
    variance = masked_mean((features - mean).square(), valid, 2) * count / (count - 1).clamp(min=1)
    return torch.cat([mean, (variance + VARIANCE_FLOOR).sqrt()], dim=1)


class AttentivePooling(nn.Module):
    """Weighted means and deviations over time, with weights per channel that see the whole utterance."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.linear1 = nn.Conv1d(3 * channels, hidden, 1)
        self.linear2 = nn.Conv1d(hidden, channels, 1)

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        # The utterance's statistics are the same in every frame, so their share is computed once.
        local, whole = self.linear1.weight.tensor_split([features.shape[1]], dim=1)
        hidden = F.conv1d(features, local) + F.conv1d(statistics(features, valid), whole, self.linear1.bias)
        weights = masked_softmax(self.linear2(hidden.tanh()), valid)
        mean = (weights * features).sum(2)
        variance = (weights * (features - mean[..., None]).square()).sum(2)
        return torch.cat([mean, variance.clamp(min=VARIANCE_FLOOR).sqrt()], dim=1)
