"""Speaker embeddings for SIM: WeSpeaker's ONNX models, as in the challenge, or Resemblyzer's."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, Self

import numpy as np
import numpy.typing as npt
import pydantic

from espnet2_realtse.audio import Wave
from espnet2_realtse.config import Settings
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.download import file_of_wheel, local_path, model_name

if TYPE_CHECKING:
    from torch import nn

type Embedding = npt.NDArray[np.float32]

RESEMBLYZER_WEIGHTS = (
    "resemblyzer==0.1.4",
    "resemblyzer/pretrained.pt",
    "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e",
)
# The challenge's ONNX files, and the same networks as PyTorch checkpoints on the Hub.
WESPEAKER_CHECKPOINTS = {
    "voxceleb_resnet34_LM.onnx": "Wespeaker/wespeaker-voxceleb-resnet34-LM",
    "cnceleb_resnet34_LM.onnx": "Wespeaker/wespeaker-cnceleb-resnet34-LM",
}


class EmbedderSpec(Settings):
    kind: Literal["wespeaker", "resemblyzer"] = "resemblyzer"
    model: str | None = None  # the path or URL of an ONNX file, or of Resemblyzer's pretrained.pt

    @pydantic.model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.kind == "wespeaker" and not self.model:
            raise ValueError("wespeaker needs 'model', the path or URL of an ONNX file")
        return self

    def files(self) -> list[Path]:
        """The model's files, downloaded if need be."""
        return [local_path(self.model) if self.model else file_of_wheel(*RESEMBLYZER_WEIGHTS)]


class Embedder(Protocol):
    def __call__(self, wave: Wave) -> Embedding: ...

    def differentiable(self) -> "nn.Module":
        """The same network for torch: `forward(wave (batch, samples), lengths) -> (batch, size)`."""


class _Resemblyzer:
    def __init__(self, path: Path) -> None:
        from espnet2_realtse.pretrained.resemblyzer import load_resemblyzer

        self.network = load_resemblyzer(path)

    def __call__(self, wave: Wave) -> Embedding:
        import torch

        with torch.no_grad():
            return self.network(torch.tensor(wave)[None])[0].numpy()

    def differentiable(self) -> "nn.Module":
        return self.network


class _WeSpeaker:
    def __init__(self, path: Path, name: str) -> None:
        import onnxruntime
        import torch

        from espnet2_realtse.pretrained.fbank import Fbank

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{path}: damaged, or not an ONNX model") from error
        ports = [port.name for port in self.session.get_inputs() + self.session.get_outputs()]
        if ports != ["feats", "embs"]:
            raise InputError(f"{path}: not a WeSpeaker model, which takes 'feats' and gives 'embs'")
        self.name, self.fbank = name, Fbank()

    def __call__(self, wave: Wave) -> Embedding:
        import torch

        features, _ = self.fbank(torch.tensor(wave)[None], torch.tensor([len(wave)]))
        return self.session.run(["embs"], {"feats": features.numpy()})[0][0]

    def differentiable(self) -> "nn.Module":
        from espnet2_realtse.pretrained.speaker_encoders import load_wespeaker

        if self.name not in WESPEAKER_CHECKPOINTS:
            raise InputError(f"{self.name}: gives no gradients, and no PyTorch checkpoint of it is known")
        return load_wespeaker(WESPEAKER_CHECKPOINTS[self.name])


def load_embedder(spec: EmbedderSpec) -> Embedder:
    [path] = spec.files()
    return _WeSpeaker(path, model_name(spec.model or "")) if spec.kind == "wespeaker" else _Resemblyzer(path)


def cosine(one: npt.ArrayLike, other: npt.ArrayLike) -> float:
    """
    >>> cosine([3, 4], [4, 3]), cosine([0, 0], [1, 0])
    (0.96, 0.0)
    """
    one, other = np.asarray(one, float), np.asarray(other, float)
    return float(one @ other / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-30))
