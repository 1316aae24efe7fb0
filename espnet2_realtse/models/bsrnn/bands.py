"""The BSRNN's way from bins to bands and back."""

import functools

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.bands import BandLinear, Groups, join_bands, split_bands
from espnet2_realtse.layers.memory import in_tiles
from espnet2_realtse.layers.residual_lstm import normalise
from espnet2_realtse.padding import standardiser

EPS = torch.finfo(torch.float32).eps
TILE_FRAMES = 96


class BandNorm(nn.Module):
    """Takes (bands, batch, frames, channels). The statistics are a frame's if causal, or else all frames'."""

    def __init__(self, bands: int, channels: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.weight = nn.Parameter(torch.ones(bands, channels))
        self.bias = nn.Parameter(torch.zeros(bands, channels))

    def forward(self, x: Tensor, valid: Tensor | None = None) -> Tensor:
        if self.causal or valid is None:
            x = normalise(x.flatten(0, 1), over_steps=not self.causal, eps=EPS).view(x.shape)
        else:
            mean, scale = standardiser(x, valid[None, ..., None], 2, EPS)
            x = (x - mean) * scale
        return torch.addcmul(self.bias[:, None, None], x, self.weight[:, None, None])


class BandSplit(nn.Module):
    """Turns planes (batch, frames, bins, planes) into features (batch, frames, bands, channels)."""

    def __init__(self, groups: Groups, planes: int, channels: int, causal: bool) -> None:
        super().__init__()
        self.groups = groups
        self.norms = nn.ModuleList(BandNorm(count, planes * width, causal) for count, width in groups)
        self.linears = nn.ModuleList(BandLinear(count, planes * width, channels) for count, width in groups)

    def forward(self, planes: Tensor, valid: Tensor | None = None) -> Tensor:
        parts = zip(split_bands(planes, self.groups), self.norms, self.linears, strict=True)
        return torch.cat([linear(norm(x, valid)).movedim(0, 2) for x, norm, linear in parts], dim=2).float()


class BandMask(nn.Module):
    """Turns features (batch, frames, bands, channels) into a complex mask (batch, frames, bins, 2)."""

    def __init__(self, groups: Groups, channels: int, causal: bool) -> None:
        super().__init__()
        self.counts, hidden = [count for count, _ in groups], 4 * channels
        heads = []
        for count, width in groups:
            last = BandLinear(count, hidden, 4 * width)  # real, imaginary, and a gate for each
            with torch.no_grad():  # Ours: the mask starts near one half.
                last.weight.mul_(0.3)
                last.bias.zero_()[:, :width] = 1
            heads.append(
                nn.Sequential(
                    BandNorm(count, channels, causal),
                    BandLinear(count, channels, hidden),
                    nn.Tanh(),
                    BandLinear(count, hidden, hidden),
                    nn.Tanh(),
                    last,
                )
            )
        self.heads = nn.ModuleList(heads)
        # The norm may need all frames, and the rest takes them in tiles.
        self.stages: list[tuple[nn.Module, nn.Module]] = [(head[0], head[1:]) for head in heads]

    def forward(self, features: Tensor) -> Tensor:
        masks = []
        for part, (norm, network) in zip(features.movedim(2, 0).split(self.counts), self.stages, strict=True):
            on_arrays = kernels.fit_products(part, part.shape[3])
            run = functools.partial(kernels.lowering.run, network) if on_arrays else network
            value, gate = in_tiles(run, norm(part), 2, TILE_FRAMES).float().chunk(2, dim=3)
            masks.append(value * gate.sigmoid())
        return join_bands(masks, planes=2)
