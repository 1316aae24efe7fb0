"""Training examples, mixed on the fly by four routes, and frozen pairs for validation and test."""

from espnet2_realtse.mixing.config import ROUTES, MixingConfig
from espnet2_realtse.mixing.example import Example
from espnet2_realtse.mixing.freeze import freeze_pairs
from espnet2_realtse.mixing.mixer import Mixer, check_sources

__all__ = ["ROUTES", "Example", "Mixer", "MixingConfig", "check_sources", "freeze_pairs"]
