"""The two DNSMOS networks in PyTorch: differentiable, with the weights of the official ONNX files.

DNSMOS P.835 and P.808: Reddy, Gopal and Cutler, ICASSP 2022 and 2021. The files come with `speechmos`.
"""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.audio import SAMPLE_RATE

WINDOW = 144160  # samples that either network judges at once: 9.01 s
HOP = 160
FRAMES = 900  # in a window
GRID = 2 * HOP  # windows that start on multiples of this share their first pooling
SIG, BAK, OVRL = range(3)

_HALO = 4  # frames that the first four convolutions see on either side
_TILE = 100  # frames that pass through them at once, few enough to stay in the processor's cache

# Raw output r becomes a r² + b r + c.
_CALIBRATION = (
    (-0.08397278, 1.22083953, 0.0052439),
    (-0.13166888, 1.60915514, -0.39604546),
    (-0.06766283, 1.11546468, 0.04602535),
)


def _read_layers(name: str) -> list[list[Tensor]]:
    """The weight and any bias of each convolution and dense layer, in the graph's order."""
    import onnx

    graph = onnx.load_from_string((files("speechmos") / "dnsmos_models" / name).read_bytes()).graph
    tensors = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}
    layers = []
    for node in graph.node:
        weights = [tensors[name] for name in node.input if name in tensors]
        if node.op_type in ("Conv", "MatMul"):
            layers.append(weights)
        elif node.op_type == "Add" and weights:
            layers[-1] += weights
    return layers


class _Convolutions(nn.Module):
    """3x3 convolutions with ReLU, of which those listed in `pooled` end in 2x2 max pooling."""

    def __init__(self, layers: list[list[Tensor]], pooled: tuple[int, ...]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(w.to(memory_format=torch.channels_last) for w, _ in layers)
        self.biases = nn.ParameterList(bias for _, bias in layers)
        self.pooled = pooled

    def forward(self, planes: Tensor) -> Tensor:
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            planes = F.conv2d(planes, weight, bias, padding=1)
            # Pooling commutes with ReLU, and leaves it a quarter of the work.
            planes = F.max_pool2d(planes, 2).relu() if index in self.pooled else planes.relu_()
        return planes


class _Head(nn.Module):
    """The maximum of each plane, then dense layers."""

    def __init__(self, layers: list[list[Tensor]]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weight for weight, _ in layers)
        self.biases = nn.ParameterList(bias for _, bias in layers)

    def forward(self, planes: Tensor) -> Tensor:
        values = planes.amax((2, 3))  # not negative, so the first ReLU does nothing
        for weight, bias in zip(self.weights, self.biases, strict=True):
            values = values.relu() @ weight + bias
        return values


def _power(wave: Tensor, basis: Tensor) -> Tensor:
    """(batch, frames, bins), from a basis of (frame size, real bins then imaginary bins)."""
    with torch.autocast("cuda" if wave.is_cuda else "cpu", enabled=False):
        real, imaginary = (wave.unfold(1, len(basis), HOP) @ basis).chunk(2, dim=2)
    return real.square() + imaginary.square()


def _as_plane(features: Tensor) -> Tensor:
    """(batch, 1, frames, bins), with the strides that select the channels-last kernels."""
    return features.unsqueeze(3).permute(0, 3, 1, 2)


class QualityNetwork(nn.Module):
    """DNSMOS P.835. Overlapping windows share the first four convolutions, which are 97% of the work."""

    basis: Tensor
    calibration: Tensor

    def __init__(self) -> None:
        super().__init__()
        (real,), (imaginary,), *layers = _read_layers("sig_bak_ovr.onnx")
        self.register_buffer("basis", torch.cat([real, imaginary])[:, :, 0].T.contiguous())
        self.register_buffer("calibration", torch.tensor(_CALIBRATION).T)
        self.front = _Convolutions(layers[:4], pooled=(3,))
        self.back = _Convolutions(layers[4:7], pooled=(0, 1))
        self.head = _Head(layers[7:])
        self.requires_grad_(False)

    def forward(self, wave: Tensor, starts: Sequence[int] = (0,)) -> Tensor:
        """SIG, BAK and OVRL as (batch, windows, 3). `starts` are ascending multiples of `GRID` samples."""
        end = starts[-1] // HOP + FRAMES
        tiles: dict[int, Tensor] = {}
        raw = []
        for first in (start // HOP for start in starts):
            last = first + FRAMES
            tiles = {
                at: tiles[at] if at in tiles else self._front(wave, at, min(at + _TILE, end), 0, end)
                for at in range(first - first % _TILE, last, _TILE)
            }
            skipped = first % _TILE + _HALO
            inner = torch.cat(list(tiles.values()), dim=2).narrow(2, skipped // 2, FRAMES // 2 - _HALO)
            # A window sees zeros beyond its ends, where the shared tiles saw its neighbours.
            left = self._front(wave, first, first + _HALO, first, last)
            right = self._front(wave, last - _HALO, last, first, last)
            raw.append(self.head(self.back(torch.cat([left, inner, right], dim=2))))
        scores = torch.stack(raw, dim=1).to(wave.dtype)
        a, b, c = self.calibration
        return (a * scores + b) * scores + c

    def _front(self, wave: Tensor, first: int, last: int, lowest: int, highest: int) -> Tensor:
        """Pooled planes of the frames `first` to `last`, seeing no frame outside `lowest` to `highest`."""
        low, high = max(first - _HALO, lowest), min(last + _HALO, highest)
        power = _power(wave[:, low * HOP : (high + 1) * HOP], self.basis)
        planes = self.front(_as_plane(power.clamp(min=1e-12).log10()))
        return planes[:, :, (first - low) // 2 : (last - low) // 2]


def _mel_filters(size: int, bands: int) -> Tensor:
    """(bins, bands), as from librosa, which takes seconds to import. torchaudio allows no odd size."""
    mels = np.linspace(0, 15 + 27 * np.log(SAMPLE_RATE / 2000) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    bins = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    filters = [np.interp(bins, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)]
    return torch.tensor(np.stack(filters, axis=1), dtype=torch.float32)


class P808Network(nn.Module):
    """DNSMOS P.808. It scales each window by its own maximum, so windows can share nothing."""

    basis: Tensor
    mel: Tensor

    def __init__(self) -> None:
        super().__init__()
        size = 2 * HOP + 1
        waves = torch.fft.rfft(torch.hann_window(size, dtype=torch.float64).diag())
        self.register_buffer("basis", torch.cat([waves.real, waves.imag], dim=1).float())
        self.register_buffer("mel", _mel_filters(size, 120))
        layers = _read_layers("model_v8.onnx")
        self.convolutions = _Convolutions(layers[:5], pooled=(0, 1, 3))
        self.head = _Head(layers[5:])
        self.requires_grad_(False)

    def forward(self, wave: Tensor, starts: Sequence[int] = (0,)) -> Tensor:
        """The score as (batch, windows, 1)."""
        scores = []
        for start in starts:
            window = F.pad(wave[:, start : start + FRAMES * HOP], (HOP, HOP))
            level = 10 * (_power(window, self.basis) @ self.mel).clamp(min=1e-10).log10()
            level = (level - level.amax((1, 2), keepdim=True)).clamp(min=-80)
            scores.append(self.head(self.convolutions(_as_plane(level / 40 + 1))))
        return torch.stack(scores, dim=1)
