"""An offline transducer in sherpa-onnx's format, decoded as the challenge's scorer decodes its Zipformers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.download import local_path
from espnet2_realtse.pretrained.recognizers import SHORTEST, Recognizer


def files(model: str) -> list[Path]:
    """The float32 encoder, decoder and joiner, never the int8 files beside them, and the tokens."""
    folder = local_path(model)
    found = []
    for pattern in ("encoder*.onnx", "decoder*.onnx", "joiner*.onnx", "tokens.txt"):
        matches = [path for path in folder.glob(pattern) if not path.name.endswith(".int8.onnx")]
        if len(matches) != 1:
            raise InputError(f"{folder}: expected one {pattern} that is not int8, but found {len(matches)}")
        found += matches
    return found


def load(model: str) -> Recognizer:
    import sherpa_onnx

    paths = files(model)
    try:
        recognizer = sherpa_onnx.OfflineRecognizer.from_transducer(
            *map(str, paths), sample_rate=SAMPLE_RATE, feature_dim=80, decoding_method="greedy_search"
        )
    except RuntimeError as error:
        raise InputError(f"{paths[0].parent}: damaged, or not a sherpa-onnx transducer") from error

    def recognize(waves: Sequence[Wave], language: str) -> list[str]:
        texts = []
        for wave in waves:  # one at a time: the padding of a batch would change the result
            stream = recognizer.create_stream()
            stream.accept_waveform(SAMPLE_RATE, np.pad(wave, (0, max(SHORTEST - len(wave), 0))))
            recognizer.decode_stream(stream)
            texts.append(stream.result.text.strip())
        return texts

    return recognize
