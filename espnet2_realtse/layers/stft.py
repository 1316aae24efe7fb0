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

    @staticmethod
    def check_sizes(window: int, hop: int) -> None:
        if window % (2 * hop):
            raise ValueError("window must be a multiple of twice the hop")

    def initial_tail(self, batch: int) -> Tensor:
        return self.window.new_zeros(batch, self.delay)

    def _transform(self, audio: Tensor) -> Tensor:
        frames = audio.unfold(1, self.size, self.hop) * self.window
        return torch.view_as_real(torch.fft.rfft(frames))

    def _overlap_add(self, frames: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        audio = F.pad(tail, (0, frames.shape[1] * self.hop))
        for index, part in enumerate((frames * self.synthesis_window).split(self.hop, dim=2)):
            audio = audio + F.pad(part.flatten(1), (index * self.hop, self.delay - index * self.hop))
        return audio[:, : -self.delay], audio[:, -self.delay :]

    def analyse(self, audio: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        """Turn a whole number of hops into as many frames."""
        audio = torch.cat([tail, audio], dim=1)
        return self._transform(audio), audio[:, -self.delay :]

    def synthesise(self, spectrum: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        """Overlap-add frames into as many hops."""
        frames = torch.fft.irfft(torch.view_as_complex(spectrum.float().contiguous()), n=self.size)
        return self._overlap_add(frames, tail)

    def coverage(self, present: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
        """The gain of `synthesise` at each sample, if only the frames `present` (batch, frames) exist."""
        return self._overlap_add(present[..., None] * self.window, tail)

    def analyse_centred(self, wave: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Whole signals, as `torch.stft` frames them: frame t is centred on sample t * hop.

        Each item is reflected at its start and at its true end. Returns spectra and counts of frames.
        """
        if lengths is None:
            lengths = torch.full((wave.shape[0],), wave.shape[1], device=wave.device)
        last = lengths[:, None] - 1
        positions = torch.arange(-self.size // 2, wave.shape[1] + self.size // 2, device=wave.device)
        positions = (last - (last - positions.abs()).abs()).clamp(min=0)
        reflected = F.pad(wave.float(), (0, 1)).gather(1, positions)  # padded, so that it is never empty
        return self._transform(reflected), lengths // self.hop + 1

    def synthesise_centred(self, spectrum: Tensor, length: int) -> Tensor:
        """The inverse of `analyse_centred`, as `torch.istft`."""
        tail = self.initial_tail(spectrum.shape[0])
        audio = torch.cat(self.synthesise(spectrum, tail), dim=1)
        coverage = torch.cat(self.coverage(torch.ones_like(spectrum[..., 0, 0]), tail), dim=1)
        return even_out(audio, coverage).narrow(1, self.size // 2, length)


def even_out(audio: Tensor, coverage: Tensor) -> Tensor:
    """Make up for the frames that are missing at a signal's ends.

    Where only a window's last sliver covers a sample, full compensation would turn errors into a click.
    """
    return audio / coverage.clamp(min=0.1)
