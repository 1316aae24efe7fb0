"""An ESPnet ASR pack, as a zip, an unpacked folder or a Hub name. Its language model, if any, is not used."""

import tempfile
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from espnet2_realtse.audio import Wave
from espnet2_realtse.config import load_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.hub import local_folder
from espnet2_realtse.pretrained.packs import packed_files, unpacked
from espnet2_realtse.pretrained.recognizers import SHORTEST, Recognizer

BEAM_SIZE, CTC_WEIGHT = 5, 0.3

# ESPnet's other parts fetch further models that the config names, and some of those are pickles or code.
SELF_CONTAINED = {
    "frontend": ("default",),
    "preencoder": (None, "linear"),
    "encoder": ("rnn", "vgg_rnn", "transformer", "conformer", "branchformer", "e_branchformer"),
    "postencoder": (None,),
    "decoder": (None, "rnn", "transformer", "transducer"),
    "token_type": ("bpe", "char", "word"),
}


def _locate(model: str) -> Path:
    path = Path(model).expanduser()
    return path if path.is_file() else local_folder(model, ["*.yaml", "*.pth", "*.npz", "*.model"])


def files(model: str) -> list[Path]:
    path = _locate(model)
    return [path] if path.is_file() else list(packed_files(path, "asr_"))


def _relocated(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Point the config at the pack's own sentencepiece model and feature statistics."""

    def inside(name: str) -> str:
        path = folder / name.lstrip("/")
        if not path.is_file():
            raise InputError(f"{folder}: lacks {name}, which its config names")
        return str(path)

    if config.get("token_type") == "bpe":
        config["bpemodel"] = inside(config["bpemodel"])
    if "stats_file" in (config.get("normalize_conf") or {}):
        config["normalize_conf"]["stats_file"] = inside(config["normalize_conf"]["stats_file"])
    return config | {"init": None}  # the weights replace it, and old packs name kinds that ESPnet has dropped


def load(model: str) -> Recognizer:
    import yaml
    from espnet2.bin.asr_inference import Speech2Text

    from espnet2_realtse.weights import load_strictly, read_weights

    pack = _locate(model)
    with unpacked(pack) if pack.is_file() else nullcontext(pack) as folder:
        config_file, weights = packed_files(folder, "asr_")
        config = load_yaml(config_file)
        for part, kinds in SELF_CONTAINED.items():
            if config.get(part) not in kinds:
                raise InputError(f"{config_file}: {part} is {config.get(part)!r}, not one of {kinds}")
        config = _relocated(config, folder)
        # A model trained with CTC alone, or without it, has only the one way to decode.
        trained_with = (config.get("model_conf") or {}).get("ctc_weight", CTC_WEIGHT)
        ctc_weight = float(trained_with) if trained_with in (0, 1) else CTC_WEIGHT
        with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as file:
            yaml.safe_dump(config, file)
            file.flush()
            try:
                decoder = Speech2Text(file.name, beam_size=BEAM_SIZE, ctc_weight=ctc_weight)
            except Exception as error:  # from the constructor of whichever part the config gets wrong
                raise InputError(f"{config_file}: ESPnet cannot build this model ({error!r})") from error
        load_strictly(decoder.asr_model, read_weights(weights), weights)
        decoder.tokenizer.tokens2text([])  # reads the sentencepiece model while the folder still exists
    searching = threading.Lock()  # the beam search keeps its state on the model

    def recognize(waves: Sequence[Wave], language: str) -> list[str]:
        with searching:
            found = [decoder(np.pad(wave, (0, max(SHORTEST - len(wave), 0)))) for wave in waves]
        return [best[0][0] if best else "" for best in found]

    return recognize
