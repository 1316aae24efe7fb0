"""WeSpeaker's ResNet-34 with statistics pooling (Wang et al., ICASSP 2023)."""

from torch import Tensor, nn

from espnet2_realtse.padding import valid_mask
from espnet2_realtse.pretrained.fbank import Fbank
from espnet2_realtse.pretrained.speaker_encoders.base import (
    Encoding,
    MaskedBatchNorm,
    SpeakerEncoder,
    statistics,
)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = MaskedBatchNorm(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = MaskedBatchNorm(outputs)
        self.shortcut = nn.ModuleList()
        if stride > 1:
            self.shortcut += [nn.Conv2d(inputs, outputs, 1, stride, bias=False), MaskedBatchNorm(outputs)]

    def forward(self, features: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        valid = valid[..., :: self.stride]
        change = self.bn2(self.conv2(self.bn1(self.conv1(features), valid).relu()), valid)
        if self.shortcut:
            convolution, norm = self.shortcut
            features = norm(convolution(features), valid)
        return (features + change).relu(), valid


def _stage(inputs: int, outputs: int, blocks: int) -> nn.ModuleList:
    first = _Block(inputs, outputs, stride=outputs // inputs)
    return nn.ModuleList([first, *(_Block(outputs, outputs, stride=1) for _ in range(blocks - 1))])


class ResNet34(SpeakerEncoder):
    """Its frames are those of the last block, one every 80 ms."""

    def __init__(self, embedding_size: int, mel_bins: int) -> None:
        super().__init__()
        self.embedding_size, self.frame_size = embedding_size, 256 * -(-mel_bins // 8)
        self.fbank = Fbank(mel_bins)
        self.conv1 = nn.Conv2d(1, 32, 3, padding=1, bias=False)
        self.bn1 = MaskedBatchNorm(32)
        self.layer1 = _stage(32, 32, blocks=3)
        self.layer2 = _stage(32, 64, blocks=4)
        self.layer3 = _stage(64, 128, blocks=6)
        self.layer4 = _stage(128, 256, blocks=3)
        self.seg_1 = nn.Linear(2 * self.frame_size, embedding_size)

    def encode(self, wave: Tensor, lengths: Tensor) -> Encoding:
        fbank, counts = self.fbank(wave, lengths)
        valid = valid_mask(counts, fbank.shape[1])[:, None, None]
        features = self.bn1(self.conv1(fbank.mT[:, None]), valid).relu()
        for block in (*self.layer1, *self.layer2, *self.layer3, *self.layer4):
            features, valid = block(features, valid)
        features, valid = features.flatten(1, 2), valid[:, 0]
        return Encoding(self.seg_1(statistics(features, valid)[..., 0]), features.mT, valid[:, 0])
