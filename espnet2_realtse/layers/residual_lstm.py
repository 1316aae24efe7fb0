"""The unit of dual-path networks such as BSRNN and TF-GridNet: norm, LSTM, projection and residual."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.memory import in_tiles
from espnet2_realtse.layers.products import Linear, LstmState, fit_int16, run_lstm


def _tile_sequences(steps: int) -> int:
    """Enough for efficient products. In training there are more, since each tile makes weight gradients."""
    if torch.is_grad_enabled():
        return 48 * max(128 // steps, 1)
    return 16 * min(max(1500 // steps, 1), 3)


def normalise(x: Tensor, over_steps: bool, eps: float = 1e-5) -> Tensor:
    """Standardise (sequences, steps, channels) over the channels, and over the steps too if asked."""
    if over_steps:
        return F.group_norm(x.float().flatten(1)[:, None], 1, eps=eps).view(x.shape)
    return F.layer_norm(x.float(), x.shape[2:], eps=eps)


class ResidualLstm(nn.Module):
    """Takes and gives (sequences, steps, channels)."""

    def __init__(self, channels: int, units: int, *, bidirectional: bool, norm_over_steps: bool) -> None:
        super().__init__()
        self.norm_over_steps = norm_over_steps
        self.gain = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.lstm = nn.LSTM(channels, units, bidirectional=bidirectional)
        self.projection = Linear(units * (1 + bidirectional), channels)

    def initial_state(self, sequences: int) -> LstmState:
        """For `resume`, which only the forward LSTM can do."""
        hidden, cell = self.gain.new_zeros(2, 1, sequences, self.lstm.hidden_size)
        return hidden.clone(), cell.clone()

    def _fits_kernel(self, x: Tensor) -> bool:
        (sequences, steps, channels), units = x.shape, self.lstm.hidden_size
        in_int16 = kernels.fit_inference(x) and fit_int16(x, sequences * steps, channels, units)
        return in_int16 and channels == self.lstm.input_size

    def resume(self, x: Tensor, state: LstmState | None) -> tuple[Tensor, LstmState]:
        if self._fits_kernel(x):
            return kernels.residual_lstm.resume(self, x, state)
        by_step = x.float().transpose(0, 1).contiguous()
        if self.norm_over_steps:
            y = torch.addcmul(self.bias, normalise(x, over_steps=True), self.gain).transpose(0, 1)
        else:
            y = F.layer_norm(by_step, self.gain.shape, self.gain, self.bias)
        y, (hidden, cell) = run_lstm(self.lstm, y, state)
        return self.projection(y, onto=by_step).transpose(0, 1), (hidden.float(), cell.float())

    def forward(self, x: Tensor) -> Tensor:
        if self._fits_kernel(x):  # It makes tiles of its own.
            return self.resume(x, None)[0]
        return in_tiles(lambda tile: self.resume(tile, None)[0], x, 0, _tile_sequences(x.shape[1]))
