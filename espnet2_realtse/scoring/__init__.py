"""Scoring any system's output by the REAL-TSE Challenge's protocol."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from espnet2_realtse.pretrained.dnsmos import dnsmos
    from espnet2_realtse.scoring.evaluate import score, score_pairs
    from espnet2_realtse.scoring.judges import Judges, fetch_judges, load_judges
    from espnet2_realtse.scoring.report import write_report
    from espnet2_realtse.scoring.results import EvaluationSet, write_results
    from espnet2_realtse.scoring.timing import timing_scores
    from espnet2_realtse.transcripts import token_error_rate

__all__ = [
    "EvaluationSet",
    "Judges",
    "dnsmos",
    "fetch_judges",
    "load_judges",
    "score",
    "score_pairs",
    "timing_scores",
    "token_error_rate",
    "write_report",
    "write_results",
]

_MODULES = {
    "pretrained.dnsmos": ("dnsmos",),
    "scoring.evaluate": ("score", "score_pairs"),
    "scoring.judges": ("Judges", "fetch_judges", "load_judges"),
    "scoring.report": ("write_report",),
    "scoring.results": ("EvaluationSet", "write_results"),
    "scoring.timing": ("timing_scores",),
    "transcripts": ("token_error_rate",),
}


def __getattr__(name: str) -> Any:
    # Deferred, so that ranking and the text metrics do not wait for torch.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"espnet2_realtse.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
