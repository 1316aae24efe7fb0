"""The TF-map: each mixture frame rebuilt from the enrollment's frames (Zhang et al., ICASSP 2025)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.models.base import Cue
from espnet2_realtse.models.conditioners.config import TfMapConfig
from espnet2_realtse.padding import masked_softmax, valid_mask


class TfMap(nn.Module):
    """Has no weights. The map has the mixture's level, whatever the enrollment's."""

    def __init__(self, config: TfMapConfig, window: int, hop: int) -> None:
        super().__init__()
        self.sharpness = config.sharpness
        self.stft = Stft(window, hop)

    def enroll(self, wave: Tensor, lengths: Tensor) -> Cue:
        spectrum, counts = self.stft.analyse_centred(wave, lengths)
        shapes = F.normalize(torch.linalg.vector_norm(spectrum, dim=3), dim=2)
        return {"tfmap_shapes": shapes, "tfmap_valid": valid_mask(counts, shapes.shape[1])}

    def forward(self, spectrum: Tensor, cue: Cue) -> Tensor:
        """(batch, frames, bins, 2) to (batch, frames, bins, 1)."""
        magnitude, shapes = torch.linalg.vector_norm(spectrum, dim=3), cue["tfmap_shapes"]
        with torch.autocast(spectrum.device.type, enabled=False):
            similarity = F.normalize(magnitude, dim=2) @ shapes.mT
            weights = masked_softmax(self.sharpness * similarity, cue["tfmap_valid"][:, None])
            shape = F.normalize(weights @ shapes, dim=2)
        return (shape * (shape * magnitude).sum(2, keepdim=True))[..., None]
