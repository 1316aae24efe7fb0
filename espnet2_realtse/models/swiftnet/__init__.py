"""SwiftNet-Lookahead, SonicAGI's online extractor (section III-A), on Swift-Net (Sang et al., 2025)."""

from espnet2_realtse.models.swiftnet.config import SwiftNetConfig
from espnet2_realtse.models.swiftnet.model import SwiftNet

__all__ = ["SwiftNet", "SwiftNetConfig"]
