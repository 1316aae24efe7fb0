"""Writing a model as ONNX: `enroll`, and one `step` with its state flattened into inputs and outputs."""

import copy
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from espnet2_realtse.audio import SAMPLE_RATE, to_samples
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, atomic
from espnet2_realtse.inference.engine import Engine
from espnet2_realtse.inference.extract import ExtractSpeech
from espnet2_realtse.inference.onnx_engine import ENROLL, FINISH, FORMAT_VERSION, STEP, OnnxEngine
from espnet2_realtse.inference.torch_engine import TorchEngine
from espnet2_realtse.inference.tracing import trace
from espnet2_realtse.models.base import Cue, Extractor, State

log = logging.getLogger(__name__)

MIN_AGREEMENT_DB = 60


def export_onnx(model: Extractor, path: PathLike, overwrite: bool = False) -> None:
    """Write the folder `path`. It appears only once its output has been checked against PyTorch's."""
    path = Path(path)
    if path.is_file() or {file.name for file in path.glob("*")} - {ENROLL, STEP, FINISH}:
        raise InputError(f"{path}: exists, and is not an export; name a new folder")
    if any(path.glob("*")) and not overwrite:
        raise InputError(f"{path}: exists; choose another name, or ask to overwrite it")
    engine = TorchEngine(copy.deepcopy(model), "cpu", None, "float32")
    with atomic(path.resolve()) as draft, torch.no_grad():
        draft.mkdir()
        about = {
            "realtse_format": FORMAT_VERSION,
            "model": engine.identity(),
            "sample_rate": SAMPLE_RATE,
            "block_size": model.block_size or 0,
            "delay": model.delay,
            "features_per_sample": engine.features_per_sample,
            "has_finish": int(_needs_finish(model)),
        }
        for name, graph in _graphs(engine.model):
            onnx.helper.set_model_props(graph, {key: str(value) for key, value in about.items()})
            onnx.save(graph, draft / name)
        agreement = _agreement(engine, OnnxEngine(draft))
        if not agreement >= MIN_AGREEMENT_DB:
            raise InputError(f"{path}: not written: its error lies only {agreement:.0f} dB below the output")
    log.info("Wrote %s; its error lies %.0f dB below the output", path, agreement)


def _needs_finish(model: Extractor) -> bool:
    """Most online models end a stream by padding it with zeros, which needs no graph."""
    return model.block_size is not None and type(model).finish is not Extractor.finish


def _graphs(model: Extractor) -> Iterator[tuple[str, onnx.ModelProto]]:
    """enroll.onnx gives the cue and the first state, under the names of the other graphs' inputs."""

    def start(wave: Tensor) -> tuple[Cue, State]:
        return model.enroll(wave, torch.ones_like(wave, dtype=torch.long).sum(1)), model.initial_state(1)

    def step(audio: Tensor, *inputs: Tensor) -> list[Tensor]:
        return _flatten(model.step(audio, *pytree.tree_unflatten(inputs, layout)))

    def finish(audio: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [model.finish(audio, *pytree.tree_unflatten(inputs, layout))]

    wave, audio = _noise(to_samples(0.6)), _noise(model.block_size or to_samples(0.2))
    cue, state = start(wave)
    for _ in range(2 if model.block_size else 0):
        state = model.step(audio, cue, state)[1]
    layout = pytree.tree_structure((cue, state))
    state_names = [f"state_{index}" for index in range(layout.num_leaves - len(cue))]
    inputs = dict(zip([*cue, *state_names], _flatten((cue, state)), strict=True))
    # An axis is free where a second example differs: an enrollment's frames, and a cache that grows.
    free = {
        name: {axis: f"{name}_{axis}" for axis, size in enumerate(one.shape) if size != other.shape[axis]}
        for (name, one), other in zip(inputs.items(), _flatten(start(_noise(to_samples(0.5)))), strict=True)
    }
    any_length = {1: "samples"}

    log.info("Tracing the networks")
    axes = free | {"enrollment": any_length}
    yield ENROLL, trace(model, lambda wave: _flatten(start(wave)), {"enrollment": wave}, list(inputs), axes)
    outputs = ["speech", *(f"next_{name}" for name in state_names)]
    axes = free if model.block_size else free | {"audio": any_length, "speech": any_length}
    yield STEP, trace(model, step, {"audio": audio} | inputs, outputs, axes)
    if _needs_finish(model):
        axes = free | {"audio": any_length}
        yield FINISH, trace(model, finish, {"audio": audio[:, :-3]} | inputs, ["speech"], axes)


def _flatten(tree: object) -> list[Tensor]:
    """Counters become tensors too. The copies keep a tensor that occurs twice from being traced as one."""
    return [x.clone() if isinstance(x, Tensor) else torch.tensor(x) for x in pytree.tree_leaves(tree)]


def _noise(samples: int) -> Tensor:
    return 0.1 * torch.randn(1, samples, generator=torch.Generator().manual_seed(samples))


def _agreement(original: Engine, exported: Engine) -> float:
    """How far the export's error lies below the output, in dB, at other lengths than it was traced with."""
    mixture, enrollment = (_noise(length)[0].numpy() for length in (to_samples(0.9) + 1, to_samples(0.8) + 1))
    expected, actual = (
        ExtractSpeech(engine, "export")(mixture, enrollment) for engine in (original, exported)
    )
    return float(10 * np.log10(np.sum(expected**2) / (np.sum((expected - actual) ** 2) + 1e-30)))
