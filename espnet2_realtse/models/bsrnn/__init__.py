"""The band-split RNN (Luo and Yu, 2023) as WeSep has it: the official baselines, and MERL's deep form."""

from espnet2_realtse.models.bsrnn.config import BsrnnConfig
from espnet2_realtse.models.bsrnn.model import Bsrnn
from espnet2_realtse.models.bsrnn.wesep import is_wesep_folder, load_wesep

__all__ = ["Bsrnn", "BsrnnConfig", "is_wesep_folder", "load_wesep"]
