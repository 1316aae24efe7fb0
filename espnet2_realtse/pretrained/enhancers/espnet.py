"""A model of ESPnet's enhancement task, from its pack. Unlike ESPnet's own, this loading is strict."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml

from espnet2_realtse.audio import SAMPLE_RATE, Wave, resample
from espnet2_realtse.config import parse_yaml
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import file_digest, read_text
from espnet2_realtse.pretrained.enhancers.base import EnhancerConfig, ModelEnhancer
from espnet2_realtse.pretrained.hub import local_folder
from espnet2_realtse.pretrained.packs import packed_files, unpacked
from espnet2_realtse.weights import load_strictly, read_weights


def _build(path: Path, device: str) -> Any:
    """ESPnet's inference class, with untrained weights."""
    settings = parse_yaml(read_text(path), path)
    if not isinstance(settings, dict) or "separator" not in settings:
        raise InputError(f"{path}: names no 'separator', so it is not from ESPnet's enhancement task")

    from espnet2.bin.enh_inference import SeparateSpeech

    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml") as file:
        # Training losses may fetch and load models of their own.
        yaml.safe_dump({**settings, "criterions": None, "init": None}, file)
        file.flush()
        try:
            return SeparateSpeech(file.name, device=device)
        except Exception as error:  # each of ESPnet's many classes refuses its settings in its own way
            raise InputError(f"{path}: ESPnet cannot build this model ({error!r})") from error


class EspnetEnhancer(ModelEnhancer):
    def __init__(self, config: EnhancerConfig, device: str) -> None:
        name = str(config.model)
        path = Path(name).expanduser()
        is_zip = path.suffix.lower() == ".zip"
        with unpacked(path) if is_zip else nullcontext(local_folder(name, ["*.yaml", "*.pth"])) as folder:
            settings, weights = packed_files(folder)
            tensors = read_weights(weights)
            if not isinstance(tensors, dict):
                raise InputError(f"{weights}: is not a model's weights")
            self.separate = _build(settings, device)
            load_strictly(self.separate.enh_model, tensors, weights)
            super().__init__(config, (file_digest(settings), file_digest(weights)))
        if self.separate.num_spk != 1:
            raise InputError(
                f"{name}: separates {self.separate.num_spk} speakers; an enhancer has one output"
            )

    def enhance_piece(self, piece: Wave) -> Wave:
        rate = self.config.rate
        [[enhanced]] = self.separate(resample(piece, SAMPLE_RATE, rate)[None], fs=rate)
        return resample(enhanced, rate)
