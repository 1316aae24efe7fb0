"""Running an export with onnxruntime, and without torch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from espnet2_realtse.audio import Wave, to_samples
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import file_digest, fingerprint
from espnet2_realtse.inference.engine import enrollment_seconds, window_size

FORMAT_VERSION = 1
ENROLL, STEP, FINISH = "enroll.onnx", "step.onnx", "finish.onnx"
_MOST_FEATURES = 25e6

type Feed = dict[str, np.ndarray]


class OnnxEngine:
    """A cue is all that enroll.onnx gives, the first state included. A later state replaces that part."""

    def __init__(
        self, folder: Path, device: str = "cpu", threads: int | None = None, precision: str = "auto"
    ) -> None:
        if device != "cpu" or precision not in ("auto", "float32"):
            raise InputError(f"{folder}: an ONNX export runs here on the CPU in float32 only")
        self.folder, self.threads = folder, threads
        self._enroll = self._open(ENROLL)
        about = self._enroll.get_modelmeta().custom_metadata_map
        if (version := about.get("realtse_format")) != str(FORMAT_VERSION):
            raise InputError(f"{folder}: has format {version}, but this release reads {FORMAT_VERSION}")
        self.block_size, self.delay = int(about["block_size"]) or None, int(about["delay"])
        # onnxruntime's arena spares each block its page faults, but doubles the peak on whole recordings.
        self._step = self._open(STEP, arena=self.block_size is not None)
        self._finish = self._open(FINISH) if about["has_finish"] == "1" else None
        for session in filter(None, (self._step, self._finish)):
            if session.get_modelmeta().custom_metadata_map != about:
                raise InputError(f"{folder}: holds files of different exports")

        # Nothing works in tiles here, so the scores of all frames against all of a cue's are held at once.
        # That makes the context as costly as cross-attention.
        names = {value.name for value in self._enroll.get_outputs()}
        context = "context_keys" in names
        self.enrollment_seconds = enrollment_seconds("attention_keys" in names or context, context)
        window = window_size(float(about["features_per_sample"]), _MOST_FEATURES)
        self.step_size = self.block_size or min(window, to_samples(6 if context else 12))

    def enroll(self, wave: Wave) -> Feed:
        return _run(self._enroll, {"enrollment": wave[None]})

    def initial_state(self) -> Feed:
        return {}

    def step(self, audio: Wave, cue: Feed, state: Feed) -> tuple[Wave, Feed]:
        outputs = _run(self._step, {"audio": audio[None], **cue, **state})
        speech = outputs.pop("speech")[0]
        return speech, {name.removeprefix("next_"): value for name, value in outputs.items()}

    def finish(self, audio: Wave, cue: Feed, state: Feed) -> Wave:
        if self._finish:
            return _run(self._finish, {"audio": audio[None], **cue, **state})["speech"][0]
        length = len(audio) + self.delay
        size = self.block_size or length
        outputs = [np.zeros(0, np.float32)]
        for block in np.pad(audio, (0, self.delay + -length % size)).reshape(-1, size):
            speech, state = self.step(block, cue, state)
            outputs.append(speech)
        return np.concatenate(outputs)[:length]

    def identity(self) -> str:
        return fingerprint([file_digest(self.folder / name) for name in (ENROLL, STEP)])

    def _open(self, name: str, arena: bool = False) -> Any:
        path = self.folder / name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads or 0
        options.enable_cpu_mem_arena = arena
        options.log_severity_level = 3
        try:
            return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no common base
            cause = (
                f"damaged, or not ONNX ({' '.join(str(error).split())})" if path.exists() else "no such file"
            )
            raise InputError(f"{path}: {cause}") from error


def _run(session: Any, feed: Feed) -> Feed:
    names = [output.name for output in session.get_outputs()]
    try:
        return dict(zip(names, session.run(names, feed), strict=True))
    except Exception as error:
        raise InputError(f"onnxruntime failed: {' '.join(str(error).split())}") from error
