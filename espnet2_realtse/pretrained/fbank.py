"""Kaldi's log-mel filterbank as WeSpeaker computes it, batched and differentiable."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.padding import masked_mean, valid_mask

WINDOW, HOP, FFT_SIZE = 400, 160, 512
LOWEST_HZ = 20.0
PREEMPHASIS = 0.97


def _mel_filters(count: int) -> Tensor:
    """(FFT bins, count) triangles, evenly spaced on Kaldi's mel scale."""
    hertz = torch.cat([torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE), torch.tensor([LOWEST_HZ])])
    mel = torch.log1p(hertz.double() / 700)
    bins, lowest = mel[:-1], mel[-1]
    spacing = (bins[-1] - lowest) / (count + 1)
    centres = lowest + spacing * torch.arange(1, count + 1)
    return (1 - (bins[:, None] - centres).abs() / spacing).clamp(min=0).float()


class Fbank(nn.Module):
    """25 ms Hamming frames every 10 ms of 16 kHz audio, whole frames only, without dither."""

    window: Tensor
    filters: Tensor

    def __init__(self, mel_bins: int = 80) -> None:
        super().__init__()
        self.register_buffer("window", torch.hamming_window(WINDOW, periodic=False), persistent=False)
        self.register_buffer("filters", _mel_filters(mel_bins), persistent=False)

    def energies(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Mel energies (batch, frames, bins) of 16-bit-scaled samples, and each item's count of frames.

        An item shorter than a frame is filled up with silence.
        """
        wave = torch.where(valid_mask(lengths, wave.shape[1]), wave.float() * 32768, 0.0)
        lack = (WINDOW - wave.shape[1]) * (wave.shape[1] < WINDOW)  # `max` would be frozen in an export
        frames = F.pad(wave, (0, lack)).unfold(1, WINDOW, HOP)
        frames = frames - frames.mean(2, keepdim=True)
        frames = frames - PREEMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=2)
        spectrum = torch.fft.rfft(F.pad(frames * self.window, (0, FFT_SIZE - WINDOW)))
        with torch.autocast(wave.device.type, enabled=False):
            energies = torch.view_as_real(spectrum).square().sum(3) @ self.filters
        return energies, (lengths - WINDOW).clamp(min=0) // HOP + 1

    def forward(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Log energies less each bin's mean over time, zero in the padding; and the counts of frames."""
        energies, counts = self.energies(wave, lengths)
        features = energies.clamp(min=torch.finfo(torch.float32).eps).log()
        valid = valid_mask(counts, features.shape[1])[..., None]
        return (features - masked_mean(features, valid, 1)) * valid, counts
