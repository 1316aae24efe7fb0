"""Running an extractor with PyTorch."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from espnet2_realtse.audio import Wave, to_samples
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import fingerprint
from espnet2_realtse.inference.engine import enrollment_seconds, window_size
from espnet2_realtse.layers.memory import recycling
from espnet2_realtse.layers.precision import computing, resolve_precision
from espnet2_realtse.models.base import Cue, Extractor, State
from espnet2_realtse.models.conditioners import Conditioner

_ONLINE_STEP = to_samples(8)  # long enough for a model to spread over threads
_MOST_FEATURES = 25e6  # a few such maps are alive at once, and the process should stay under 2 GB
_ONLINE_THREADS, _OFFLINE_THREADS = 4, 2  # the most by default, since each keeps a heap of its own


class TorchEngine:
    def __init__(self, model: Extractor, device: str, threads: int | None, precision: str) -> None:
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:  # torch asserts that it was built for the device
            raise InputError(f"device {device!r} cannot be used: {str(error).splitlines()[0]}") from error
        self.model = model.to(self.device).eval()
        self.threads = threads
        self.precision = resolve_precision(precision, self.device)
        self.block_size, self.delay = model.block_size, model.delay
        conditioners = [part for part in model.modules() if isinstance(part, Conditioner)]
        self.features_per_sample = max((part.features_per_sample for part in conditioners), default=1.0)
        self.enrollment_seconds = enrollment_seconds(
            any(part.cross_attention for part in conditioners), any(part.context for part in conditioners)
        )
        self.step_size = window_size(self.features_per_sample, _MOST_FEATURES)
        if model.block_size:
            self.step_size = max(_ONLINE_STEP // model.block_size, 1) * model.block_size

    def enroll(self, wave: Wave) -> Cue:
        with self._running():
            return self.model.enroll(self._batch(wave), torch.tensor([len(wave)], device=self.device))

    def initial_state(self) -> State:
        with self._running():
            return self.model.initial_state(1)

    def step(self, audio: Wave, cue: Cue, state: State) -> tuple[Wave, State]:
        with self._running(), computing(self.precision, self.device):
            speech, state = self.model.step(self._batch(audio), cue, state)
        return speech[0].float().cpu().numpy(), state

    def finish(self, audio: Wave, cue: Cue, state: State) -> Wave:
        with self._running(), computing(self.precision, self.device):
            speech = self.model.finish(self._batch(audio), cue, state)
        return speech[0].float().cpu().numpy()

    def identity(self) -> str:
        weights = hashlib.sha256()
        for tensor in self.model.state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy())
        return fingerprint(self.model.config.model_dump(), weights.hexdigest(), self.precision)

    def _batch(self, wave: Wave) -> Tensor:
        return torch.tensor(wave[None], device=self.device)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """torch has only a global thread count, so ours holds for the length of a call."""
        before = torch.get_num_threads()
        threads = self.threads or min(before, _ONLINE_THREADS if self.block_size else _OFFLINE_THREADS)
        if threads != before:  # setting it empties torch's caches
            torch.set_num_threads(threads)
        try:
            with torch.inference_mode(), recycling():
                yield
        finally:
            if threads != before:
                torch.set_num_threads(before)
