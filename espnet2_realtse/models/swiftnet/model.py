"""From audio to audio: encoder, bottleneck, lookahead, the passes, a complex mask, and the decoder."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.convolution import CausalConv
from espnet2_realtse.layers.memory import checkpointed
from espnet2_realtse.layers.products import Linear, run_lstm
from espnet2_realtse.layers.relay import Give, Take, relay
from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.models.base import Cue, Extractor
from espnet2_realtse.models.conditioners import Conditioner
from espnet2_realtse.models.swiftnet.block import Block, BlockState
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig

# Keeps the gradient of a magnitude finite at zero. Far below 16-bit noise, so that level does not matter.
_POWER_FLOOR = 1e-14
_TILE_NUMBERS = 1_200_000  # In the widest tensor of a tile.
_TRAINING_FRAMES = 100  # With fewer in a tile, the gradients of its state would outweigh the gain.


def _magnitude(spectrum: Tensor) -> Tensor:
    return (spectrum.square().sum(3, keepdim=True) + _POWER_FLOOR).sqrt()


def _raise_magnitude(spectrum: Tensor, power: float) -> Tensor:
    return spectrum if power == 1 else spectrum * _magnitude(spectrum) ** (power - 1)


class Lookahead(nn.Module):
    """A BLSTM inside each chunk of frames, the only part that sees ahead. Ours: it runs on each bin alone."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        self.chunk_frames = config.chunk_frames
        self.lstm = nn.LSTM(
            config.channels, config.lookahead_units, config.lookahead_layers, bidirectional=True
        )
        self.projection = Linear(2 * config.lookahead_units, config.channels)
        self.norm = nn.LayerNorm(config.channels)

    def forward(self, x: Tensor) -> Tensor:
        chunks = x.reshape(-1, self.chunk_frames, *x.shape[2:]).transpose(0, 1)
        y, _ = run_lstm(self.lstm, chunks.flatten(1, 2))
        return x + self.norm(self.projection(y)).view(chunks.shape).transpose(0, 1).reshape(x.shape)


class EncoderState(NamedTuple):
    history: Tensor
    sums: Tensor


class Encoder(nn.Module):
    """Gives the features that the mask will multiply, and the bottleneck's, which the passes read."""

    def __init__(self, config: SwiftNetConfig, extra_planes: int) -> None:
        super().__init__()
        self.compression = config.compression
        self.conv = CausalConv(3 + extra_planes, config.channels, config.bins(), 3, bias=False)
        nn.init.xavier_uniform_(self.conv.conv.weight)
        self.norm = config.norm(config.channels)
        self.bottleneck = Linear(config.channels, config.channels)

    def initial_state(self, batch: int) -> EncoderState:
        return EncoderState(self.conv.initial_state(batch), self.norm.initial_state(batch))

    def forward(
        self, spectrum: Tensor, extra: Tensor, state: EncoderState, position: int
    ) -> tuple[Tensor, Tensor, EncoderState]:
        magnitudes = torch.cat([_magnitude(spectrum), extra.float().clamp(min=_POWER_FLOOR**0.5)], dim=3)
        planes = torch.cat(
            [_raise_magnitude(spectrum, self.compression), magnitudes**self.compression], dim=3
        )
        encoded, history = self.conv(planes, state.history)
        x, sums = self.norm(encoded, state.sums, position)
        return encoded, self.bottleneck(x.relu()), EncoderState(history, sums)


