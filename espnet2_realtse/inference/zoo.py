"""Publishing a model: ESPnet's pack, and its repository on the Hugging Face Hub."""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import yaml

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, atomic, read_text, write_text
from espnet2_realtse.inference.card import DATA_USED, RESULTS, model_card
from espnet2_realtse.inference.loading import load_extractor, locate, model_files, read_model_config
from espnet2_realtse.pretrained.packs import packed_files, unpacked

# ESPnet's keys that only say where the files of one run were.
_PLACE_KEYS = re.compile(r"config|init_param|pretrain_path|dist_init_method|.+_(dir|file|and_type)")


def pack(
    exp: PathLike,
    out_zip: PathLike,
    results: PathLike | None = None,
    data_used: PathLike | None = None,
    *,
    half: bool = False,
) -> None:
    """Zip a model with ESPnet's packer, leaving out the folders of this machine.

    Args:
        exp: An experiment folder, or one .pth file in it.
        results: Scores in Markdown, for the model card. By default the folder's RESULTS.md, if it has one.
        data_used: Stage 1's declaration of the training data, likewise.
        half: Store the weights as float16, in half the space. They are float32 again once loaded.
    """
    from espnet2.main_funcs import pack_funcs

    out_zip = Path(out_zip).absolute()
    if out_zip.suffix != ".zip":
        raise InputError(f"{out_zip}: the name of a pack must end in .zip")
    config, weights = model_files(locate(Path(exp)))
    load_extractor(exp)  # ESPnet's own loader would pass over missing weights
    values = {
        key: value for key, value in read_model_config(config).items() if not _PLACE_KEYS.fullmatch(key)
    }
    texts = {}
    for name, given in ((RESULTS, results), (DATA_USED, data_used)):
        if given or (config.parent / name).exists():
            texts[name] = _without_folders(read_text(given or config.parent / name))
    with tempfile.TemporaryDirectory() as folder, atomic(out_zip) as draft:
        (_copy_as_half if half else shutil.copyfile)(weights, Path(folder, "model.pth"))
        write_text(Path(folder, "config.yaml"), yaml.safe_dump(_without_folders(values), sort_keys=False))
        for name, text in texts.items():
            write_text(Path(folder, name), text)
        # The packer records paths relative to the working directory, and prints each.
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
            pack_funcs.pack({"model_file": "model.pth"}, {"train_config": "config.yaml"}, draft, list(texts))


def _copy_as_half(source: Path, destination: Path) -> None:
    """A tensor that float16 cannot hold, such as a huge or tiny variance of a BatchNorm, stays as it is."""
    import torch

    from espnet2_realtse.weights import read_weights

    def smaller(tensor: torch.Tensor) -> torch.Tensor:
        fits = tensor.is_floating_point() and (tensor.half() - tensor).norm() <= 1e-3 * tensor.norm()
        return tensor.half() if fits else tensor

    torch.save({name: smaller(tensor) for name, tensor in read_weights(source).items()}, destination)


def _without_folders(value: Any) -> Any:
    """Cut absolute paths down to their last name.

    >>> _without_folders({"a": ["/home/me/my models/ecapa/", "owner/name"], "b": "By `/srv/asr/big`, 1 / 2"})
    {'a': ['ecapa', 'owner/name'], 'b': 'By `big`, 1 / 2'}
    """
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("/", "~/", "../")):
        return Path(value).name
    return re.sub(r"((?:^|[\s`'\"(=,|]|\w:))~?/(?:[^/\s`|][^/\n`|,]*/)+", r"\1", value)


def upload(pack: PathLike, repo: str, license: str, private: bool = False) -> str:
    """Publish a pack's files and a model card as `owner/name`. Returns the repository's address.

    `license` is one of the Hub's identifiers, such as "cc-by-4.0". The token is that of `hf auth login`.
    """
    from huggingface_hub import HfApi

    if not re.fullmatch(r"[a-z][a-z0-9.-]*", license):
        raise InputError(f"license {license!r}: expected one of the Hub's identifiers, such as cc-by-4.0")
    with unpacked(locate(Path(pack))) as folder:
        config, _ = packed_files(folder)
        card = model_card(load_extractor(folder), read_model_config(config), folder, repo, license)
        write_text(folder / "README.md", card)
        try:
            address = HfApi().create_repo(repo, private=private or None, exist_ok=True)
            HfApi().upload_folder(
                repo_id=address.repo_id, folder_path=folder, commit_message="Upload the model"
            )
        except Exception as error:  # the Hub's client lets its HTTP library's errors through
            raise InputError(f"{repo}: not uploaded: {' '.join(str(error).split())}") from error
    return str(address)
