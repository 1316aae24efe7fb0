"""USEF-TFGridNet, SonicAGI's offline extractor (section III-B), after Zeng and Li (TASLP 2025)."""

import functools
from collections.abc import Callable
from typing import Annotated, Self, cast

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from espnet2_realtse.config import Settings
from espnet2_realtse.layers.frame_attention import FrameAttention
from espnet2_realtse.layers.memory import checkpointed
from espnet2_realtse.layers.residual_lstm import ResidualLstm
from espnet2_realtse.layers.spectra import levels, magnitude, multiply
from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.models.base import Cue, Extractor, State
from espnet2_realtse.models.conditioners import Conditioner, ConditionerConfig, cue_defaults
from espnet2_realtse.padding import masked_mean, standardiser, valid_mask

_POWER = 0.3  # of the magnitudes that the masking form reads


class UsefConfig(Settings):
    window: PositiveInt = 256
    hop: PositiveInt = 128
    channels: PositiveInt = 128
    """Width of the encoder. The blocks are twice as wide: its features, then the cued ones."""
    blocks: PositiveInt = 6
    units: PositiveInt = 256
    """In each direction of an LSTM."""
    heads: PositiveInt = 4
    query_size: PositiveInt = 512
    conditioner: Annotated[ConditionerConfig, cue_defaults(embedding=None, cross_attention={})] = Field(
        default={}, validate_default=True
    )
    masking: bool = False
    """Ours, for small forms: read compressed magnitudes and predict a mask, in place of spectra both ways."""
    checkpoint_activations: bool = False

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        Stft.check_sizes(self.window, self.hop)
        if 2 * self.channels % self.heads:
            raise ValueError("heads must divide twice the channels")
        return self


class GridBlock(nn.Module):
    """Equals ESPnet's `GridNetV2Block` with kernel and stride 1, but is channels-last and works in tiles."""

    def __init__(self, config: UsefConfig, bins: int) -> None:
        super().__init__()
        width = 2 * config.channels
        self.frequency = ResidualLstm(width, config.units, bidirectional=True, norm_over_steps=False)
        self.time = ResidualLstm(width, config.units, bidirectional=True, norm_over_steps=False)
        self.attention = FrameAttention(width, bins, config.heads, config.query_size)

    def layers(self) -> list[Callable[[Tensor], Tensor]]:
        """To call in turn on (batch, frames, bins, channels). One call would keep its input in memory."""
        return [self._along_frequency, self._along_time, self._attend]

    def _along_frequency(self, x: Tensor) -> Tensor:
        return self.frequency(x.flatten(0, 1)).reshape(x.shape)

    def _along_time(self, x: Tensor) -> Tensor:
        return self.time(x.transpose(1, 2).flatten(0, 1)).unflatten(0, (x.shape[0], -1)).transpose(1, 2)

    def _attend(self, x: Tensor) -> Tensor:
        return self.attention(x, *self.attention.memorise(x), residual=True)


def _unit_level(wave: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """The wave scaled to a mean square of one, and its former level. Silence stays silence."""
    level = masked_mean(wave.square(), valid, 1).sqrt()
    return wave / level.clamp(min=1e-12), level


class UsefTfGridNet(Extractor):
    """Predicts the target's spectrum, or a mask. The estimate follows the mixture's level exactly."""

    Config = UsefConfig
    config: UsefConfig

    def __init__(self, config: UsefConfig) -> None:
        super().__init__(config)
        self.stft = Stft(config.window, config.hop)
        self.conditioner = Conditioner(
            config.conditioner,
            channels=config.channels,
            bands=self.stft.bins,
            window=config.window,
            hop=config.hop,
            concatenate=True,
        )
        planes = (1 if config.masking else 2) + self.conditioner.extra_planes
        self.encoder = nn.Conv2d(planes, config.channels, 3, padding=1)
        self.gain = nn.Parameter(torch.ones(config.channels))
        self.bias = nn.Parameter(torch.zeros(config.channels))
        self.blocks = nn.ModuleList(GridBlock(config, self.stft.bins) for _ in range(config.blocks))
        # At stride 1, the paper's transposed convolution is a plain one with its kernel flipped.
        self.decoder = nn.Conv2d(2 * config.channels, 2, 3, padding=1)
        self._start_transparent()

    @torch.no_grad()
    def _start_transparent(self) -> None:
        """Ours: start by passing half the mixture through, which training would otherwise have to find.

        The blocks add little, and the decoder gives a mask of one half or else inverts the encoder.
        """
        self.decoder.weight.mul_(0.1)
        if self.config.masking:
            cast(Tensor, self.decoder.bias).copy_(torch.tensor([0.5, 0]))
        else:
            kernels = self.encoder.weight.flatten(1)
            # What the norm divides by, for a signal of unit level.
            deviation = (self.stft.window.square().sum() / 2 * kernels.square().sum(1).mean()).sqrt()
            centre_taps = torch.linalg.pinv(kernels).unflatten(0, (-1, 9))[:2, 4]
            self.decoder.weight[:, : self.config.channels, 1, 1] += 0.5 * deviation * centre_taps
        for name, parameter in self.blocks.named_parameters():
            if ".projection." in name or name.endswith("output.weight"):
                parameter.mul_(0.1)

    def _encode(self, spectrum: Tensor, extra: Tensor, counts: Tensor) -> Tensor:
        planes = (
            levels(magnitude(spectrum), extra, _POWER)
            if self.config.masking
            else torch.cat([spectrum, extra], dim=3)
        )
        valid = valid_mask(counts, planes.shape[1])[..., None, None]
        features = self.encoder((planes * valid).movedim(3, 1)).movedim(1, 3).float()
        mean, scale = standardiser(features, valid, 1, 1e-5)
        scale = self.gain * scale
        return torch.addcmul(self.bias - mean * scale, features, scale)

    def _encode_enrollment(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        wave, _ = _unit_level(wave, valid_mask(lengths, wave.shape[1]))
        spectrum, counts = self.stft.analyse_centred(wave, lengths)
        return self._encode(spectrum, self.conditioner.own_planes(spectrum), counts), counts

    def enroll(self, wave: Tensor, lengths: Tensor) -> Cue:
        encode = functools.partial(checkpointed, self.config.checkpoint_activations, self._encode_enrollment)
        return self.conditioner.enroll(wave, lengths, encode)

    def _condition(self, spectrum: Tensor, counts: Tensor, cue: Cue) -> Tensor:
        features = self._encode(spectrum, self.conditioner.planes(spectrum, cue), counts)
        return self.conditioner.fuse(features, cue)

    def step(self, audio: Tensor, cue: Cue, state: State) -> tuple[Tensor, State]:
        audio, level = _unit_level(audio, torch.ones_like(audio, dtype=torch.bool))
        # Whole hops, so that two frames cover the last samples too.
        spectrum, counts = self.stft.analyse_centred(F.pad(audio, (0, -audio.shape[1] % self.stft.hop)))
        x = checkpointed(self.config.checkpoint_activations, self._condition, spectrum, counts, cue)
        for block in self.blocks:
            for layer in cast(GridBlock, block).layers():
                x = checkpointed(self.config.checkpoint_activations, layer, x)
        output = self.decoder(x.movedim(3, 1)).movedim(1, 3)
        spectrum = multiply(output.float(), spectrum) if self.config.masking else output
        return self.stft.synthesise_centred(spectrum, audio.shape[1]) * level, state
