"""`ExtractSpeech`, the public face of every model."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, fingerprint, write_text
from espnet2_realtse.inference.activity import PowerMeter, find_turns, format_rttm
from espnet2_realtse.inference.engine import Engine
from espnet2_realtse.inference.enrollment import Enrollment, enrollment_files, read_enrollment
from espnet2_realtse.inference.loading import build_untrained, load_engine, torch_engine
from espnet2_realtse.inference.output import Destinations, speech_writer
from espnet2_realtse.inference.recording import MAX_HOURS, Audio, Recording, check_rate
from espnet2_realtse.inference.stream import NOTHING, Blocks, Stage, Stream, Windows

if TYPE_CHECKING:
    from espnet2_realtse.inference.fusion import FusionConfig
    from espnet2_realtse.models.base import Extractor

log = logging.getLogger(__name__)

_FUSION_SECONDS = 300

type Progress = Callable[[float], object]
"""Told of each further stretch of output, in seconds."""


@dataclass(frozen=True)
class Voice:
    """An enrollment that a model has already heard. It serves that model wherever an enrollment does."""

    engine: Engine
    cue: Any
    files: list[PathLike]


class ExtractSpeech:
    """Pulls one enrolled voice out of a mixture. Named after ESPnet's `SeparateSpeech`.

    Audio is a path, or an array of (samples,) or (samples, channels) at `fs` Hz. An enrollment is such audio,
    a (start, end) in seconds of the mixture itself, or a list of those; `enrollment_fs` is for arrays at
    another rate than `fs`. Channels are averaged unless `channel`, counted from 0, picks one.
    """

    def __init__(
        self, engine: Engine, name: str, fusion: "FusionConfig | None" = None, device: str = "cpu"
    ) -> None:
        self.engine, self.name, self.fusion = engine, name, fusion
        if fusion is not None:
            from espnet2_realtse.pretrained.enhancers import load_enhancer

            self._enhancer = load_enhancer(fusion.enhancer, device)

    @classmethod
    def from_pretrained(
        cls,
        model: PathLike | None = None,
        *,
        device: str = "cpu",
        threads: int | None = None,
        precision: str = "auto",
        window: float | None = None,
        fusion: "FusionConfig | dict[str, Any] | PathLike | None" = None,
    ) -> Self:
        """Load a pack, an experiment folder or a .pth file in it, a WeSep folder, an export or a Hub model.

        Args:
            model: Its path, or `owner/name` on the Hugging Face Hub. None is the starter model.
            threads: For this model's work. None is torch's own count, up to 4 (offline models: 2).
            precision: "auto" takes the fastest that the device computes well.
            window: Seconds that an offline model takes at once. None is as many as fit in 2 GB, up to 32.
            fusion: Settings of magnitude fusion with an enhancer, or a YAML file that holds them.
        """
        name = "the starter model" if model is None else str(model)
        if window is not None and not 1 <= window <= MAX_HOURS * 3600:
            raise InputError(f"window: must be 1 second or more, and finite, not {window}")
        settings = _fusion_config(fusion)
        engine = load_engine(model, device, threads, precision)
        if window and not engine.block_size:
            engine.step_size = to_samples(window)
        log.info("Using %s", name)
        return cls(engine, name, settings, device)

    @classmethod
    def from_config(
        cls, path: PathLike, *, device: str = "cpu", threads: int | None = None, precision: str = "auto"
    ) -> Self:
        """Build the extractor of a training config with seeded random weights. Downloads nothing."""
        return cls(torch_engine(build_untrained(path), device, threads, precision), f"{path} (untrained)")

    @property
    def model(self) -> "Extractor":
        """The PyTorch module."""
        if not hasattr(self.engine, "model"):
            raise InputError(f"{self.name}: is an ONNX export, but this needs the PyTorch model")
        return self.engine.model

    @property
    def block_size(self) -> int | None:
        """Samples at 16 kHz that an online model takes at a time. None for an offline model."""
        return self.engine.block_size

    @property
    def latency(self) -> float | None:
        """Seconds from a sound's arrival in a stream to its output, at worst, without computing time."""
        return None if self.block_size is None else (self.block_size + self.engine.delay) / SAMPLE_RATE

    def identity(self) -> str:
        """A fingerprint of the weights and settings, which changes whenever the output may."""
        fusion = self.fusion and (self.fusion.model_dump(), self._enhancer.identity)
        return fingerprint(self.engine.identity(), self.engine.step_size, fusion)

    def enroll(self, enrollment: Enrollment, fs: int = SAMPLE_RATE, *, channel: int | None = None) -> Voice:
        """Hear an enrollment once, for any number of mixtures and streams."""
        return self._voice(enrollment, fs, channel)

    def __call__(
        self,
        mixture: Audio,
        enrollment: Enrollment | Voice,
        fs: int = SAMPLE_RATE,
        *,
        enrollment_fs: int | None = None,
        channel: int | None = None,
    ) -> Wave:
        """Return the enrolled voice as mono float32, with the mixture's rate, length and timing."""
        recording = Recording(mixture, "mixture", fs, channel)
        voice = self._voice(enrollment, enrollment_fs or fs, channel, recording)
        pieces = self._extract(recording, voice.cue, Path(recording.name).stem)
        return np.concatenate([speech for _, speech in pieces])

    def to_file(
        self,
        mixture: Audio,
        enrollment: Enrollment | Voice,
        path: PathLike,
        fs: int = SAMPLE_RATE,
        *,
        enrollment_fs: int | None = None,
        channel: int | None = None,
        rttm: PathLike | None = None,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Write the enrolled voice to `path`, and its turns to `rttm`, in bounded memory."""
        path = Path(path)
        recording = Recording(mixture, "mixture", fs, channel)
        voice = self._voice(enrollment, enrollment_fs or fs, channel, recording)
        destinations = Destinations(filter(None, [recording.path, *voice.files]), overwrite)
        for output in filter(None, (path, rttm)):
            destinations.check(Path(output))
        heard, kept = PowerMeter(recording.rate), PowerMeter(recording.rate)
        with speech_writer(path, recording.rate, recording.seconds) as write:
            for piece, speech in self._extract(recording, voice.cue, path.stem):
                write(speech)
                if rttm:
                    heard.add(piece)
                    kept.add(speech)
                if progress:
                    progress(len(speech) / recording.rate)
        if rttm:
            write_text(rttm, format_rttm((recording.path or path).stem, find_turns(kept, heard)))

    def stream(
        self,
        enrollment: Enrollment | Voice,
        fs: int = SAMPLE_RATE,
        *,
        enrollment_fs: int | None = None,
        channel: int | None = None,
    ) -> Stream:
        """Start a live stream of samples at `fs` Hz. With `flush`, it gives what a whole file would."""
        if self.block_size is None:
            raise InputError(
                f"{self.name}: cannot stream: an offline model needs the audio after each sound too"
            )
        if self.fusion is not None:
            raise InputError(f"{self.name}: cannot stream with fusion, which needs the whole recording")
        voice = self._voice(enrollment, enrollment_fs or fs, channel)
        return Stream([Blocks(self.engine, voice.cue)], check_rate(fs, "stream"), channel)

    def _voice(
        self, enrollment: Enrollment | Voice, fs: int, channel: int | None, mixture: Recording | None = None
    ) -> Voice:
        if not isinstance(enrollment, Voice):
            wave = read_enrollment(enrollment, fs, channel, mixture, self.engine.enrollment_seconds)
            return Voice(self.engine, self.engine.enroll(wave), enrollment_files(enrollment))
        if enrollment.engine is not self.engine:
            raise InputError(f"{self.name}: was given a voice that another model enrolled")
        return enrollment

    def _extract(self, recording: Recording, cue: Any, name: str) -> Iterator[tuple[Wave, Wave]]:
        """Yield each piece of the mixture with the speech that became ready, which lags behind it."""
        stream = Stream([] if recording.is_silent() else self._stages(cue, name), recording.rate)
        for piece in recording.pieces():
            yield piece, stream.push(piece)
        yield NOTHING, stream.flush()

    def _stages(self, cue: Any, name: str) -> list[Stage]:
        engine, fusion = self.engine, self.fusion

        def whole(wave: Wave) -> Wave:
            return engine.finish(wave, cue, engine.initial_state())[engine.delay :]

        stage: Stage = Blocks(engine, cue) if engine.block_size else Windows(whole, engine.step_size)
        if fusion is None:
            return [stage]
        from espnet2_realtse.inference.fusion import fuse

        # Ready-made audio stands for a whole recording, so it cannot be fused window by window.
        window = to_samples(MAX_HOURS * 3600 if fusion.enhancer.kind == "folder" else _FUSION_SECONDS)
        return [stage, Windows(lambda wave: fuse(wave, self._enhancer(wave, name), fusion), window)]


def _fusion_config(fusion: object) -> "FusionConfig | None":
    if fusion is None:
        return None
    from espnet2_realtse.config import load_yaml
    from espnet2_realtse.inference.fusion import FusionConfig

    if not isinstance(fusion, str | os.PathLike):
        return FusionConfig.parse(fusion, "fusion")
    values = load_yaml(fusion)
    return FusionConfig.parse(values.get("fusion", values), fusion)
