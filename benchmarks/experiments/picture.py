"""Draw the README's picture: one pair of a test set, and what the starter model makes of it."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from espnet2_realtse import ExtractSpeech
from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.pairs import read_pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pairs", "id", "picture"):
        parser.add_argument(name)
    args = parser.parse_args()
    (pair,) = (pair for pair in read_pairs(args.pairs) if pair.id == args.id)
    mixture = read_entry(pair.mixture)
    waves = {
        "Mixture of two voices": mixture,
        "Extracted by the starter model": ExtractSpeech.from_pretrained()(mixture, pair.enrollment),
        "The enrolled voice, as it was spoken": read_entry(str(pair.target)),
    }
    figure, panels = plt.subplots(1, 3, figsize=(11, 2.5), sharey=True, layout="constrained")
    top = 20 * np.log10(np.abs(mixture).max()) - 42
    for panel, (title, wave) in zip(panels, waves.items(), strict=True):
        panel.specgram(wave, NFFT=512, Fs=SAMPLE_RATE, noverlap=448, cmap="magma", vmin=top - 50, vmax=top)
        panel.set(title=title, xlabel="Seconds", ylim=(0, 4000))
    panels[0].set_ylabel("Hz")
    figure.savefig(args.picture, dpi=100)


if __name__ == "__main__":
    main()
