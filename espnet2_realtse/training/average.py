"""An exponential moving average of a model's weights."""

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


def batch_statistics(model: nn.Module) -> list[torch.Tensor]:
    return [buffer for name, buffer in model.named_buffers() if ".running_" in f".{name}"]


class MovingAverage:
    """Between epochs the model holds the average, which is thus what ESPnet validates and saves.

    `spare` holds the other set: the average during an epoch, and the trained weights between epochs.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.decay = decay
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._live = [tensor.detach() for tensor in trained + batch_statistics(model)]
        self.spare = [tensor.clone() for tensor in self._live]

    def update(self, steps: int) -> None:
        # The memory starts short, so that the random initial weights fade at once.
        decay = min(self.decay, steps / (steps + 9))
        get_ema_multi_avg_fn(decay)(self.spare, self._live, steps)

    @torch.no_grad()
    def swap(self) -> None:
        for live, spare in zip(self._live, self.spare, strict=True):
            held = live.clone()
            live.copy_(spare)
            spare.copy_(held)
