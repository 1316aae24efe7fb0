"""Our extractors in ESPnet's TSE task, where `encoder: same` and `decoder: same` hand them waveforms."""

from collections import OrderedDict
from typing import Any, ClassVar

from espnet2.enh.extractor.abs_extractor import AbsExtractor
from espnet2.tasks.enh_tse import extractor_choices
from torch import Tensor

from espnet2_realtse import models
from espnet2_realtse.weights import load_strictly


class EspnetExtractor(AbsExtractor):
    """Has one subclass for each name in `models.EXTRACTORS`."""

    name: ClassVar[str]

    def __init__(self, input_dim: int, **conf: Any) -> None:
        super().__init__()
        self.model = models.build_extractor(self.name, conf, "extractor_conf")
        self.register_load_state_dict_pre_hook(EspnetExtractor._refuse_other_weights)

    def _refuse_other_weights(self, tensors: dict[str, Tensor], prefix: str, *_: object) -> None:
        # ESPnet loads with strict=False, which runs on random weights when no key matches.
        own = {key.removeprefix(f"{prefix}model."): tensor for key, tensor in tensors.items()}
        load_strictly(self.model, own, f"weights for {self.name}")

    def forward(
        self,
        input: Tensor,
        ilens: Tensor,
        input_aux: Tensor,
        ilens_aux: Tensor,
        suffix_tag: str = "",
        additional: dict[str, Any] | None = None,
    ) -> tuple[Tensor, Tensor, OrderedDict[str, Tensor]]:
        cue = self.model.enroll(input_aux.to(input), ilens_aux.to(input.device))
        return self.model(input, cue), ilens, OrderedDict()


def register_extractors() -> None:
    """Offer every extractor known so far as `--extractor NAME`. ESPnet has no entry-point discovery."""
    for name, extractor in models.EXTRACTORS.items():
        adapter = type(f"Espnet{extractor.__name__}", (EspnetExtractor,), {"name": name})
        extractor_choices.classes.setdefault(name, adapter)
