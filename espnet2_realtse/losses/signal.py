"""Measures between waveforms. Audio is (batch, samples), and samples past `lengths` never count."""

import torch
from torch import Tensor

from espnet2_realtse.padding import valid_mask

STFT_WINDOWS = (100, 200, 400, 800, 1600)

# The energy of a whole signal that counts as none: three seconds at -127 dBFS.
EPSILON = 1e-8


def unpadded(wave: Tensor, lengths: Tensor) -> Tensor:
    """The wave in float32 or better, with zeros in place of its padding."""
    wave = wave.to(torch.promote_types(wave.dtype, torch.float32))
    return torch.where(valid_mask(lengths, wave.shape[1]), wave, 0)


def energy(wave: Tensor, lengths: Tensor) -> Tensor:
    return unpadded(wave, lengths).square().sum(1)


def snr(estimate: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    """Signal-to-noise ratio of each example, in dB."""
    error = energy(estimate - target, lengths)
    return 10 * torch.log10((energy(target, lengths) + EPSILON) / (error + EPSILON))


def si_snr(estimate: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    """Scale-invariant SNR of each example, in dB, after removing the means. Silence scores -80 dB."""

    def centred(wave: Tensor) -> Tensor:
        wave = unpadded(wave, lengths)
        return unpadded(wave - wave.sum(1, keepdim=True) / lengths.clamp(min=1)[:, None], lengths)

    estimate, target = centred(estimate), centred(target)
    gain = (estimate * target).sum(1) / (target.square().sum(1) + EPSILON)
    image = gain[:, None] * target
    # With the small term on top of the fraction, silence would score 0 dB and beat any poor estimate.
    return 10 * torch.log10(image.square().sum(1) / ((estimate - image).square().sum(1) + EPSILON) + 1e-8)


def leakage(estimate: Tensor, mixture: Tensor, lengths: Tensor) -> Tensor:
    """20 log10(1 + |estimate| / |mixture|): the loss, in dB, where the target is absent. It is ours.

    Near silence its slope is constant, so it keeps pushing, and equals the slope with which the SNR loss
    pulls a present target out of silence. The usual log of the energy grows steeper as the output fades,
    which traps a model that cannot yet tell the two cases apart.
    """
    size = torch.linalg.vector_norm(unpadded(estimate, lengths), dim=1)
    return 20 * torch.log10(1 + size / (energy(mixture, lengths) + EPSILON).sqrt())


def absolute_error(estimate: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    """Mean absolute difference of each example."""
    return unpadded(estimate - target, lengths).abs().sum(1) / lengths.clamp(min=1)


def magnitude_error(
    estimate: Tensor, target: Tensor, lengths: Tensor, windows: tuple[int, ...] = STFT_WINDOWS
) -> Tensor:
    """MERL's multi-scale STFT loss of each example: L1 between magnitudes, with hops of a quarter window.

    The report leaves the rest open. We take Hann windows, no scaling, and the mean over bins and scales.
    """
    estimate, target = unpadded(estimate, lengths), unpadded(target, lengths)
    errors = []
    for size in windows:
        hop = size // 4
        window = torch.hann_window(size, device=estimate.device, dtype=estimate.dtype)
        ours, theirs = (
            torch.stft(wave, size, hop, window=window, pad_mode="constant", return_complex=True).abs()
            for wave in (estimate, target)
        )
        frames = lengths // hop + 1
        errors.append(unpadded((ours - theirs).abs().mean(1), frames).sum(1) / frames)
    return torch.stack(errors).mean(0)
