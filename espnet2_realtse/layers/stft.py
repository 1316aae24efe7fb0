"""The short-time Fourier transform as a stream: periodic Hann window, no scaling, always float32."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Stft(nn.Module):
    """Spectra are (batch, frames, bins, 2), real and imaginary. Frame t ends at sample (t + 1) * hop.

    Each direction keeps a tail of `delay` samples between calls, and their round trip lags by as much.
    """

    window: Tensor
    synthesis_window: Tensor

    def __init__(self, window: int, hop: int) -> None:
        super().__init__()
        self.size, self.hop = window, hop
        self.bins = window // 2 + 1
        self.delay = window - hop
        hann = torch.hann_window(window)
        overlap = hann.square().view(-1, hop).sum(0).repeat(window // hop)
        self.register_buffer("window", hann, persistent=False)
        self.register_buffer("synthesis_window", hann / overlap, persistent=False)

    def initial_tail(self, batch: int) -> Tensor:
        return self.window.new_zeros(batch, self.delay)

    def analyse(self, audio: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        """Turn a whole number of hops into as many frames."""
        audio = torch.cat([tail, audio], dim=1)
        frames = audio.unfold(1, self.size, self.hop) * self.window
        return torch.view_as_real(torch.fft.rfft(frames)), audio[:, -self.delay :]

    def synthesise(self, spectrum: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        """Overlap-add frames into as many hops."""
        frames = torch.fft.irfft(torch.view_as_complex(spectrum.float().contiguous()), n=self.size)
        audio = F.pad(tail, (0, spectrum.shape[1] * self.hop))
        for index, part in enumerate((frames * self.synthesis_window).split(self.hop, dim=2)):
            audio = audio + F.pad(part.flatten(1), (index * self.hop, self.delay - index * self.hop))
        return audio[:, : -self.delay], audio[:, -self.delay :]
