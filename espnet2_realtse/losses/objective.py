"""The weighted sum of losses that a config asks for, with each example counted where its flags allow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import pydantic
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from espnet2_realtse.config import Probability, Settings
from espnet2_realtse.losses import signal
from espnet2_realtse.losses.metrics import MetricLosses

TERMS = ("snr", "si_snr", "log_l1", "stft", "dnsmos", "speaker")


class LossConfig(Settings):
    """The first six are the weights of the terms. A term of weight 0 is not computed."""

    snr: NonNegativeFloat = 1.0
    si_snr: NonNegativeFloat = 0.0
    log_l1: NonNegativeFloat = 0.0
    stft: NonNegativeFloat = 0.0
    dnsmos: NonNegativeFloat = 0.0
    speaker: NonNegativeFloat = 0.0

    cleaned_share: Probability = 0.0
    """The cleaned target's part in the first four terms. SonicAGI's offline system uses 0.2."""
    ceiling_db: PositiveFloat = 30.0
    """Ours: `snr` and `si_snr` count no higher. Their gradient grows tenfold with every 20 dB."""
    absent_weight: NonNegativeFloat = 2.0
    """Weight of `leakage`, which stands in for `snr` and `si_snr` where the target is absent."""
    log_l1_on: Literal["all", "simulated"] = "all"
    speaker_encoder: str = "Wespeaker/wespeaker-voxceleb-resnet34-LM"
    """A WeSpeaker model's name or folder, or `resemblyzer`."""

    @pydantic.model_validator(mode="after")
    def _needs_a_term(self) -> Self:
        if not self.weights:
            raise ValueError(f"give one of {', '.join(TERMS)} a weight above 0")
        return self

    @property
    def weights(self) -> dict[str, float]:
        return {term: weight for term in TERMS if (weight := getattr(self, term))}

    @property
    def uses_metrics(self) -> bool:
        """Whether training optimises a model that also judges the result."""
        return bool(self.dnsmos or self.speaker)


@dataclass(frozen=True)
class Batch:
    """Audio is (batch, samples), padded on the right. Lengths and the boolean flags are (batch,)."""

    mixture: Tensor
    target: Tensor
    cleaned_target: Tensor
    lengths: Tensor
    enrollment: Tensor
    enrollment_lengths: Tensor
    simulated: Tensor
    has_cleaned: Tensor
    target_present: Tensor

    @property
    def audible(self) -> Tensor:
        """Where the target is present, and not so faint (60 dB down) that it might as well be absent."""
        floor = 1e-6 * signal.energy(self.mixture, self.lengths)
        return self.target_present.bool() & (signal.energy(self.target, self.lengths) > floor)


def _mean_where(mask: Tensor, values: Tensor) -> Tensor:
    """The mean over the examples that `mask` picks, or 0 if it picks none."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


class Objective(nn.Module):
    """Returns the total and its unweighted terms, whose names depend on the config alone."""

    def __init__(self, config: LossConfig) -> None:
        super().__init__()
        self.config = config
        self.metrics = MetricLosses(config.speaker_encoder)

    def load_networks(self) -> None:
        """Fetch what the metric losses need now, so that a missing file stops a run before it starts."""
        self.metrics.load(dnsmos=bool(self.config.dnsmos), speaker=bool(self.config.speaker))

    def forward(self, estimate: Tensor, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        weights = self.config.weights
        estimate = signal.unpadded(estimate, batch.lengths)
        with torch.autocast(estimate.device.type, enabled=False):
            terms = {term: getattr(self, f"_{term}")(estimate, batch) for term in weights}
        return torch.stack([weights[term] * value for term, value in terms.items()]).sum(), terms

    def _against_targets(self, loss: Callable[[Tensor], Tensor], batch: Batch) -> Tensor:
        """Blend the loss against the target as recorded with the loss against its cleaned mirror."""
        share = self.config.cleaned_share
        if not share:
            return loss(batch.target)
        cleaned = torch.where(batch.has_cleaned.bool()[:, None], batch.cleaned_target, batch.target)
        return (1 - share) * loss(batch.target) + share * loss(cleaned)

    def _ratio(self, measure: Callable[..., Tensor], estimate: Tensor, batch: Batch) -> Tensor:
        def loss(target: Tensor) -> Tensor:
            return -measure(estimate, target, batch.lengths).clamp(max=self.config.ceiling_db)

        present = self._against_targets(loss, batch)
        absent = self.config.absent_weight * signal.leakage(estimate, batch.mixture, batch.lengths)
        return torch.where(batch.audible, present, absent).mean()

    def _snr(self, estimate: Tensor, batch: Batch) -> Tensor:
        return self._ratio(signal.snr, estimate, batch)

    def _si_snr(self, estimate: Tensor, batch: Batch) -> Tensor:
        return self._ratio(signal.si_snr, estimate, batch)

    def _log_l1(self, estimate: Tensor, batch: Batch) -> Tensor:
        """MERL's time loss. The logarithm is outside the batch mean, which makes a silent target safe."""
        counted = batch.simulated.bool() | (self.config.log_l1_on == "all")

        def loss(target: Tensor) -> Tensor:
            error = _mean_where(counted, signal.absolute_error(estimate, target, batch.lengths))
            return torch.log(error + signal.EPSILON) * counted.any()

        return self._against_targets(loss, batch)

    def _stft(self, estimate: Tensor, batch: Batch) -> Tensor:
        return self._against_targets(
            lambda target: signal.magnitude_error(estimate, target, batch.lengths).mean(), batch
        )

    # Where the target is absent, the metric losses would reward inventing a voice.

    def _dnsmos(self, estimate: Tensor, batch: Batch) -> Tensor:
        return _mean_where(batch.audible, self.metrics.quality(estimate, batch.lengths))

    def _speaker(self, estimate: Tensor, batch: Batch) -> Tensor:
        distance = self.metrics.distance(estimate, batch.lengths, batch.enrollment, batch.enrollment_lengths)
        return _mean_where(batch.audible, distance)
