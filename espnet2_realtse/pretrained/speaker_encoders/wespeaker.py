"""Reading a WeSpeaker model: a folder with `config.yaml` and `avg_model.pt`."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import pydantic

from espnet2_realtse.config import Settings, load_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike
from espnet2_realtse.pretrained.hub import local_folder
from espnet2_realtse.pretrained.speaker_encoders.base import SpeakerEncoder
from espnet2_realtse.pretrained.speaker_encoders.ecapa import Ecapa
from espnet2_realtse.pretrained.speaker_encoders.resnet import ResNet34
from espnet2_realtse.weights import load_strictly, read_weights


class Architecture(NamedTuple):
    wespeaker_name: str
    hub_name: str  # the model trained on VoxCeleb
    embedding_size: int
    build: Callable[[int, int], SpeakerEncoder]  # from the embedding size and the number of mel bins


ARCHITECTURES = {
    "resnet34": Architecture("ResNet34", "Wespeaker/wespeaker-voxceleb-resnet34-LM", 256, ResNet34),
    "ecapa512": Architecture(
        "ECAPA_TDNN_GLOB_c512", "Wespeaker/wespeaker-voxceleb-ecapa-tdnn512", 192, partial(Ecapa, 512)
    ),
    "ecapa1024": Architecture(
        "ECAPA_TDNN_GLOB_c1024", "Wespeaker/wespeaker-voxceleb-ecapa-tdnn1024", 192, partial(Ecapa, 1024)
    ),
}

# WeSpeaker's archives use the first name; its repositories on the Hub use any of them.
WEIGHT_FILES = ("avg_model.pt", "avg_model", "model_*.pt")


class _ModelArguments(Settings):
    feat_dim: pydantic.PositiveInt
    embed_dim: pydantic.PositiveInt
    pooling_func: Literal["TSTP", "ASTP"] | None = None
    two_emb_layer: Literal[False] = False
    emb_bn: Literal[False] = False


class Description(NamedTuple):
    architecture: str
    embedding_size: int
    mel_bins: int


def describe_wespeaker(model: object, arguments: object, source: object) -> Description:
    """Translate the `model` and `model_args` of a WeSpeaker config."""
    sizes = _ModelArguments.parse(arguments, f"{source}: arguments of the speaker encoder")
    for name, architecture in ARCHITECTURES.items():
        if architecture.wespeaker_name == model:
            return Description(name, sizes.embed_dim, sizes.feat_dim)
    known = ", ".join(architecture.wespeaker_name for architecture in ARCHITECTURES.values())
    raise InputError(f"{source}: the speaker encoder is {model!r}, not one of {known}")


def load_wespeaker(name_or_folder: PathLike) -> SpeakerEncoder:
    """Load an encoder, frozen and in evaluation mode. Gradients still reach its input."""
    folder = local_folder(name_or_folder, ["config.yaml", *WEIGHT_FILES])
    config = load_yaml(folder / "config.yaml")
    name, *sizes = describe_wespeaker(config.get("model"), config.get("model_args"), folder / "config.yaml")
    encoder = ARCHITECTURES[name].build(*sizes)

    paths = next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHT_FILES)), [])
    if len(paths) != 1:
        raise InputError(f"{folder}: expected the weights in {WEIGHT_FILES[0]}")
    tensors = read_weights(paths[0])
    if not isinstance(tensors, dict):
        raise InputError(f"{paths[0]}: expected a dictionary of tensors")
    # `projection` is the classifier that the encoder was trained with.
    tensors = {key: tensor for key, tensor in tensors.items() if not str(key).startswith("projection.")}
    load_strictly(encoder, tensors, paths[0])
    return encoder.eval().requires_grad_(False)
