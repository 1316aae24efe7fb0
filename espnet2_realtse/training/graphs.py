"""Replaying a step as a CUDA graph. A small model otherwise keeps the GPU waiting for Python."""

from typing import Any

import torch
from torch import Tensor, nn

from espnet2_realtse.layers.precision import computing
from espnet2_realtse.models.base import Extractor


class Extraction(nn.Module):
    """From a batch to its estimates and, if the cue has one, the embeddings."""

    def __init__(self, model: Extractor, precision: str) -> None:
        super().__init__()
        self.model, self.precision = model, precision

    def forward(self, mixture: Tensor, enrollment: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        with computing(self.precision, mixture.device):
            cue = self.model.enroll(enrollment, lengths)
            estimate = self.model(mixture, cue)
        # ESPnet's own autocast would keep the cast weights, and a graph must cast them anew at each step.
        torch.clear_autocast_cache()
        return estimate.float(), *(cue[name].float() for name in cue.keys() & {"embedding"})


class Replayed:
    """Records `extraction`, forward and backward, on the first batch. Other shapes run as usual."""

    def __init__(self, extraction: Extraction) -> None:
        self._plain = extraction
        self._shapes: list[torch.Size] = []

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        shapes = [x.shape for x in inputs]
        if not self._shapes:
            twin = Extraction(self._plain.model, self._plain.precision)  # torch replaces its `forward`
            # The gradients' nodes stay on the stream that recorded them, which costs only a wait.
            torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
            examples = tuple(x.clone() for x in inputs)
            self._graph: Any = torch.cuda.make_graphed_callables(twin, examples, allow_unused_input=True)
            self._shapes = shapes
        return self._graph(*inputs) if shapes == self._shapes else self._plain(*inputs)
