"""Magnitude fusion of an extractor's output with its enhanced version: SonicAGI's equations 2 to 5."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pydantic
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from espnet2_realtse.audio import Wave
from espnet2_realtse.config import Probability, Settings
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.pairs import Pair
from espnet2_realtse.pretrained.enhancers import EnhancerConfig, load_enhancer

type Rating = Callable[[Wave], float]
"""Rates one example's fused audio. Higher is better."""

# The paper's own (0.9, 0.35) is on the grid, and so is (0, 0), which is no fusion.
GRID = tuple((w / 10, rho) for w in range(11) for rho in (0.0, 0.15, 0.35, 0.55, 0.75) if rho <= w / 10)

_EPSILON = 1e-8
_FRAMES_AT_ONCE = 2048


class FusionConfig(Settings):
    """The paper gives no STFT sizes for this step. We take those of its extractors."""

    enhancer: EnhancerConfig
    w: Probability = 0.9
    """The enhanced magnitude's weight in background frames."""
    rho: Probability = 0.35
    """How much lower that weight is in speech."""
    threshold_db: float = 10.0
    width_db: pydantic.PositiveFloat = 6.0
    floor_percentile: float = pydantic.Field(20.0, ge=0, le=100)
    smoothing_frames: pydantic.PositiveInt = 5
    window: pydantic.PositiveInt = 256
    hop: pydantic.PositiveInt = 128
    search: Literal["si_snr", "ovrl", "p808"] | None = None
    """What stage 5 maximises on the validation set to choose `w` and `rho`. None keeps them as set."""
    search_pairs: pydantic.PositiveInt = 100

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.rho > self.w:
            raise ValueError(f"rho ({self.rho}) must not exceed w ({self.w})")
        if self.window % self.hop or self.window == self.hop:
            raise ValueError("window must be two or more whole hops")
        if not self.smoothing_frames % 2:
            raise ValueError("smoothing_frames must be odd")
        return self


def _spectra(stft: Stft, *waves: Wave) -> Iterator[Tensor]:
    """Complex (waves, frames, bins), a stretch at a time, until every sample has left the window."""
    length = len(waves[0]) + stft.delay
    length += -length % stft.hop
    tail = stft.initial_tail(len(waves))
    for start in range(0, length, _FRAMES_AT_ONCE * stft.hop):
        end = min(start + _FRAMES_AT_ONCE * stft.hop, length)
        audio = torch.tensor(np.stack([wave[start:end] for wave in waves]), dtype=torch.float32)
        spectrum, tail = stft.analyse(F.pad(audio, (0, end - start - audio.shape[1])), tail)
        yield torch.view_as_complex(spectrum.contiguous())


