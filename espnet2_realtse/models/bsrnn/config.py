"""The settings of the BSRNN. The defaults are MERL's deep form."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from espnet2_realtse.config import Settings
from espnet2_realtse.layers.bands import Bands, band_groups
from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.models.conditioners import ConditionerConfig, cue_defaults

_ALL_LEVELS = cue_defaults(
    encoder={"architecture": "ecapa1024"}, embedding={"fusion": "multiply"}, tfmap={}, context={}
)


class BsrnnConfig(Settings):
    window: PositiveInt = 512
    hop: PositiveInt = 128
    bands: Bands = ((15, 100), (10, 200), (5, 500), (1, 2000))
    channels: PositiveInt = 128
    """An LSTM has twice as many units in each direction, and the mask's hidden layers four times as many."""
    blocks: PositiveInt = 10
    causal: bool = False
    block_frames: PositiveInt = 8
    """Frames in a block of the causal form. The output is the same for any; multiples of 4 are fastest."""
    magnitude_plane: bool = False
    """Ours: the network also reads the magnitudes, which a small one is slow to work out for itself."""
    conditioner: Annotated[ConditionerConfig, _ALL_LEVELS] = Field(default={}, validate_default=True)
    checkpoint_activations: bool = False

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        Stft.check_sizes(self.window, self.hop)
        band_groups(self.bands, self.window)
        if self.causal and 2 * self.block_frames * self.hop < self.window:
            raise ValueError("block_frames must span at least half a window")
        return self
