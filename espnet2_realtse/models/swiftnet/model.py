"""From audio to audio: encoder, bottleneck, lookahead, the passes, a complex mask, and the decoder."""

import contextlib
import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.memory import checkpointed
from espnet2_realtse.layers.relay import Give, Take, relay
from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.models.base import Cue, Extractor
from espnet2_realtse.models.conditioners import Conditioner
from espnet2_realtse.models.swiftnet.bands import BandDecoder, BandEncoder
from espnet2_realtse.models.swiftnet.bins import Decoder, Encoder, EncoderState
from espnet2_realtse.models.swiftnet.block import Block, BlockState
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig
from espnet2_realtse.models.swiftnet.full_band import FullBand
from espnet2_realtse.models.swiftnet.lookahead import Lookahead

_TILE_NUMBERS = 1_200_000  # In the widest tensor of a tile.
_TRAINING_FRAMES = 100  # With fewer in a tile, the gradients of its state would outweigh the gain.


class SwiftNetState(NamedTuple):
    position: int
    """Frames so far."""
    analysis: Tensor
    encoder: EncoderState
    passes: tuple[BlockState, ...]
    decoder: Tensor | tuple[()]
    synthesis: Tensor


class SwiftNet(Extractor):
    Config = SwiftNetConfig
    config: SwiftNetConfig

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__(config)
        self.stft = Stft(config.window, config.hop)
        self.block_size, self.delay = config.chunk_frames * config.hop, self.stft.delay
        self.widest_frame = config.bins() * max(config.channels, 2 * config.hidden)
        self.conditioner = Conditioner(
            config.conditioner,
            channels=config.channels,
            bands=config.bins(),
            window=config.window,
            hop=config.hop,
        )
        self.encoder = (BandEncoder if config.bands else Encoder)(config, self.conditioner.extra_planes)
        self.lookahead = Lookahead(config) if config.lookahead_layers else None
        blocks = [Block(config) for _ in range(1 if config.share_weights else config.passes)]
        self.blocks = nn.ModuleList(blocks)
        self.passes = [blocks[index % len(blocks)] for index in range(config.passes)]
        self.full_bands = nn.ModuleList(FullBand(config) for _ in blocks if config.full_band_units)
        self.decoder = (BandDecoder if config.bands else Decoder)(config)
        if config.bands:
            for block in blocks:
                _start_transparent(block)

    def enroll(self, wave: Tensor, lengths: Tensor) -> Cue:
        return self.conditioner.enroll(wave, lengths, self._encode_enrollment)

    def _encode_enrollment(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder is causal, so the frames that end inside an enrollment know nothing of its padding."""
        batch, hop = wave.shape[0], self.stft.hop
        spectrum, _ = self.stft.analyse(F.pad(wave, (0, -wave.shape[1] % hop)), self.stft.initial_tail(batch))
        extra = self.conditioner.own_planes(spectrum)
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
            decoder=self.decoder.initial_state(batch),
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
        if not kernels.fit(spectrum) or self._compiles:
            return [(spectrum, position)]
        (batch, frames), chunk = spectrum.shape[:2], self.config.chunk_frames
        size = max(
            _TILE_NUMBERS // (batch * self.widest_frame), _TRAINING_FRAMES * torch.is_grad_enabled(), chunk
        )
        size -= size % chunk
        return [(spectrum[:, start : start + size], position + start) for start in range(0, frames, size)]

    def _separate(self, cue: Cue, tile: tuple[Tensor, int], take: Take, give: Give) -> Tensor:
        """From spectrum to spectrum. Each part's state comes from `take` and goes to `give`."""
        spectrum, position = tile
        extra = self.conditioner.planes(spectrum, cue)
        encoded, bottleneck, state = self._run(self.encoder.forward, spectrum, extra, take(), position)
        give(state)
        x = bottleneck = self._fuse(self._look_ahead(bottleneck), cue, after=0)
        for index in range(len(self.passes)):
            x, state = self._pass(index, x, bottleneck, take(), position)
            give(state)
            if self.full_bands:
                x = self._run(self.full_bands[index % len(self.full_bands)].forward, x)
            x = self._fuse(x, cue, after=index + 1)
        spectrum, state = self._run(self.decoder.forward, x, encoded, take())
        give(state)
        return spectrum

    def _look_ahead(self, x: Tensor) -> Tensor:
        if self.lookahead is None:
            return x
        return self._run(
            self.lookahead.forward, x, self.lookahead.lstm.all_weights if self._compiles else None
        )

    def _fuse(self, x: Tensor, cue: Cue, after: int) -> Tensor:
        return self._run(self.conditioner.fuse, x, cue) if after in self.config.cue_after else x

    def _pass(
        self, index: int, x: Tensor, bottleneck: Tensor, state: BlockState, position: int
    ) -> tuple[Tensor, BlockState]:
        block, extra = self.passes[index], bottleneck if index else None
        if self._compiles:  # With inputs of one kind, all passes share one compilation.
            x = x if extra is None else x + extra
            return self._run(MethodType(_pass_cut_off, block), x.float(), state, position)
        return self._run(block.forward, x, state, position, extra)

    @property
    def _compiles(self) -> bool:
        return self.config.compile and self.training and torch.is_grad_enabled()

    def _run(self, method: Any, *inputs: object) -> Any:
        """Call a part's method; in training, compiled and checkpointed if the settings ask."""
        if self._compiles:
            method = MethodType(_compiled(method.__func__), method.__self__)
        return checkpointed(self.config.checkpoint_activations, method, *inputs)


@torch.no_grad()
def _start_transparent(block: Block) -> None:
    """A pass starts by handing its input on. At random, a few passes would bury the cue's faint trace."""
    block.scale.fill_(1)
    block.bias.zero_()
    block.activation.weight.fill_(1)
    block.widen.weight.mul_(0.1)
    block.widen.bias.zero_()


def _pass_cut_off(block: Block, x: Tensor, state: BlockState, position: int) -> tuple[Tensor, BlockState]:
    """No gradient returns through the state. As views, it would keep every activation from being fused."""
    x, state = block(x, state, position)
    return x, tree_map(lambda part: part.detach().clone(), state)


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)
