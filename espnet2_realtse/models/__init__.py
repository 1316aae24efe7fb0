"""The extractors and their speaker cues."""

from espnet2_realtse.models.base import Extractor
from espnet2_realtse.models.bsrnn import is_wesep_folder, load_wesep
from espnet2_realtse.models.registry import (
    EXTRACTORS,
    build_extractor,
    find_extractor,
    load_pretrained_parts,
    register,
)

__all__ = [
    "EXTRACTORS",
    "Extractor",
    "build_extractor",
    "find_extractor",
    "is_wesep_folder",
    "load_pretrained_parts",
    "load_wesep",
    "register",
]
