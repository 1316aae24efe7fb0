"""Print how a model holds up on `data/test_pairs` when conditions change, for its card."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from scipy.signal import fftconvolve

from espnet2_realtse import ExtractSpeech
from espnet2_realtse.audio import Wave, to_samples
from espnet2_realtse.datadir import read_entry, read_table
from espnet2_realtse.losses import si_snr
from espnet2_realtse.pairs import Pair, read_pairs
from espnet2_realtse.scoring.metrics import level_db

type Condition = Callable[[Pair, Wave, Wave], Wave]
"""Extracts from a pair's mixture and enrollment, after changing something."""


def gain(pair: Pair, condition: Condition) -> float:
    mixture, target = read_entry(pair.mixture), torch.from_numpy(read_entry(str(pair.target)))
    waves = torch.from_numpy(np.stack([condition(pair, mixture, read_entry(pair.enrollment)), mixture]))
    ours, unprocessed = si_snr(waves, target.expand(2, -1), torch.tensor([len(target)] * 2)).tolist()
    return ours - unprocessed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="what stage 1 wrote")
    parser.add_argument("--model", help="default: the starter model")
    args = parser.parse_args()
    extract = ExtractSpeech.from_pretrained(args.model)
    pairs = read_pairs(args.data / "test_pairs")
    absent = read_table(args.data / "test_pairs/enroll_absent.scp")
    speaker = read_table(args.data / "test/utt2spk")
    speech = {name: read_entry(path) for name, path in read_table(args.data / "test/wav.scp").items()}
    rooms = [read_entry(path) for path in read_table(args.data / "test_rir/wav.scp").values()]
    rng = np.random.default_rng(0)

    def in_a_room(_: Pair, mixture: Wave, enrollment: Wave) -> Wave:
        return extract(mixture, fftconvolve(enrollment, rooms[rng.integers(len(rooms))])[: len(enrollment)])

    def after(seconds: float) -> Condition:
        def run(pair: Pair, mixture: Wave, enrollment: Wave) -> Wave:
            others = [name for name in speech if not speaker[name].endswith(str(pair.speaker))]
            # Each length ends in the same speech, so that only the length differs between the rows.
            order = np.random.default_rng(pairs.index(pair)).permutation(others)
            earlier = np.tile(np.concatenate([speech[name] for name in order]), 2)
            both = np.concatenate([earlier[-to_samples(seconds) :], mixture])
            return extract(both, enrollment)[-len(mixture) :]

        return run

    unchanged = {pair.id: gain(pair, lambda _, *waves: extract(*waves)) for pair in pairs}

    def row(name: str, chosen: Sequence[Pair], condition: Condition) -> None:
        changes = np.array([gain(pair, condition) - unchanged[pair.id] for pair in chosen])
        low, high = stats.ttest_1samp(changes, 0).confidence_interval()
        print(f"| {name} | {len(chosen)} | {changes.mean():.2f} [{low:.2f}, {high:.2f}] |", flush=True)

    print("| Condition | Pairs | Change in SI-SDRi, dB |\n|---|---|---|")
    row("Input 30 dB quieter", pairs[::5], lambda _, *waves: extract(*(w * 10**-1.5 for w in waves)))
    row("Enrollment in a measured room", pairs, in_a_room)
    row("After 12 s of other speech", pairs[::3], after(12))
    row("The same, on a few pairs", pairs[::13], after(12))
    row("After 10 minutes, on those pairs", pairs[::13], after(600))
    mixtures = {pair.id: read_entry(pair.mixture) for pair in pairs}
    levels = [level_db(extract(wave, read_entry(absent[name])), wave) for name, wave in mixtures.items()]
    print(
        f"\nWith an absent speaker enrolled, the median level of {len(levels)} is {np.median(levels):.1f} dB."
    )


if __name__ == "__main__":
    main()
