"""Speech enhancers, for the cleaned mirror, pseudo-targets and magnitude fusion."""

from espnet2_realtse.pretrained.enhancers.base import Enhancer, EnhancerConfig

__all__ = ["Enhancer", "EnhancerConfig", "load_enhancer"]


def load_enhancer(config: EnhancerConfig, device: str = "cpu") -> Enhancer:
    """Only an ESPnet model uses `device`; the other kinds stay on the CPU."""
    match config.kind:
        case "espnet":
            from espnet2_realtse.pretrained.enhancers.espnet import EspnetEnhancer

            return EspnetEnhancer(config, device)
        case "sherpa":
            from espnet2_realtse.pretrained.enhancers.sherpa import SherpaEnhancer

            return SherpaEnhancer(config)
        case "folder":
            from espnet2_realtse.pretrained.enhancers.folder import FolderEnhancer

            return FolderEnhancer(config)
        case "wiener":
            from espnet2_realtse.pretrained.enhancers.wiener import WienerEnhancer

            return WienerEnhancer(config)