def _activity(energy: Tensor, config: FusionConfig) -> Tensor:
    """Equation 3, and its moving average."""
    floor = float(np.percentile(energy.numpy(), config.floor_percentile))
    level = 20 * torch.log10((energy + _EPSILON) / (floor + _EPSILON))
    activity = torch.sigmoid((level - config.threshold_db) / config.width_db)
    size = config.smoothing_frames
    return F.avg_pool1d(activity[None], size, 1, size // 2, count_include_pad=False)[0]


def _corrections(extracted: Wave, enhanced: Wave, config: FusionConfig) -> tuple[Wave, Wave]:
    """The waves A and B for which equations 4 and 5 give extracted + w A - rho B, whatever w and rho are."""
    if extracted.shape != enhanced.shape or extracted.ndim != 1:
        raise InputError(f"fusion needs two waves of one length, not {extracted.shape} and {enhanced.shape}")
    ratio = float(np.linalg.norm(extracted)) / max(float(np.linalg.norm(enhanced)), 1e-30)
    gain = min(max(ratio, 0.1), 10)
    stft = Stft(config.window, config.hop)
    energy = torch.cat([gain * part[0].abs().square().mean(1).sqrt() for part in _spectra(stft, enhanced)])
    activities = _activity(energy, config).split(_FRAMES_AT_ONCE)
    waves = np.empty((2, len(energy) * config.hop), np.float32)
    tail, done = stft.initial_tail(2), 0
    for (raw, clean), activity in zip(_spectra(stft, extracted, enhanced), activities, strict=True):
        change = gain * clean.abs() * raw.sgn() - raw  # a bin with no phase stays empty
        audio, tail = stft.synthesise(
            torch.view_as_real(torch.stack([change, activity[:, None] * change])), tail
        )
        waves[:, done : done + audio.shape[1]] = audio.numpy()
        done += audio.shape[1]
    overall, in_speech = waves[:, stft.delay : stft.delay + len(extracted)]
    return overall, in_speech


def _blend(extracted: Wave, corrections: tuple[Wave, Wave], w: float, rho: float) -> Wave:
    return (extracted + w * corrections[0] - rho * corrections[1]).astype(np.float32, copy=False)


def fuse(extracted: Wave, enhanced: Wave, config: FusionConfig) -> Wave:
    """Blend the two magnitudes, leaning to `enhanced` in pauses, and keep the phase of `extracted`."""
    return _blend(extracted, _corrections(extracted, enhanced, config), config.w, config.rho)


@dataclass(frozen=True)
class FusionSearch:
    config: FusionConfig
    """The settings with the best `w` and `rho`, and nothing left to search."""
    ratings: list[dict[str, float]]
    """`w`, `rho` and the mean `rating` of every point that was tried."""


def search_fusion(
    examples: Iterable[tuple[Wave, Wave, Rating]],
    config: FusionConfig,
    grid: Sequence[tuple[float, float]] = GRID,
) -> FusionSearch:
    """Find the (w, rho) with the best mean over (extracted, enhanced, rating). A tie goes to the first."""
    rows = []
    for extracted, enhanced, rating in examples:
        corrections = _corrections(extracted, enhanced, config)
        rows.append([rating(_blend(extracted, corrections, w, rho)) for w, rho in grid])
    if not rows or not np.isfinite(rows).all():
        raise InputError("the search for w and rho needs at least one example, and finite ratings")
    means = np.mean(rows, axis=0)
    w, rho = grid[int(means.argmax())]
    ratings = [
        {"w": w, "rho": rho, "rating": float(mean)} for (w, rho), mean in zip(grid, means, strict=True)
    ]
    return FusionSearch(config.model_copy(update={"w": w, "rho": rho, "search": None}), ratings)


def _rating(pair: Pair, metric: str) -> Rating:
    from espnet2_realtse.losses import si_snr
    from espnet2_realtse.pretrained.dnsmos import dnsmos

    if metric != "si_snr":
        return lambda wave: getattr(dnsmos(wave, "full"), metric)
    if pair.target is None:
        raise InputError(f"{pair.id}: has no clean target, so fusion can only search by 'ovrl' or 'p808'")
    target = torch.tensor(read_entry(pair.target))[None]
    return lambda wave: si_snr(torch.tensor(wave)[None], target, torch.tensor([len(wave)])).item()


def search_on_pairs(
    extract: Callable[[Wave, Wave], Wave], pairs: Sequence[Pair], config: FusionConfig, device: str = "cpu"
) -> FusionSearch:
    """Search by `config.search` on an even sample of validation pairs. `extract` must not itself fuse."""
    enhancer = load_enhancer(config.enhancer, device)
    chosen = np.linspace(0, len(pairs), min(len(pairs), config.search_pairs), endpoint=False, dtype=int)

    def example(pair: Pair) -> tuple[Wave, Wave, Rating]:
        rating = _rating(pair, config.search or "si_snr")
        extracted = extract(read_entry(pair.mixture), read_entry(pair.enrollment))
        return extracted, enhancer(extracted, pair.id), rating

    return search_fusion((example(pairs[index]) for index in tqdm(chosen, "Searching w and rho")), config)
