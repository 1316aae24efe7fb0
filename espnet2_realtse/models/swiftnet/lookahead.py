"""The only part of SwiftNet-Lookahead that sees ahead."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers.norms import LayerNorm
from espnet2_realtse.layers.products import Linear, run_lstm
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig

type Weights = Sequence[Sequence[Tensor]]


class Lookahead(nn.Module):
    """A BLSTM inside each chunk of frames. Ours: it runs on each bin alone."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        self.chunk_frames = config.chunk_frames
        self.lstm = nn.LSTM(
            config.channels, config.lookahead_units, config.lookahead_layers, bidirectional=True
        )
        self.projection = Linear(2 * config.lookahead_units, config.channels)
        self.norm = LayerNorm(config.channels)

    def forward(self, x: Tensor, weights: Weights | None = None) -> Tensor:
        """With `weights`, the LSTM's `all_weights`, its steps are written out: torch.compile takes no LSTM.

        That also spares cuDNN, which is slow on so many sequences of so few steps.
        """
        chunks = x.reshape(-1, self.chunk_frames, *x.shape[2:]).transpose(0, 1)
        steps = chunks.flatten(1, 2)
        y = _unrolled(steps, weights) if weights else run_lstm(self.lstm, steps)[0]
        return x + self.norm(self.projection(y)).view(chunks.shape).transpose(0, 1).reshape(x.shape)


def _unrolled(x: Tensor, weights: Weights) -> Tensor:
    for forwards, backwards in zip(weights[::2], weights[1::2], strict=True):
        steps = x.unbind(0)
        both = _scan(steps, forwards), _scan(steps[::-1], backwards)[::-1]
        x = torch.cat([torch.stack(outputs) for outputs in both], dim=2)
    return x


def _scan(steps: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    from_input, from_output, input_bias, output_bias = weights
    outputs: list[Tensor] = []
    cell: Tensor | float = 0.0
    for step in steps:
        gates = F.linear(step, from_input, input_bias + output_bias).float()
        if outputs:
            gates = gates + F.linear(outputs[-1], from_output)
        enter, forget, candidate, leave = gates.chunk(4, dim=1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
        outputs.append(leave.sigmoid() * cell.tanh())
    return outputs
