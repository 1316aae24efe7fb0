"""Stage 2: the cleaned mirror of meetings, cleaned speech, and pseudo-targets for far-field recordings."""

from espnet2_realtse.targets.config import TargetsConfig
from espnet2_realtse.targets.stage import collect_targets, prepare_targets

__all__ = ["TargetsConfig", "collect_targets", "prepare_targets"]
