"""From audio to audio: band split, cue, blocks along time and across bands, and a complex mask."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.bands import band_groups
from espnet2_realtse.layers.memory import checkpointed
from espnet2_realtse.layers.products import LstmState
from espnet2_realtse.layers.residual_lstm import ResidualLstm
from espnet2_realtse.layers.spectra import multiply
from espnet2_realtse.models.base import Cue, Extractor, State
from espnet2_realtse.models.bsrnn.bands import BandMask, BandSplit
from espnet2_realtse.models.bsrnn.config import BsrnnConfig
from espnet2_realtse.models.bsrnn.framing import CentredStream, Tails
from espnet2_realtse.models.conditioners import Conditioner
from espnet2_realtse.padding import valid_mask


def _swap_axes(x: Tensor, batch: int) -> Tensor:
    """From (batch * frames, bands, channels) to (batch * bands, frames, channels), or back."""
    return x.unflatten(0, (batch, -1)).transpose(1, 2).flatten(0, 1)


class Block(nn.Module):
    def __init__(self, config: BsrnnConfig, lead: int) -> None:
        super().__init__()
        channels, offline = config.channels, not config.causal
        self.lead = lead
        self.time = ResidualLstm(channels, 2 * channels, bidirectional=offline, norm_over_steps=offline)
        self.across = ResidualLstm(channels, 2 * channels, bidirectional=True, norm_over_steps=True)

    def _resume(self, x: Tensor, state: LstmState, started: Tensor) -> tuple[Tensor, LstmState]:
        """At a stream's start, the LSTM forgets the frames that lie before the signal."""
        if self.lead == 0 or (kernels.fit(x) and started.all()):  # an exported graph cannot branch
            return self.time.resume(x, state)
        first, (hidden, cell) = self.time.resume(x[:, : self.lead], state)
        keep = started.expand(-1, x.shape[0] // started.shape[0]).reshape(-1, 1)
        rest, state = self.time.resume(x[:, self.lead :], (hidden * keep, cell * keep))
        return torch.cat([first, rest], dim=1), state

    def forward(self, x: Tensor, state: LstmState | None, started: Tensor) -> tuple[Tensor, LstmState | None]:
        """Takes and gives (batch * frames, bands, channels). Only the causal form has a state."""
        batch = started.shape[0]
        if state is None:
            x = self.time(_swap_axes(x, batch))
        else:
            x, state = self._resume(_swap_axes(x, batch), state, started)
        return self.across(_swap_axes(x, batch)), state


class BsrnnState(NamedTuple):
    started: Tensor
    tails: Tails
    blocks: tuple[LstmState, ...]


class Bsrnn(Extractor):
    Config = BsrnnConfig
    config: BsrnnConfig

    def __init__(self, config: BsrnnConfig) -> None:
        super().__init__(config)
        groups = band_groups(config.bands, config.window)
        self.bands = sum(count for count, _ in groups)
        self.stft = CentredStream(config.window, config.hop)
        if config.causal:
            self.block_size, self.delay = config.block_frames * config.hop, self.stft.delay
        self.conditioner = Conditioner(
            config.conditioner,
            channels=config.channels,
            bands=self.bands,
            window=config.window,
            hop=config.hop,
            distinct_bands=True,
        )
        planes = 2 + self.conditioner.extra_planes + config.magnitude_plane
        self.split = BandSplit(groups, planes, config.channels, config.causal)
        self.blocks = nn.ModuleList(Block(config, self.stft.lead) for _ in range(config.blocks))
        self.mask = BandMask(groups, config.channels, config.causal)

    def _stack_planes(self, spectrum: Tensor, extra: Tensor) -> Tensor:
        planes = [spectrum, extra]
        if self.config.magnitude_plane:
            planes.append(torch.linalg.vector_norm(spectrum, dim=3, keepdim=True))
        return torch.cat(planes, dim=3)

    def _encode_enrollment(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        spectrum, counts = self.stft.analyse_centred(wave, lengths)
        planes = self._stack_planes(spectrum, self.conditioner.own_planes(spectrum))
        return self.split(planes, valid_mask(counts, planes.shape[1])), counts

    def enroll(self, wave: Tensor, lengths: Tensor) -> Cue:
        return self.conditioner.enroll(wave, lengths, self._encode_enrollment)

    def initial_state(self, batch: int) -> BsrnnState | tuple[()]:
        if not self.config.causal:
            return ()
        blocks = tuple(cast(Block, block).time.initial_state(batch * self.bands) for block in self.blocks)
        return BsrnnState(self.stft.window.new_zeros(batch, 1), self.stft.initial_tails(batch), blocks)

    def _condition(self, spectrum: Tensor, cue: Cue) -> Tensor:
        planes = self._stack_planes(spectrum, self.conditioner.planes(spectrum, cue))
        return self.conditioner.fuse(self.split(planes), cue)

    def _separate(
        self, spectrum: Tensor, cue: Cue, states: tuple[LstmState | None, ...], started: Tensor
    ) -> tuple[Tensor, tuple[LstmState, ...]]:
        recompute = self.config.checkpoint_activations
        x = checkpointed(recompute, self._condition, spectrum, cue).flatten(0, 1)
        new_states = []
        for block, state in zip(self.blocks, states, strict=True):
            x, state = checkpointed(recompute, block, x, state, started)
            new_states.append(state)
        mask = checkpointed(recompute, self.mask, x.unflatten(0, spectrum.shape[:2]))
        return multiply(mask, spectrum), tuple(new_states)

    def step(self, audio: Tensor, cue: Cue, state: State) -> tuple[Tensor, State]:
        started = audio.new_ones(audio.shape[0], 1)
        if not self.config.causal:
            spectrum, _ = self.stft.analyse_centred(audio)
            spectrum, _ = self._separate(spectrum, cue, (None,) * len(self.blocks), started)
            return self.stft.synthesise_centred(spectrum, audio.shape[1]), state
        spectrum, tails = self.stft.read(audio, state.tails, state.started)
        spectrum, blocks = self._separate(spectrum, cue, state.blocks, state.started)
        audio, tails = self.stft.write(spectrum, tails, state.started)
        return audio, BsrnnState(started, tails, blocks)

    def finish(self, audio: Tensor, cue: Cue, state: State) -> Tensor:
        if not self.config.causal:
            return self.step(audio, cue, state)[0]
        estimate, state = self.step(self.stft.reflect_end(audio, state.tails), cue, state)
        return torch.cat([estimate, self.stft.drain(state.tails)], dim=1)[:, : audio.shape[1] + self.delay]
