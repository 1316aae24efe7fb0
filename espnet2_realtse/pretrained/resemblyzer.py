"""The GE2E speaker encoder whose weights Resemblyzer publishes (Resemble AI, Apache-2.0), differentiable."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.errors import InputError
from espnet2_realtse.padding import masked_mean, valid_mask
from espnet2_realtse.weights import load_strictly, read_weights

WINDOW, HOP, MEL_BINS, SIZE = 400, 160, 40, 256
PARTIAL, PARTIAL_HOP = 160, 80  # frames: the network was trained on 1.6 s
SPEECH_POWER = 1e-3  # -30 dB of full scale. The features are not logarithmic, so the level matters.

# Resemblyzer cuts pauses with WebRTC's detector. Here a pause lies so far below the peak, for so long.
PAUSE_DB, PAUSE_FRAMES = 35, 21


class Resemblyzer(nn.Module):
    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__()
        self.lstm = nn.LSTM(MEL_BINS, SIZE, 3, batch_first=True)
        self.linear = nn.Linear(SIZE, SIZE)
        filters = melscale_fbanks(
            WINDOW // 2 + 1, 0, SAMPLE_RATE / 2, MEL_BINS, SAMPLE_RATE, "slaney", "slaney"
        )
        self.register_buffer("window", torch.hann_window(WINDOW), persistent=False)
        self.register_buffer("filters", filters, persistent=False)

    def _speech_frames(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Mel power (batch, frames, bins) without the pauses, padded with zeros; and the counts of frames."""
        wave = torch.where(valid_mask(lengths, wave.shape[1]), wave, 0.0)
        frames = F.pad(wave, (WINDOW // 2, WINDOW // 2)).unfold(1, WINDOW, HOP)
        valid = valid_mask(lengths // HOP + 1, frames.shape[1])
        power = frames.square().mean(2) * valid
        nearby = F.max_pool1d(power.detach(), PAUSE_FRAMES, 1, PAUSE_FRAMES // 2)
        speech = valid & (nearby >= nearby.amax(1, keepdim=True) * 10 ** (-PAUSE_DB / 10))
        gain = SPEECH_POWER / (masked_mean(power, speech, 1) + 1e-12)
        mel = torch.view_as_real(torch.fft.rfft(frames * self.window)).square().sum(3) @ self.filters
        order = torch.argsort(~speech, dim=1, stable=True)
        return (mel * (gain * speech)[..., None]).take_along_dim(order[..., None], 1), speech.sum(1)

    def forward(self, wave: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Unit embeddings (batch, 256) of 16 kHz audio (batch, samples): the mean over stretches of 1.6 s."""
        if lengths is None:
            lengths = torch.full(wave.shape[:1], wave.shape[1], device=wave.device)
        with torch.autocast(wave.device.type, enabled=False):
            mel, counts = self._speech_frames(wave.float(), lengths)
            spare = max(PARTIAL - mel.shape[1], PARTIAL // 4)
            partials = F.pad(mel, (0, 0, 0, spare)).unfold(1, PARTIAL, PARTIAL_HOP).mT
            # The first stretch counts, and each later one that speech fills to three quarters.
            used = (counts - PARTIAL * 3 // 4).clamp(min=0) // PARTIAL_HOP + 1
            _, (hidden, _) = self.lstm(partials.flatten(0, 1))
            each = F.normalize(self.linear(hidden[-1]).relu(), dim=1).unflatten(0, partials.shape[:2])
            return F.normalize((each * valid_mask(used, each.shape[1])[..., None]).sum(1), dim=1)


def load_resemblyzer(path: Path) -> Resemblyzer:
    checkpoint = read_weights(path)
    if not isinstance(checkpoint, dict) or "model_state" not in checkpoint:
        raise InputError(f"{path}: not Resemblyzer's pretrained.pt")
    tensors = {key: value for key, value in checkpoint["model_state"].items() if "similarity" not in key}
    network = Resemblyzer()
    load_strictly(network, tensors, path)
    # Left in training mode, which changes nothing here but lets cuDNN pass gradients through the LSTM.
    return network.requires_grad_(False)
