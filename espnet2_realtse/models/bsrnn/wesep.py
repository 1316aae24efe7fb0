"""Reading an official REAL-TSE baseline: a WeSep folder with `config.yaml` and `avg_model.pt`."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.config import load_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike
from espnet2_realtse.models.bsrnn.config import BsrnnConfig
from espnet2_realtse.models.bsrnn.model import Bsrnn
from espnet2_realtse.pretrained.speaker_encoders import describe_wespeaker
from espnet2_realtse.weights import load_strictly, read_weights

WEIGHTS = "avg_model.pt"

# WeSep's settings that no baseline changes, and that we have in this one form.
_FIXED = {
    "separator.sr": SAMPLE_RATE,
    "separator.nspk": 1,
    "speaker.features.listen.enabled": False,
    "speaker.features.usef.enabled": False,
    "speaker.features.tfmap.type": "spec",
    "speaker.features.context.fusion": "multiply",
    "speaker.features.context.speaker_model": None,
    "speaker.features.spkemb.fusion": "multiply",
    "speaker.features.spkemb.speaker_model": None,
    "speaker.speaker_model.fbank.frame_length": 25,
    "speaker.speaker_model.fbank.frame_shift": 10,
}
_SIZES = {"window": "win", "hop": "stride", "channels": "feature_dim", "blocks": "num_repeat"}


def is_wesep_folder(folder: PathLike) -> bool:
    return (Path(folder) / WEIGHTS).is_file()


def _look_up(tree: Any, path: str, default: object = None) -> Any:
    for key in path.split("."):
        if not isinstance(tree, dict) or key not in tree:
            return default
        tree = tree[key]
    return tree


def _read_config(path: Path) -> BsrnnConfig:
    values = load_yaml(path)
    if (model := _look_up(values, "model.tse_model")) != "TSE_BSRNN_SPK":
        raise InputError(f"{path}: model.tse_model is {model!r}; only WeSep's TSE_BSRNN_SPK can be read")
    setting = partial(_look_up, _look_up(values, "model_args.tse_model"))
    for key, value in _FIXED.items():
        if setting(key, value) != value:
            raise InputError(f"{path}: {key} is {setting(key)!r}; only {value!r} can be read")

    cues: dict[str, object] = {"embedding": None, "context": None}
    cues["tfmap"] = bool(setting("speaker.features.tfmap.enabled"))
    if setting("speaker.features.spkemb.enabled"):
        cues["embedding"] = {"fusion": "multiply"}
    if setting("speaker.features.context.enabled"):
        cues["context"] = {"heads": setting("speaker.features.context.num_heads", 2)}
    if cues["embedding"] or cues["context"]:
        encoder = partial(_look_up, setting("speaker.speaker_model.speaker_encoder"))
        description = describe_wespeaker(encoder("model"), encoder("spk_args"), path)
        # The encoder's weights are in the checkpoint, with the BatchNorm statistics that they drifted to.
        cues["encoder"] = description._asdict() | {"pretrained": None, "frozen": True}
    sizes = {ours: setting(f"separator.{theirs}") for ours, theirs in _SIZES.items()}
    return BsrnnConfig.parse(
        sizes | {"causal": setting("separator.causal", False), "conditioner": cues}, path
    )


def _named(prefix: str, module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    yield from module.state_dict(prefix=f"{prefix}.").items()


def _by_band(template: str, groups: list[nn.Module]) -> Iterator[tuple[str, Tensor]]:
    """WeSep has a module for each band, and 1x1 convolutions where we have matrices."""
    for kind in ("weight", "bias"):
        for band, tensor in enumerate(row for group in groups for row in group.state_dict()[kind]):
            yield f"{template.format(band)}.{kind}", tensor[..., None] if tensor.ndim == 2 else tensor


def _wesep_tensors(model: Any) -> Iterator[tuple[str, Tensor]]:
    """Views of the model's weights, under WeSep's names and in its shapes."""
    yield from _by_band("sep_model.subband_norm.BN.{}.0", model.split.norms)
    yield from _by_band("sep_model.subband_norm.BN.{}.1", model.split.linears)
    for layer in (0, 1, 3, 5):
        groups = [head[layer] for head in model.mask.heads]
        yield from _by_band(f"sep_model.band_masker.mask.{{}}.{layer}", groups)
    for index, block in enumerate(model.blocks):
        for name, unit in (("band_rnn", block.time), ("band_comm", block.across)):
            prefix = f"sep_model.separator.separation.{index}.{name}"
            yield f"{prefix}.norm.weight", unit.gain
            yield f"{prefix}.norm.bias", unit.bias
            yield from _named(f"{prefix}.rnn", unit.lstm)
            yield from _named(f"{prefix}.proj", unit.projection)

    cues = model.conditioner
    if cues.encoder:
        yield from _named("spk_ft.encoder.spk_model", cues.encoder)
    if cues.embedding:
        yield from _named("spk_ft.spkemb.encoder.spk_model", cues.encoder)
        yield from _named("spk_ft.spkemb.fusionLayer.fc.linear", cues.embedding.scale)
    if cues.context:
        yield from _named("spk_ft.context.encoder.spk_model", cues.encoder)
        yield from _named("spk_ft.context.attenFuse.Linear", cues.context.views)
        yield "spk_ft.context.attenFuse.multihead_attn.in_proj_weight", cues.context.projection.weight
        yield "spk_ft.context.attenFuse.multihead_attn.in_proj_bias", cues.context.projection.bias
        yield from _named("spk_ft.context.attenFuse.multihead_attn.out_proj", cues.context.output)
        yield from _named("spk_ft.context.fusionLayer.fc.linear", cues.context.scale)


class _AsWeSep(nn.Module):
    """Shows a model to `load_strictly` as WeSep would, so that an error names the checkpoint's tensor."""

    def __init__(self, model: Bsrnn) -> None:
        super().__init__()
        self.views = dict(_wesep_tensors(model))

    def state_dict(self) -> dict[str, Tensor]:  # type: ignore[override]
        return self.views

    @torch.no_grad()
    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:  # type: ignore[override]
        for name, view in self.views.items():
            view.copy_(tensors[name])


def load_wesep(folder: PathLike) -> Bsrnn:
    """Load a baseline, in evaluation mode. Its `config` builds the same network again, for fine-tuning."""
    model = Bsrnn(_read_config(Path(folder) / "config.yaml"))
    path = Path(folder) / WEIGHTS
    match read_weights(path):
        case {"models": [dict() as tensors, *_]}:
            load_strictly(_AsWeSep(model), tensors, path)
        case _:
            raise InputError(f"{path}: not a WeSep checkpoint, which has its tensors under 'models'")
    return model.eval()
