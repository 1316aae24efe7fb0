"""Target speaker extraction for real conversations, live or offline."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from espnet2_realtse.inference import ExtractSpeech

__all__ = ["ExtractSpeech"]


def __getattr__(name: str) -> type:
    # Deferred, so that importing the package does not wait for torch.
    if name == "ExtractSpeech":
        from espnet2_realtse.inference import ExtractSpeech

        return ExtractSpeech
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
