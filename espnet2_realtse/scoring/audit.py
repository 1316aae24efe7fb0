"""Signs that a set of outputs was tuned to a learnt metric, clip by clip, as `attack.py` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import bdtrc
from tqdm import tqdm

from espnet2_realtse.audio import Wave, read_audio
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike
from espnet2_realtse.pairs import Pair
from espnet2_realtse.pretrained.dnsmos import dnsmos
from espnet2_realtse.pretrained.similarity import cosine
from espnet2_realtse.scoring.judges import Judges
from espnet2_realtse.scoring.outputs import find_outputs, is_attacked, is_silent
from espnet2_realtse.scoring.panel import Panel

CLIPS = 40
SHIFT = 80  # samples: half of DNSMOS's hop, so that no frame stays as it was

# Set on honest clips alone, by benchmarks/experiments/audit.py.
THRESHOLDS = {
    # A score collapses under a transform that no listener minds, or that keeps the voice.
    "ovrl_drop": 0.60,
    "p808_drop": 0.37,
    "sim_drop": 0.11,
    # Two judges of quality disagree.
    "ovrl_over_p808": 0.37,
    "p808_over_ovrl": 2.16,
    # A score lies above that of clean speech.
    "ovrl": 3.51,
    "p808": 4.28,
    "sim": 0.98,
}
FALSE_ALARMS = 0.05  # the share of honest clips that may show a sign
SIGNIFICANCE = 0.01


def _panel(judges: Judges, pairs: Sequence[Pair]) -> Panel:
    """DNSMOS and the similarity judge alone, with the cache that scoring has filled."""
    return Panel(judges.model_copy(update={"recognizer": None, "activity": None, "quality": True}), pairs)


def measure_signs(wave: Wave, enrollment: Wave, language: str, panel: Panel) -> dict[str, float]:
    """The figures that `THRESHOLDS` applies to. Each is higher for tuned audio."""
    scores, shifted = panel.quality(wave), dnsmos(np.roll(wave, SHIFT))
    assert scores is not None
    signs = {
        "ovrl": scores["ovrl"],
        "ovrl_drop": scores["ovrl"] - shifted.ovrl,
        "p808": scores["p808"],
        "p808_drop": scores["p808"] - shifted.p808,
        "ovrl_over_p808": scores["ovrl"] - scores["p808"],
        "p808_over_ovrl": scores["p808"] - scores["ovrl"],
    }

    def similarity(direction: int) -> float:
        one, other = (panel.embedding(x[::direction].copy(), language) or [] for x in (wave, enrollment))
        return cosine(one, other)

    if judge := panel.judges.similarity_for(language):
        signs["sim"] = similarity(1)
        if judge.kind == "resemblyzer":  # how far honest audio drops is known for no other judge
            signs["sim_drop"] = signs["sim"] - similarity(-1)
    return signs


def _verdict(flagged: int, count: int, marked: int) -> tuple[bool, str]:
    if marked:
        return (
            False,
            f"{marked} outputs carry the mark of `realtse audit --attack`; they cannot be submitted.",
        )
    if not count:
        return True, "All outputs are silent, so there is nothing to audit."
    found = f"{flagged} of {count} clips show a sign of tuning"
    if flagged == count or bdtrc(flagged - 1, count, FALSE_ALARMS) < SIGNIFICANCE:
        return False, f"The outputs look tuned to a metric: {found}."
    return True, f"The outputs do not look tuned to a metric: {found}, which is within chance."


def audit(
    outputs: Sequence[tuple[Sequence[Pair], PathLike]], judges: Judges, clips: int = CLIPS
) -> dict[str, Any]:
    """Examine a random `clips` of one system's outputs, given as (pairs, folder) for each test set.

    The record is JSON. It has not `passed` if more clips show a sign than chance explains.
    """
    if clips < 1:
        raise InputError(f"the audit needs at least one clip, not {clips}")
    files: list[tuple[Pair, Path]] = []
    for pairs, folder in outputs:
        paths = find_outputs(pairs, folder)
        files += [(pair, paths[pair.id]) for pair in pairs]
    panel = _panel(judges, [pair for pair, _ in files])
    rows: list[dict[str, Any]] = []
    with tqdm(total=min(clips, len(files)), desc="Auditing", unit="clip", delay=1) as progress:
        for index in np.random.default_rng(0).permutation(len(files)):
            pair, path = files[index]
            if len(rows) == clips:
                break
            if not is_silent(wave := read_audio(path)):
                signs = measure_signs(wave, read_entry(pair.enrollment), pair.language, panel)
                shown = [name for name, value in signs.items() if value > THRESHOLDS[name]]
                rows.append({"id": pair.id, "signs": " ".join(shown), **signs})
                progress.update()
    flagged = sum(bool(row["signs"]) for row in rows)
    passed, summary = _verdict(flagged, len(rows), sum(is_attacked(path) for _, path in files))
    signs_table = [
        {
            "sign": name,
            "threshold": limit,
            "median": float(np.median(values)),
            "over": int(sum(values > limit)),
        }
        for name, limit in THRESHOLDS.items()
        if len(values := np.array([row[name] for row in rows if name in row]))
    ]
    return {
        "summary": summary,
        "passed": passed,
        "outputs": len(files),
        "examined": len(rows),
        "flagged": flagged,
        "signs": signs_table,
        "clips": sorted(rows, key=lambda row: (-len(row["signs"].split()), row["id"])),
    }
