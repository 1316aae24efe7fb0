"""The settings of SwiftNet-Lookahead. The defaults are the paper's; where it is silent, they are ours."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from espnet2_realtse.audio import to_samples
from espnet2_realtse.config import Settings
from espnet2_realtse.layers.bands import Bands, band_groups
from espnet2_realtse.layers.convolution import strided_count
from espnet2_realtse.layers.norms import CumulativeNorm
from espnet2_realtse.models.conditioners import ConditionerConfig


class SwiftNetConfig(Settings):
    window: PositiveInt = 256
    hop: PositiveInt = 128
    bands: Bands | None = None
    """Ours: the network works on these bands in place of the bins, and masks the spectrum itself."""
    full_band_units: NonNegativeInt = 0
    """Ours, with `bands`: width of the layers that see a whole frame, in the encoder and after each pass."""
    harmonic_units: NonNegativeInt = 0
    """Ours, with `bands`: width of a last layer, which corrects the mask by the voices' pitches."""
    channels: PositiveInt = 256
    """Width of the encoder, the bottleneck and the mask."""
    hidden: PositiveInt = 64
    """Width inside a pass."""
    passes: PositiveInt = 12
    share_weights: bool = True
    groups: PositiveInt = 2
    sru_layers: PositiveInt = 4
    unfold: PositiveInt = 8
    """Bins that one step of the frequency SRU reads."""
    heads: PositiveInt = 4
    query_width: PositiveInt = 4

    chunk_frames: int = Field(11, ge=2)
    """S of equation 1: frames in a lookahead chunk, and so in a block."""
    lookahead_layers: NonNegativeInt = 2
    lookahead_units: PositiveInt = 128

    conditioner: ConditionerConfig = ConditionerConfig()
    cue_after: tuple[NonNegativeInt, ...] = Field((1,), min_length=1)
    """Ours: the passes whose output is fused with the cue. 0 is the bottleneck, which every pass reads."""
    memory_seconds: float = Field(3.0, ge=0.1)
    """Ours: how far back attention sees, and when the norms start to forget."""
    norm_across_bins: bool = False
    compression: float = Field(1.0, gt=0, le=1)
    """Ours: the network reads and writes spectra whose magnitudes are raised to this power."""

    checkpoint_activations: bool = False
    compile: bool = False
    """Train through torch.compile. It pays on a GPU, after a minute or two of compiling."""

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        rules = {
            "window must be a multiple of twice the hop": self.window % (2 * self.hop) == 0,
            "channels must be even": self.channels % 2 == 0,
            "hidden must be a multiple of twice the groups": self.hidden % (2 * self.groups) == 0,
            "hidden must be a multiple of heads": self.hidden % self.heads == 0,
            "unfold must not exceed half the bins": self.unfold <= self.bins(2),
            "cue_after names a pass beyond the last": max(self.cue_after) <= self.passes,
            "full_band_units needs bands": self.bands or not self.full_band_units,
            "harmonic_units needs bands": self.bands or not self.harmonic_units,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError(broken[0])
        return self

    def bins(self, stride: int = 1) -> int:
        """Places along frequency inside the network: bins, or else bands."""
        if self.bands:
            return strided_count(sum(count for count, _ in band_groups(self.bands, self.window)), stride)
        return strided_count(self.window // 2 + 1, stride)

    def memory(self, stride: int = 1) -> int:
        """`memory_seconds` in frames."""
        return max(strided_count(to_samples(self.memory_seconds), self.hop * stride), 4)

    def norm(self, channels: int, stride: int = 1) -> CumulativeNorm:
        return CumulativeNorm(channels, self.bins(stride), self.memory(stride), self.norm_across_bins)
