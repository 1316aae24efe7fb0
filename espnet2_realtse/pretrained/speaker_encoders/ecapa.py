"""WeSpeaker's ECAPA-TDNN with global-context attentive pooling (Desplanques et al., Interspeech 2020)."""

import torch
from torch import Tensor, nn

from espnet2_realtse.padding import masked_mean, valid_mask
from espnet2_realtse.pretrained.fbank import Fbank
from espnet2_realtse.pretrained.speaker_encoders.base import (
    AttentivePooling,
    Encoding,
    MaskedBatchNorm,
    SpeakerEncoder,
)

SLICES = 8
BOTTLENECK = 128
POOLED_CHANNELS = 1536


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2)
        self.bn = MaskedBatchNorm(outputs)

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        return self.bn(self.conv(features).relu(), valid)


class _Res2(nn.Module):
    """Each slice of the channels also sees the previous slice's result. The last slice is copied."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        width = channels // SLICES
        self.convs = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation) for _ in range(SLICES - 1)
        )
        self.bns = nn.ModuleList(MaskedBatchNorm(width) for _ in range(SLICES - 1))

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        *slices, last = features.chunk(SLICES, dim=1)
        results: list[Tensor] = []
        for part, convolution, norm in zip(slices, self.convs, self.bns, strict=True):
            results.append(norm(convolution(part + results[-1] if results else part).relu(), valid))
        return torch.cat([*results, last], dim=1)


class _SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear1 = nn.Linear(channels, BOTTLENECK)
        self.linear2 = nn.Linear(BOTTLENECK, channels)

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        mean = masked_mean(features, valid, 2)[..., 0]
        return features * self.linear2(self.linear1(mean).relu()).sigmoid()[..., None]


class _Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.se_res2block = nn.ModuleList(
            [
                _Unit(channels, channels, 1),
                _Res2(channels, dilation),
                _Unit(channels, channels, 1),
                _SqueezeExcite(channels),
            ]
        )

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        change = features
        for layer in self.se_res2block:
            change = layer(change, valid)
        return features + change


class Ecapa(SpeakerEncoder):
    """Its frames are those of the last block, one every 10 ms."""

    def __init__(self, channels: int, embedding_size: int, mel_bins: int) -> None:
        super().__init__()
        self.embedding_size, self.frame_size = embedding_size, channels
        self.fbank = Fbank(mel_bins)
        self.layer1 = _Unit(mel_bins, channels, 5)
        self.layer2 = _Block(channels, dilation=2)
        self.layer3 = _Block(channels, dilation=3)
        self.layer4 = _Block(channels, dilation=4)
        self.conv = nn.Conv1d(3 * channels, POOLED_CHANNELS, 1)
        self.pool = AttentivePooling(POOLED_CHANNELS, BOTTLENECK)
        self.bn = MaskedBatchNorm(2 * POOLED_CHANNELS)
        self.linear = nn.Linear(2 * POOLED_CHANNELS, embedding_size)

    def encode(self, wave: Tensor, lengths: Tensor) -> Encoding:
        fbank, counts = self.fbank(wave, lengths)
        valid = valid_mask(counts, fbank.shape[1])[:, None]
        levels = [self.layer1(fbank.mT, valid)]
        for block in (self.layer2, self.layer3, self.layer4):
            levels.append(block(levels[-1], valid))
        pooled = self.pool(self.conv(torch.cat(levels[1:], dim=1)).relu(), valid)
        embedding = self.linear(self.bn(pooled[..., None], valid[..., :1])[..., 0])
        return Encoding(embedding, levels[-1].mT, valid[:, 0])
