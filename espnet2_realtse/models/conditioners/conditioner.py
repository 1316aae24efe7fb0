"""All the cues that a config switches on, behind one interface."""

from typing import Self

import torch
from torch import Tensor, nn

from espnet2_realtse.errors import InputError
from espnet2_realtse.models.base import Cue
from espnet2_realtse.models.conditioners.config import ConditionerConfig, EncoderConfig
from espnet2_realtse.models.conditioners.context import Context
from espnet2_realtse.models.conditioners.cross_attention import CrossAttention, Encode
from espnet2_realtse.models.conditioners.embedding import EmbeddingFusion, small_linear
from espnet2_realtse.models.conditioners.small_encoder import SmallEncoder
from espnet2_realtse.models.conditioners.tfmap import TfMap
from espnet2_realtse.pretrained.speaker_encoders import ARCHITECTURES, SpeakerEncoder, load_wespeaker
from espnet2_realtse.weights import load_strictly


def _build_encoder(config: EncoderConfig) -> SpeakerEncoder:
    if config.architecture == "small":
        return SmallEncoder(config)
    architecture = ARCHITECTURES[config.architecture]
    return architecture.build(config.embedding_size or architecture.embedding_size, config.mel_bins)


class Conditioner(nn.Module):
    """Serves an extractor with features of (batch, frames, `bands`, `channels`) and the given STFT.

    A frame's result depends on no other frame of the mixture, so no cue can break causality.

    Args:
        distinct_bands: Each band has weights of its own in the extractor, and gets them in the context too.
        concatenate: `fuse` returns the plain features followed by the cued ones, so twice the channels.
    """

    def __init__(
        self,
        config: ConditionerConfig,
        *,
        channels: int,
        bands: int,
        window: int,
        hop: int,
        distinct_bands: bool = False,
        concatenate: bool = False,
    ) -> None:
        super().__init__()
        self.config, self.concatenate = config, concatenate
        self.extra_planes = 1 if config.tfmap else 0
        # Numbers in the extractor's features for each sample, from which inference sizes its windows.
        self.features_per_sample = channels * bands * (2 if concatenate else 1) / hop
        self.tfmap = TfMap(config.tfmap, window, hop) if config.tfmap else None
        self.encoder = self.embedding = self.context = self.cross_attention = self.merge = self.gate = None
        self.embedding_size = 0
        if config.encoder:
            self.encoder = _build_encoder(config.encoder).requires_grad_(not config.encoder.is_frozen)
            self.embedding_size = self.encoder.embedding_size
            if config.embedding:
                self.embedding = EmbeddingFusion(config.embedding, self.embedding_size, channels)
            if config.context:
                views = bands if distinct_bands else 1
                self.context = Context(config.context, self.encoder.frame_size, channels, views)
        if config.cross_attention:
            self.cross_attention = CrossAttention(config.cross_attention, channels, bands)
            self.merge = None if concatenate else small_linear(channels, channels, bias=0)
            if config.cross_attention.gated and concatenate:
                raise InputError(
                    "cross_attention: gated is not for this extractor, which concatenates the cue"
                )
            self.gate = small_linear(channels, channels, bias=1) if config.cross_attention.gated else None
        self.train()

    def train(self, mode: bool = True) -> Self:
        """A frozen encoder stays in evaluation mode, or its BatchNorm statistics would drift."""
        super().train(mode)
        if self.encoder and self.config.encoder and self.config.encoder.is_frozen:
            self.encoder.eval()
        return self

    def load_pretrained(self) -> None:
        """Fill the encoder with the weights that its config names, downloading them if need be."""
        if self.encoder and self.config.encoder and (name := self.config.encoder.weights):
            source = f"{name} does not fit the {self.config.encoder.architecture} encoder"
            load_strictly(self.encoder, load_wespeaker(name).state_dict(), source)

    def enroll(self, wave: Tensor, lengths: Tensor, encode: Encode) -> Cue:
        cue: Cue = {}
        if self.encoder:
            encoding = self.encoder.encode(wave, lengths)
            cue["embedding"] = encoding.embedding.float()
            if self.context:
                # Distributed training needs a gradient for every weight, those of an unused pooling too.
                frames = encoding.frames + 0 * encoding.embedding.mean() if self.training else encoding.frames
                cue |= self.context.enroll(frames, encoding.valid)
        if self.tfmap:
            cue |= self.tfmap.enroll(wave, lengths)
        if self.cross_attention:
            cue |= self.cross_attention.enroll(wave, lengths, encode)
        return cue

    def planes(self, spectrum: Tensor, cue: Cue) -> Tensor:
        """Inputs to stack on the spectrum (batch, frames, bins, 2): (batch, frames, bins, `extra_planes`)."""
        return self.tfmap(spectrum, cue) if self.tfmap else spectrum[..., :0]

    def own_planes(self, spectrum: Tensor) -> Tensor:
        """`planes` for the enrollment's spectrum, which has no cue: zeros."""
        return spectrum.new_zeros(*spectrum.shape[:3], self.extra_planes)

    def fuse(self, features: Tensor, cue: Cue) -> Tensor:
        """Apply the cross-attention, the context and the embedding, in that order."""
        cued = features
        if self.cross_attention:
            attended = self.cross_attention(features, cue)
            kept = features * self.gate(attended) if self.gate else features
            cued = kept + self.merge(attended) if self.merge else attended
        if self.context:
            cued = self.context(cued, cue)
        if self.embedding:
            cued = self.embedding(cued, cue["embedding"])
        return torch.cat([features, cued], dim=3) if self.concatenate else cued
