"""Voice activity detectors: the challenge's FireRedVAD, and Silero VAD, which comes with its package."""

import argparse
import importlib.metadata
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave
from espnet2_realtse.config import Settings
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.hub import local_folder

type Detector = Callable[[Wave], list[tuple[float, float]]]

PEAK = 0.9
SHORTEST = 1600  # samples; less is shorter than any segment, and too few frames for FireRedVAD's code

# The challenge's settings, in 10 ms frames. Several differ from the package's defaults.
FIRERED_SETTINGS = {
    "speech_threshold": 0.5,
    "smooth_window_size": 5,
    "min_speech_frame": 20,
    "max_speech_frame": 2000,
    "min_silence_frame": 10,
    "merge_silence_frame": 50,
    "extend_speech_frame": 5,
}
FIRERED_CHUNK = 30000
FIRERED_HUB_NAME = "FireRedTeam/FireRedVAD"
# Silero's nearest equivalents.
SILERO_SETTINGS = {"min_speech_duration_ms": 200, "min_silence_duration_ms": 500, "speech_pad_ms": 50}


class DetectorSpec(Settings):
    kind: Literal["fireredvad", "silero"] = "silero"
    model: str | None = (
        None  # FireRedVAD's folder or Hub name, or Silero's sequence model; None: the usual one
    )

    def files(self) -> list[Path]:
        """The model's files, downloaded if need be."""
        if self.kind == "silero":
            packaged = "silero_vad/data/silero_vad_16k_sequence.onnx"
            return [
                Path(self.model or str(importlib.metadata.distribution("silero-vad").locate_file(packaged)))
            ]
        folder = local_folder(self.model or FIRERED_HUB_NAME, ["VAD/*"])
        folder = folder / "VAD" if (folder / "VAD").is_dir() else folder
        files = [folder / "cmvn.ark", folder / "model.pth.tar"]
        if not all(file.is_file() for file in files):
            raise InputError(f"{folder}: expected FireRedVAD's cmvn.ark and model.pth.tar")
        return files


def _load_firered(statistics: Path, checkpoint: Path) -> Detector:
    """Assembled here because the package's own loader unpickles whatever the checkpoint holds."""
    import torch
    from fireredvad import vad

    from espnet2_realtse.weights import load_strictly, read_weights

    with torch.serialization.safe_globals([argparse.Namespace]):
        package = read_weights(checkpoint)
    if not (isinstance(package, dict) and {"args", "model_state_dict"} <= package.keys()):
        raise InputError(f"{checkpoint}: not a FireRedVAD checkpoint")
    if not statistics.read_bytes().startswith(b"\0B"):  # the reader of such files also takes pickles
        raise InputError(f"{statistics}: not a binary Kaldi matrix")
    network = vad.DetectModel(package["args"]).eval()
    load_strictly(network, package["model_state_dict"], checkpoint)
    settings = vad.FireRedVadConfig(chunk_max_frame=FIRERED_CHUNK, **FIRERED_SETTINGS)
    smoother = vad.VadPostprocessor(
        settings.smooth_window_size,
        settings.speech_threshold,
        settings.min_speech_frame,
        settings.max_speech_frame,
        settings.min_silence_frame,
        settings.merge_silence_frame,
        settings.extend_speech_frame,
    )
    detector = vad.FireRedVad(vad.AudioFeat(str(statistics)), network, smoother, settings)
    return lambda wave: detector.detect((wave * 32767).astype(np.int16))[0]["timestamps"]


def _load_silero(path: Path) -> Detector:
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # the import sets it to 1
    try:
        network = silero_vad.SileroVADSequence(path)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"{path}: missing, or not an ONNX model") from error

    def detect(wave: Wave) -> list[tuple[float, float]]:
        segments = silero_vad.get_speech_timestamps_sequence(wave, network, **SILERO_SETTINGS)
        return [(segment["start"] / SAMPLE_RATE, segment["end"] / SAMPLE_RATE) for segment in segments]

    return detect


def load_detector(spec: DetectorSpec) -> Detector:
    """A function from audio to its (start, end) seconds of speech. As in the challenge, level is ignored."""
    files = spec.files()
    find_speech = _load_firered(*files) if spec.kind == "fireredvad" else _load_silero(*files)

    def detect(wave: Wave) -> list[tuple[float, float]]:
        if len(wave) < SHORTEST:
            return []
        peak = np.abs(wave).max()
        return [
            (float(start), float(end)) for start, end in find_speech(wave / peak * PEAK if peak else wave)
        ]

    return detect