def _apply_mask(mask: Tensor, x: Tensor) -> Tensor:
    """Multiply by the rectified mask. In both, the channels are real parts and then imaginary ones."""
    if kernels.fit(x, x.shape[3] // 2):
        return kernels.pointwise.apply_mask(mask, x)
    (a, b), (c, d) = mask.relu().chunk(2, dim=3), x.chunk(2, dim=3)
    return torch.cat([a * c - b * d, a * d + b * c], dim=3)


class Decoder(nn.Module):
    """Masks the encoder's features, read as complex numbers, and turns them into a spectrum."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        self.compression = config.compression
        self.mask = nn.Sequential(nn.PReLU(), Linear(config.channels, config.channels))
        # At stride 1, Swift-Net's transposed convolution is a plain one with its kernel flipped.
        self.conv = CausalConv(config.channels, 2, config.bins(), 3, bias=False)
        nn.init.xavier_uniform_(self.conv.conv.weight)

    def forward(self, x: Tensor, encoded: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        spectrum, history = self.conv(_apply_mask(self.mask(x), encoded), history)
        return _raise_magnitude(spectrum.float(), 1 / self.compression), history


class SwiftNetState(NamedTuple):
    position: int
    """Frames so far."""
    analysis: Tensor
    encoder: EncoderState
    passes: tuple[BlockState, ...]
    decoder: Tensor
    synthesis: Tensor


class SwiftNet(Extractor):
    Config = SwiftNetConfig
    config: SwiftNetConfig

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__(config)
        self.stft = Stft(config.window, config.hop)
        self.block_size, self.delay = config.chunk_frames * config.hop, self.stft.delay
        self.conditioner = Conditioner(
            config.conditioner,
            channels=config.channels,
            bands=config.bins(),
            window=config.window,
            hop=config.hop,
        )
        self.encoder = Encoder(config, self.conditioner.extra_planes)
        self.lookahead = Lookahead(config) if config.lookahead_layers else nn.Identity()
        blocks = [Block(config) for _ in range(1 if config.share_weights else config.passes)]
        self.blocks = nn.ModuleList(blocks)
        self.passes = [blocks[index % len(blocks)] for index in range(config.passes)]
        self.decoder = Decoder(config)

    def enroll(self, wave: Tensor, lengths: Tensor) -> Cue:
        return self.conditioner.enroll(wave, lengths, self._encode_enrollment)

    def _encode_enrollment(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder is causal, so the frames that end inside an enrollment know nothing of its padding."""
        batch, hop = wave.shape[0], self.stft.hop
        spectrum, _ = self.stft.analyse(F.pad(wave, (0, -wave.shape[1] % hop)), self.stft.initial_tail(batch))
        extra = spectrum.new_zeros(*spectrum.shape[:3], self.conditioner.extra_planes)
        _, features, _ = self._run(
            self.encoder.forward, spectrum, extra, self.encoder.initial_state(batch), 0
        )
        return features, lengths // hop

    def initial_state(self, batch: int) -> SwiftNetState:
        return SwiftNetState(
            position=0,
            analysis=self.stft.initial_tail(batch),
            encoder=self.encoder.initial_state(batch),
            passes=tuple(block.initial_state(batch) for block in self.passes),
            decoder=self.decoder.conv.initial_state(batch),
            synthesis=self.stft.initial_tail(batch),
        )

    def step(self, audio: Tensor, cue: Cue, state: SwiftNetState) -> tuple[Tensor, SwiftNetState]:
        spectrum, analysis = self.stft.analyse(audio, state.analysis)
        # Where int16 takes all the large products, bfloat16 for the few others would only add its rounding.
        in_int16 = kernels.fit_products(audio, *self.passes[0].widths)
        with torch.autocast("cpu", enabled=False) if in_int16 else contextlib.nullcontext():
            spectra, (encoder, *passes, decoder) = relay(
                functools.partial(self._separate, cue),
                self._tiles(spectrum, state.position),
                (state.encoder, *state.passes, state.decoder),
            )
        audio, synthesis = self.stft.synthesise(torch.cat(spectra, dim=1), state.synthesis)
        position = state.position + spectrum.shape[1]
        return audio, SwiftNetState(position, analysis, encoder, tuple(passes), decoder, synthesis)

    def _tiles(self, spectrum: Tensor, position: int) -> list[tuple[Tensor, int]]:
        """On the CPU, a few blocks at a time: they fit the cache, and in inference threads share them."""
        learning = torch.is_grad_enabled()
        if not kernels.fit(spectrum) or (learning and self.config.compile):
            return [(spectrum, position)]
        batch, frames, bins, _ = spectrum.shape
        chunk, width = self.config.chunk_frames, max(self.config.channels, 2 * self.config.hidden)
        size = max(_TILE_NUMBERS // (batch * bins * width), _TRAINING_FRAMES if learning else 0, chunk)
        size -= size % chunk
        return [(spectrum[:, start : start + size], position + start) for start in range(0, frames, size)]

    def _separate(self, cue: Cue, tile: tuple[Tensor, int], take: Take, give: Give) -> Tensor:
        """From spectrum to spectrum. Each part's state comes from `take` and goes to `give`."""
        spectrum, position = tile
        extra = self.conditioner.planes(spectrum, cue)
        encoded, bottleneck, state = self._run(self.encoder.forward, spectrum, extra, take(), position)
        give(state)
        x = bottleneck = self._fuse(self._run(self.lookahead.forward, bottleneck), cue, after=0)
        for index, block in enumerate(self.passes):
            x, state = self._run(block.forward, x, take(), position, bottleneck if index else None)
            give(state)
            x = self._fuse(x, cue, after=index + 1)
        spectrum, state = self._run(self.decoder.forward, x, encoded, take())
        give(state)
        return spectrum

    def _fuse(self, x: Tensor, cue: Cue, after: int) -> Tensor:
        return self._run(self.conditioner.fuse, x, cue) if after in self.config.cue_after else x

    def _run(self, method: Any, *inputs: object) -> Any:
        """Call a part's method; in training, compiled and checkpointed if the settings ask."""
        if not (self.training and torch.is_grad_enabled()):
            return method(*inputs)
        if self.config.compile and method.__self__ is not self.lookahead:  # torch.compile takes no LSTM
            method = functools.partial(_compiled(method.__func__), method.__self__)
        return checkpointed(self.config.checkpoint_activations, method, *inputs)


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)
