"""Training through ESPnet. Importing this registers our extractors for ESPnet's stock tools too."""

from espnet2_realtse.training.plugin import register_extractors
from espnet2_realtse.training.task import RealTseTask

register_extractors()

__all__ = ["RealTseTask", "register_extractors"]
