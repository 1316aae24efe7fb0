"""The speech denoisers of sherpa-onnx: GTCRN and DPDFNet."""

from pathlib import Path

import numpy as np
import onnx
import sherpa_onnx
from google.protobuf.message import DecodeError

from espnet2_realtse.audio import SAMPLE_RATE, Wave, resample
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import file_digest
from espnet2_realtse.pretrained.download import local_path
from espnet2_realtse.pretrained.enhancers.base import EnhancerConfig, ModelEnhancer

FAMILIES = ("gtcrn", "dpdfnet")


def _family(path: Path) -> str:
    """Read it first, since sherpa-onnx ends the whole process on a file that is not its own."""
    try:
        metadata = onnx.load_from_string(path.read_bytes()).metadata_props
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except DecodeError as error:
        raise InputError(f"{path}: not an ONNX file") from error
    family = {entry.key: entry.value for entry in metadata}.get("model_type")
    if family not in FAMILIES:
        raise InputError(f"{path}: not a GTCRN or DPDFNet file from sherpa-onnx; its model_type is {family}")
    return family


class SherpaEnhancer(ModelEnhancer):
    def __init__(self, config: EnhancerConfig) -> None:
        path = local_path(str(config.model))
        settings = sherpa_onnx.OfflineSpeechDenoiserConfig()
        getattr(settings.model, _family(path)).model = str(path)
        super().__init__(config, file_digest(path))
        self.denoiser = sherpa_onnx.OfflineSpeechDenoiser(settings)

    def enhance_piece(self, piece: Wave) -> Wave:
        rate = self.denoiser.sample_rate
        result = self.denoiser.run(resample(piece, SAMPLE_RATE, rate), rate)
        return resample(np.asarray(result.samples, np.float32), result.sample_rate)
