"""An extractor with its losses and statistics, as ESPnet's trainer calls it."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from espnet2.enh.decoder.null_decoder import NullDecoder
from espnet2.enh.encoder.null_encoder import NullEncoder
from espnet2.enh.espnet_model_tse import ESPnetExtractionModel
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from espnet2_realtse import losses
from espnet2_realtse.mixing import ROUTES
from espnet2_realtse.training.graphs import Extraction, Replayed
from espnet2_realtse.training.plugin import EspnetExtractor
from espnet2_realtse.training.tally import Statistic, Tally


class SpeakerHead(nn.Linear):
    """Names the enrolled voice from its embedding. It serves training alone, so no model file holds it."""

    def _save_to_state_dict(self, *_: Any, **__: Any) -> None:
        pass

    def _load_from_state_dict(self, *_: Any, **__: Any) -> None:
        pass


class TrainingModel(ESPnetExtractionModel):
    def __init__(
        self,
        extractor: EspnetExtractor,
        objective: losses.Objective,
        speaker_head: SpeakerHead | None,
        speaker_id_weight: float,
        precision: str,
        frozen: Sequence[str],
        cuda_graph: bool,
    ) -> None:
        super().__init__(NullEncoder(), extractor, NullDecoder(), loss_wrappers=[])
        self.objective = objective
        self.speaker_head = speaker_head
        self.speaker_id_weight = speaker_id_weight
        # Not kept as modules, or the extractor's weights would be registered twice.
        training = Extraction(extractor.model, precision)
        self._in_training = Replayed(training) if cuda_graph else training.forward
        self._in_validation = Extraction(extractor.model, "float32").forward
        self.frozen = tuple(f"{name}." for name in frozen)
        self.tally = Tally()

    def train(self, mode: bool = True) -> Self:
        """Also hold the BatchNorm statistics under `freeze_param`, which ESPnet leaves moving."""
        super().train(mode)
        for name, module in self.named_modules():
            if isinstance(module, _BatchNorm) and f"{name}.".startswith(self.frozen):
                module.eval()
        return self

    def forward(self, utt_id: list[str], **tensors: Tensor) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        # Statistics returned here would make ESPnet wait for the device between forward and backward.
        _, loss = self.evaluate(**tensors)
        return loss[None], {}, loss.new_full((1,), len(utt_id))

    def evaluate(self, route: Tensor, speaker: Tensor, **tensors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the estimates and the loss, and add to the tally. Validation is float32."""
        batch = losses.Batch(**tensors)
        extract = self._in_training if self.training else self._in_validation
        estimate, *embedding = extract(batch.mixture, batch.enrollment, batch.enrollment_lengths)
        loss, terms = self.objective(estimate, batch)
        everyone = torch.ones_like(batch.target_present)
        statistics = {f"loss_{name}": (term, everyone) for name, term in terms.items()}
        if self.speaker_head is not None:
            logits, known = self.speaker_head(*embedding), speaker >= 0
            errors = F.cross_entropy(logits, speaker, ignore_index=-1, reduction="none")
            loss = loss + self.speaker_id_weight * errors.sum() / known.sum().clamp(min=1)
            statistics["loss_speaker_id"] = errors, known
            statistics["speaker_accuracy"] = logits.argmax(1) == speaker, known
        self.tally.add({"loss": (loss, everyone)} | statistics | _quality(estimate.detach(), batch, route))
        return estimate, loss


def _quality(estimate: Tensor, batch: losses.Batch, route: Tensor) -> dict[str, Statistic]:
    """An output is of the wrong speaker if it is closer to the rest of the mixture than to the target."""
    present = batch.target_present
    si_snr = losses.si_snr(estimate, batch.target, batch.lengths)
    unprocessed = losses.si_snr(batch.mixture, batch.target, batch.lengths)
    improvable = present & (unprocessed < 60)  # a lone, noiseless speaker would count as a loss of 100 dB
    wrong = losses.si_snr(estimate, batch.mixture - batch.target, batch.lengths) > si_snr
    statistics = {
        "si_snr": (si_snr, present),
        "si_snr_improvement": (si_snr - unprocessed, improvable),
        "snr": (losses.snr(estimate, batch.target, batch.lengths), present),
        "wrong_speaker": (wrong, present),
    }
    for index, name in enumerate(ROUTES):
        statistics[f"si_snr_{name}"] = si_snr, present & (route == index)
    return statistics
