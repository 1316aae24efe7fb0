"""Folders in WeSpeaker's and WeSep's formats, filled by the rule of the parity cases."""

import functools
import gzip
import json

import numpy as np
import torch
import yaml


@functools.lru_cache(maxsize=2048)
def _tensor(seed, shape, mean, std, dtype):
    values = mean + std * np.random.RandomState(seed).standard_normal(shape)
    return torch.from_numpy(np.asarray(values).astype(dtype))


def read_case(shared, name):
    """The case's config, its tensors, and the arrays that the makers' network took and gave."""
    case = json.loads(gzip.decompress((shared / "parity" / f"{name}.json.gz").read_bytes()))
    tensors = {
        row["name"]: _tensor(row["seed"], tuple(row["shape"]), row["mean"], row["std"], row["dtype"])
        for row in case["tensors"]
    }
    arrays = {
        key: torch.from_numpy(value) for key, value in np.load(shared / "parity" / f"{name}.npz").items()
    }
    return case["config"], tensors, arrays


def write_folder(folder, config, checkpoint):
    folder.mkdir(exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    torch.save(checkpoint, folder / "avg_model.pt")
    return folder
