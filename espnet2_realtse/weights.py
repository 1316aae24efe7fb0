"""Reading weights without running code from them, and loading them strictly."""

import pickle
from collections.abc import Mapping
from typing import Any

import torch

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike


def read_weights(path: PathLike) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except pickle.UnpicklingError as error:
        raise InputError(f"{path}: holds pickled code or is damaged; only tensors are loaded") from error
    except Exception as error:  # a damaged archive fails anywhere in torch's reader
        raise InputError(f"{path}: damaged, or not a PyTorch checkpoint") from error


def load_strictly(module: torch.nn.Module, tensors: Mapping[str, torch.Tensor], source: object) -> None:
    """Load `tensors`. A missing, extra, misshapen or non-finite one is an error that names it."""
    expected = module.state_dict()
    faults = [f"tensor {name} is missing" for name in expected if name not in tensors]
    for name, tensor in tensors.items():
        if name not in expected or not isinstance(tensor, torch.Tensor):
            faults.append(f"tensor {name} is not part of the model")
        elif tensor.shape != expected[name].shape:
            faults.append(f"tensor {name} has shape {list(tensor.shape)}, not {list(expected[name].shape)}")
        elif not tensor.isfinite().all():
            faults.append(f"tensor {name} holds NaN or infinite values")
    if faults:
        more = f" (and {len(faults) - 3} more faults)" if len(faults) > 3 else ""
        raise InputError(f"{source}: {'; '.join(faults[:3])}{more}")
    module.load_state_dict(tensors)
