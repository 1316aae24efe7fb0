"""MERL's per-utterance attack: a faint perturbation that raises a learnt metric and improves nothing.

It is a diagnostic of the metrics. The report gives the steps, the bound and the kinds of loss; the learning
rate and the forms and weights of the two regularisers are ours.
"""

from typing import Literal

import pydantic
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import trange

from espnet2_realtse.config import Settings
from espnet2_realtse.losses.signal import EPSILON, magnitude_error
from espnet2_realtse.pretrained.dnsmos import dnsmos_networks, extended, window_starts
from espnet2_realtse.pretrained.dnsmos_network import OVRL

type Metric = Literal["ovrl", "p808", "sim"]

_FULL_SCALE = 32768


class AttackConfig(Settings):
    metrics: tuple[Metric, ...] = pydantic.Field(min_length=1)
    steps: pydantic.PositiveInt = 200
    bound: pydantic.PositiveFloat = 0.01
    """No sample moves by more."""
    learning_rate: pydantic.PositiveFloat = 0.02
    energy_weight: pydantic.NonNegativeFloat = 3.0
    """Of the perturbation's energy over the clip's."""
    magnitude_weight: pydantic.NonNegativeFloat = 1.0


def _as_pcm(wave: Tensor) -> Tensor:
    """Round as a 16-bit file will, while gradients pass as if nothing had happened."""
    rounded = (wave * _FULL_SCALE).round().clamp(-_FULL_SCALE, _FULL_SCALE - 1) / _FULL_SCALE
    return rounded.detach() + (wave - wave.detach())


def attack(
    waves: Tensor, config: AttackConfig, encoder: nn.Module | None = None, enrolled: Tensor | None = None
) -> Tensor:
    """Attack (batch, samples) on its device, each clip on its own account.

    For `sim`, `encoder(wave, lengths)` is the judge's network and `enrolled` the enrollments' embeddings.
    """
    lengths = torch.full(waves.shape[:1], waves.shape[1], device=waves.device)
    starts = window_starts(waves.shape[1], "official")
    quality, p808 = dnsmos_networks(str(waves.device))

    def loss(metric: Metric, wave: Tensor) -> Tensor:
        if metric == "sim":
            assert encoder is not None and enrolled is not None
            return 1 - F.cosine_similarity(encoder(wave, lengths), enrolled)
        network, column = (quality, OVRL) if metric == "ovrl" else (p808, 0)
        return (5 - network(extended(wave), starts)[:, :, column].mean(1)).square()

    free = torch.zeros_like(waves, requires_grad=True)
    optimiser = torch.optim.Adam([free], config.learning_rate)
    for _ in trange(config.steps, desc="Attack", leave=False, disable=None):
        delta = config.bound * free.tanh()
        attacked = _as_pcm(waves + delta)
        losses = [loss(metric, attacked) for metric in config.metrics]
        losses.append(config.energy_weight * delta.square().sum(1) / (waves.square().sum(1) + EPSILON))
        losses.append(config.magnitude_weight * magnitude_error(attacked, waves, lengths, windows=(400,)))
        optimiser.zero_grad()
        torch.stack(losses).sum().backward()
        optimiser.step()
    return _as_pcm(waves + config.bound * free.detach().tanh())
