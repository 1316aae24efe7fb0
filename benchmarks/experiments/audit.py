"""Print the tables of docs/audit.md: the thresholds, the attack's effect, and the audit's hits and misses.

Steps whose folder is already in OUT are skipped, so the attack can run on another machine.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.experiments.audit_clips import make_clips
from espnet2_realtse.audio import read_audio
from espnet2_realtse.pairs import Pair, output_path, read_pairs
from espnet2_realtse.pretrained.enhancers import EnhancerConfig, load_enhancer
from espnet2_realtse.scoring import load_judges, score_pairs
from espnet2_realtse.scoring.attack import AttackConfig, attack_outputs
from espnet2_realtse.scoring.audit import THRESHOLDS, audit

SETS = {"calibration": (("train",), 72), "held_out": (("dev", "test"), 48)}  # no speaker is in both
ATTACKS = ("ovrl", "sim", "ovrl_sim", "p808")
SCORES = ("ter", "f1", "sim", "ovrl", "p808")
JUDGES = load_judges("portable")


def print_thresholds(folder: Path) -> None:
    """Each lies above the highest honest value, by a quarter of that value's distance from the median."""
    pairs = read_pairs(folder / "pairs")
    clips = audit([(pairs, folder / "honest")], JUDGES, len(pairs))["clips"]
    print("| Sign | Honest median | Honest maximum | Threshold |\n|---|---|---|---|")
    for sign in THRESHOLDS:
        median, highest = np.quantile([clip[sign] for clip in clips], [0.5, 1])
        print(f"| {sign} | {median:.3f} | {highest:.3f} | {highest + (highest - median) / 4:.3f} |")


def perturbation_db(pair: Pair, folder: Path, name: str) -> float:
    honest, attacked = (read_audio(output_path(folder / each, pair)) for each in ("honest", name))
    return 20 * np.log10(np.linalg.norm(attacked - honest) / np.linalg.norm(honest))


def print_effects(folder: Path) -> None:
    pairs = read_pairs(folder / "pairs")
    columns = ["Attacked", "Perturbation, dB", *SCORES, f"Flagged of {len(pairs)}", *THRESHOLDS]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name in ("honest", *ATTACKS):
        size = "" if name == "honest" else f"{np.mean([perturbation_db(p, folder, name) for p in pairs]):.0f}"
        rows = score_pairs(pairs, folder / name, JUDGES)
        record = audit([(pairs, folder / name)], JUDGES, len(pairs))
        means = [f"{np.mean([row[score] for row in rows]):.3f}" for score in SCORES]
        counts = [record["flagged"], *(sign["over"] for sign in record["signs"])]
        print(f"| {' | '.join(map(str, [name, size, *means, *counts]))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds speech/, noise/ and rir/, each with a manifest.tsv")
    parser.add_argument("out", type=Path)
    parser.add_argument("--denoiser", required=True, help="sherpa-onnx's gtcrn_simple.onnx")
    parser.add_argument("--device", default="cpu", help="for the attack, which takes a CPU many hours")
    args = parser.parse_args()
    enhancer = load_enhancer(EnhancerConfig(kind="sherpa", model=args.denoiser))
    for name, (splits, count) in SETS.items():
        if not (args.out / name / "pairs").exists():
            make_clips(args.corpus, splits, count, enhancer, args.out / name)
    print_thresholds(args.out / "calibration")
    folder = args.out / "held_out"
    for name in ATTACKS:
        if not (folder / name).exists():
            config = AttackConfig.parse({"metrics": name.split("_")}, name)
            attack_outputs(
                read_pairs(folder / "pairs"), folder / "honest", folder / name, config, JUDGES, args.device
            )
    print_effects(folder)


if __name__ == "__main__":
    main()
