"""Our own speaker encoder, small enough to be trained along with the extractor on a CPU."""

import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.models.conditioners.config import EncoderConfig
from espnet2_realtse.padding import masked_mean, valid_mask
from espnet2_realtse.pretrained.fbank import Fbank
from espnet2_realtse.pretrained.speaker_encoders.base import AttentivePooling, Encoding, SpeakerEncoder

FLOOR = 1e-4  # 40 dB below the mean energy, so that digital silence looks like a quiet room
LOG_DEVIATION = 2.5  # about that of speech above the floor


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, dilation: int) -> None:
        super().__init__()
        padding = kernel // 2 * dilation
        self.convolution = nn.Conv1d(inputs, outputs, kernel, padding=padding, dilation=dilation)
        self.norm = nn.LayerNorm(outputs)

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        return self.norm(self.convolution(features * valid).relu().mT).mT


class SmallEncoder(SpeakerEncoder):
    """Log-mel, residual dilated convolutions and attentive pooling. The input's level has no effect."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = self.frame_size = config.width
        self.embedding_size = config.embedding_size or 192
        self.mean_axes = 2 if config.remove_mean else (1, 2)
        self.fbank = Fbank(config.mel_bins)
        self.first = _Unit(config.mel_bins, width, kernel=5, dilation=1)
        self.layers = nn.ModuleList(_Unit(width, width, 3, dilation=2 + i) for i in range(config.layers))
        self.pooling = AttentivePooling(width, width // 2)
        self.projection = nn.Linear(2 * width, self.embedding_size)

    def encode(self, wave: Tensor, lengths: Tensor) -> Encoding:
        energies, counts = self.fbank.energies(wave, lengths)
        energies, valid = energies.mT, valid_mask(counts, energies.shape[1])[:, None]
        features = (energies / masked_mean(energies, valid, (1, 2)).clamp(min=1e-6) + FLOOR).log()
        features = (features - masked_mean(features, valid, self.mean_axes)) / LOG_DEVIATION
        features = self.first(features, valid)
        for layer in self.layers:
            features = features + layer(features, valid)
        embedding = self.projection(self.pooling(features, valid))
        return Encoding(F.layer_norm(embedding.float(), (self.embedding_size,)), features.mT, valid[:, 0])
