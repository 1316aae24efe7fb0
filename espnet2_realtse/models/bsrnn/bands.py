"""From bins to bands and back. Each band has its own weights; those of equal width run as one batch."""

import torch
from torch import Tensor, nn

from espnet2_realtse.layers.memory import in_tiles
from espnet2_realtse.layers.products import grouped_linear
from espnet2_realtse.layers.residual_lstm import normalise
from espnet2_realtse.padding import standardise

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
            x = standardise(x, valid[None, ..., None], (2, 3), EPS)
        return torch.addcmul(self.bias[:, None, None], x, self.weight[:, None, None])


class BandLinear(nn.Module):
    """Takes (bands, batch, frames, inputs)."""

    def __init__(self, bands: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(bands, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(bands, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return grouped_linear(x.flatten(1, 2), self.weight, self.bias).unflatten(1, x.shape[1:3])


class BandSplit(nn.Module):
    """Turns planes (batch, frames, bins, planes) into features (batch, frames, bands, channels)."""

    def __init__(self, groups: list[tuple[int, int]], planes: int, channels: int, causal: bool) -> None:
        super().__init__()
        self.groups = groups
        self.norms = nn.ModuleList(BandNorm(count, planes * width, causal) for count, width in groups)
        self.linears = nn.ModuleList(BandLinear(count, planes * width, channels) for count, width in groups)

    def forward(self, planes: Tensor, valid: Tensor | None = None) -> Tensor:
        parts = planes.split([count * width for count, width in self.groups], dim=2)
        features = []
        for part, group, norm, linear in zip(parts, self.groups, self.norms, self.linears, strict=True):
            # A band's inputs are its bins in the first plane, then those in the second, and so on.
            bands = part.unflatten(2, group).permute(2, 0, 1, 4, 3).flatten(3)
            features.append(linear(norm(bands, valid)).movedim(0, 2))
        return torch.cat(features, dim=2).float()


class BandMask(nn.Module):
    """Turns features (batch, frames, bands, channels) into a complex mask (batch, frames, bins, 2)."""

    def __init__(self, groups: list[tuple[int, int]], channels: int, causal: bool) -> None:
        super().__init__()
        self.counts, hidden = [count for count, _ in groups], 4 * channels
        self.heads = nn.ModuleList()
        for count, width in groups:
            last = BandLinear(count, hidden, 4 * width)  # real, imaginary, and a gate for each
            with torch.no_grad():  # Ours: the mask starts near one half.
                last.weight.mul_(0.3)
                last.bias.zero_()[:, :width] = 1
            self.heads.append(
                nn.Sequential(
                    BandNorm(count, channels, causal),
                    BandLinear(count, channels, hidden),
                    nn.Tanh(),
                    BandLinear(count, hidden, hidden),
                    nn.Tanh(),
                    last,
                )
            )

    def forward(self, features: Tensor) -> Tensor:
        masks = []
        for part, head in zip(features.movedim(2, 0).split(self.counts), self.heads, strict=True):
            norm, *layers = head.children()
            value, gate = in_tiles(nn.Sequential(*layers), norm(part), 2, TILE_FRAMES).float().chunk(2, dim=3)
            mask = (value * gate.sigmoid()).unflatten(3, (2, -1))
            masks.append(mask.permute(1, 2, 0, 4, 3).flatten(2, 3))
        return torch.cat(masks, dim=2)
