"""From what users call a model to something that runs. torch is imported only for a model that needs it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from espnet2_realtse.config import load_yaml, parse_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, read_text
from espnet2_realtse.inference.engine import Engine
from espnet2_realtse.pretrained.hub import local_folder
from espnet2_realtse.pretrained.packs import META, packed_files, unpacked

if TYPE_CHECKING:
    from espnet2_realtse.models.base import Extractor

STARTER = Path(__file__).parent.parent / "starter"
FORMAT_VERSION = 1
WEIGHT_PREFIX = "extractor.model."


def locate(model: PathLike | None) -> Path:
    """The model's file or folder, downloaded if it is a name on the Hub."""
    path = STARTER if model is None else Path(model).expanduser()
    if path.exists():
        return path
    # A mistyped path must not be sent to the Hub.
    looks_local = Path(path.parts[0]).exists() or path.suffix in (".zip", ".pth", ".pt", ".onnx")
    if looks_local or not isinstance(model, str) or "/" not in model:
        raise InputError(f"{path}: no such model file or folder")
    return local_folder(model, ["*.yaml", "*.pth", "avg_model.pt"])


def load_engine(model: PathLike | None, device: str, threads: int | None, precision: str) -> Engine:
    if threads is not None and threads < 1:
        raise InputError(f"threads: must be 1 or more, not {threads}")
    path = locate(model)
    if path.suffix == ".onnx" or (path / "step.onnx").exists():
        from espnet2_realtse.inference.onnx_engine import OnnxEngine

        return OnnxEngine(path if path.is_dir() else path.parent, device, threads, precision)
    return torch_engine(load_extractor(path), device, threads, precision)


def torch_engine(extractor: "Extractor", device: str, threads: int | None, precision: str) -> Engine:
    from espnet2_realtse.inference.torch_engine import TorchEngine

    return TorchEngine(extractor, device, threads, precision)


def load_extractor(model: PathLike | None) -> "Extractor":
    """Load strictly, running no code from the model's files."""
    from espnet2_realtse.models import is_wesep_folder, load_wesep

    path = locate(model)
    if path.is_file() and path.suffix.lower() == ".zip":
        with unpacked(path) as folder:
            return _load(*packed_files(folder))
    if is_wesep_folder(folder := path.parent if path.name == "avg_model.pt" else path):
        return load_wesep(folder)
    return _load(*model_files(path))


def model_files(path: Path) -> tuple[Path, Path]:
    """The config and the weights of an unpacked pack, an experiment folder, or one checkpoint in it."""
    if (path / META).exists():
        return packed_files(path)
    if path.is_dir() and (path / "config.yaml").exists():
        return path / "config.yaml", path / "model.pth"
    if path.suffix == ".pth":
        return path.parent / "config.yaml", path
    raise InputError(
        f"{path}: not a model; expected a pack (.zip), an experiment folder, a .pth file in one, "
        "a WeSep folder or an ONNX export"
    )


def build_untrained(config: PathLike) -> "Extractor":
    return _build(load_yaml(config), config)


def _build(values: dict[str, Any], source: PathLike) -> "Extractor":
    import torch

    from espnet2_realtse.models import build_extractor

    if not isinstance(values.get("extractor"), str):
        raise InputError(f"{source}: names no 'extractor'")
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
        torch.default_generator.manual_seed(0)
        return build_extractor(values["extractor"], values.get("extractor_conf") or {}, source)


def read_model_config(path: Path) -> dict[str, Any]:
    """Read the config beside a model's weights. Unlike a training config, it cannot pull in another file."""
    values = parse_yaml(read_text(path), path)
    if not isinstance(values, dict) or "realtse_format" not in values:
        raise InputError(f"{path}: not the config of a model that espnet2-realtse trained")
    if (version := values["realtse_format"]) != FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, but this release reads {FORMAT_VERSION}; upgrade")
    return values


def _load(config: Path, weights: Path) -> "Extractor":
    from espnet2_realtse.weights import load_strictly, read_weights

    extractor = _build(read_model_config(config), config)
    tensors = read_weights(weights)
    if not isinstance(tensors, dict) or "optimizers" in tensors:
        raise InputError(f"{weights}: is not a model's weights; choose model.pth or an epoch's .pth")
    load_strictly(extractor, {str(k).removeprefix(WEIGHT_PREFIX): v for k, v in tensors.items()}, weights)
    return extractor.eval()
