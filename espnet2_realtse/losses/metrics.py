"""MERL's metric-aware losses: DNSMOS, and speaker similarity to the enrollment."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.pretrained.dnsmos_network import OVRL, WINDOW, QualityNetwork
from espnet2_realtse.pretrained.similarity import EmbedderSpec, load_embedder
from espnet2_realtse.pretrained.speaker_encoders import load_wespeaker


class MetricLosses:
    """Holds the frozen networks. It is no module, so checkpoints, optimisers and `train()` never see them."""

    def __init__(self, speaker_encoder: str) -> None:
        self.speaker_encoder = speaker_encoder

    @cached_property
    def _quality_network(self) -> nn.Module:
        return QualityNetwork()

    @cached_property
    def _speaker_network(self) -> nn.Module:
        if self.speaker_encoder == "resemblyzer":
            return load_embedder(EmbedderSpec(kind="resemblyzer")).differentiable()
        return load_wespeaker(self.speaker_encoder)

    def load(self, *, dnsmos: bool, speaker: bool) -> list[nn.Module]:
        return ([self._quality_network] if dnsmos else []) + ([self._speaker_network] if speaker else [])

    def quality(self, estimate: Tensor, lengths: Tensor) -> Tensor:
        """(5 - OVRL)² of each example, over adjoining windows. As in the scorer, short audio repeats."""
        starts = torch.arange(0, estimate.shape[1], WINDOW, device=estimate.device)
        lengths = lengths.clamp(min=1)[:, None]
        positions = torch.arange(len(starts) * WINDOW, device=estimate.device) % lengths
        windows = estimate.gather(1, positions).view(-1, WINDOW)
        ovrl = self._quality_network.to(estimate.device)(windows)[:, 0, OVRL].view(-1, len(starts))
        counted = starts < lengths
        return (5 - (ovrl * counted).sum(1) / counted.sum(1)).square()

    def distance(
        self, estimate: Tensor, lengths: Tensor, enrollment: Tensor, enrollment_lengths: Tensor
    ) -> Tensor:
        """1 - cosine between the embeddings of each example and its enrollment."""
        network = self._speaker_network.to(estimate.device)
        with torch.no_grad():
            enrolled = network(enrollment, enrollment_lengths)
        return 1 - F.cosine_similarity(network(estimate, lengths), enrolled)
