"""What every extractor is: `enroll`, `initial_state` and `step`."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.config import Settings

type Cue = dict[str, Tensor]
"""All that a model keeps of an enrollment. The first axis of each tensor is the batch."""

type State = Any
"""What an online model keeps of the past: tensors and integer counters, in nested (named) tuples."""


class Extractor(nn.Module, ABC):
    """Training is one step from the initial state, streaming is a loop of steps, and export is one step.

    Audio is (batch, samples) at 16 kHz. An offline model has no `block_size` and takes a file as one block.
    """

    Config: ClassVar[type[Settings]]

    block_size: int | None = None
    """Samples in a block."""
    delay: int = 0
    """Samples by which the output of `step` lags its input."""

    def __init__(self, config: Settings) -> None:
        super().__init__()
        self.config = config

    @property
    def latency(self) -> int | None:
        """Samples from a sound's arrival to its output, at worst: filling a block, plus the delay."""
        return None if self.block_size is None else self.block_size + self.delay

    @abstractmethod
    def enroll(self, wave: Tensor, lengths: Tensor) -> Cue:
        """Turn enrollments, padded on the right to any length, into a cue."""

    def initial_state(self, batch: int) -> State:
        return ()

    @abstractmethod
    def step(self, audio: Tensor, cue: Cue, state: State) -> tuple[Tensor, State]:
        """Turn a whole number of blocks into as many samples. Mutates nothing."""

    def finish(self, audio: Tensor, cue: Cue, state: State) -> Tensor:
        """End a stream with audio of any length, even none. Returns `delay` more samples than it takes."""
        length = audio.shape[1] + self.delay
        padding = self.delay + -length % (self.block_size or 1)
        return self.step(F.pad(audio, (0, padding)), cue, state)[0][:, :length]

    def forward(self, mixture: Tensor, cue: Cue) -> Tensor:
        """Extract from whole mixtures. The estimate has their length and timing."""
        return self.finish(mixture, cue, self.initial_state(mixture.shape[0]))[:, self.delay :]
