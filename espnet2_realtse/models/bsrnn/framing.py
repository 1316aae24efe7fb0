"""The centred, reflected STFT that WeSep's weights were trained on, as a stream."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from espnet2_realtse.layers.stft import Stft, even_out


class Tails(NamedTuple):
    analysis: Tensor
    synthesis: Tensor
    coverage: Tensor


class CentredStream(Stft):
    """A stream's first `lead` frames are centred before the signal. `torch.stft` has no such frames, so
    they must leave no trace. `started` is (batch, 1): zero before the first block, and one after it.
    """

    def __init__(self, window: int, hop: int) -> None:
        super().__init__(window, hop)
        self.lead = window // 2 // hop - 1

    def initial_tails(self, batch: int) -> Tails:
        return Tails(*(self.initial_tail(batch) for _ in Tails._fields))

    def read(self, audio: Tensor, tails: Tails, started: Tensor) -> tuple[Tensor, Tails]:
        """The first block must hold half a window, whose mirror image precedes it."""
        half = self.size // 2
        mirror = F.pad(audio[:, 1:half].flip(1), (self.delay - half + 1, 0))
        spectrum, analysis = self.analyse(audio, torch.where(started > 0, tails.analysis, mirror))
        return spectrum, tails._replace(analysis=analysis)

    def write(self, spectrum: Tensor, tails: Tails, started: Tensor) -> tuple[Tensor, Tails]:
        present = started.maximum(torch.arange(spectrum.shape[1], device=started.device) >= self.lead)
        audio, synthesis = self.synthesise(spectrum * present[..., None, None], tails.synthesis)
        coverage, coverage_tail = self.coverage(present, tails.coverage)
        return even_out(audio, coverage), Tails(tails.analysis, synthesis, coverage_tail)

    def reflect_end(self, audio: Tensor, tails: Tails) -> Tensor:
        """Extend a stream's last audio by its mirror image, up to the end of the last centred frame."""
        heard = torch.cat([tails.analysis, audio], dim=1)
        steps_back = torch.arange(self.size // 2 - audio.shape[1] % self.hop, device=audio.device)
        return torch.cat([audio, heard[:, (heard.shape[1] - 2 - steps_back).clamp(min=0)]], dim=1)

    def drain(self, tails: Tails) -> Tensor:
        return even_out(tails.synthesis, tails.coverage)
