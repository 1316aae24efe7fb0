"""Stream through the paper's online model for long, and print the load and the memory by the minute."""

import argparse
import resource

import numpy as np

from benchmarks.extractors import noise
from benchmarks.swiftnet import PAPER
from benchmarks.timing import cpu_seconds
from espnet2_realtse import ExtractSpeech
from espnet2_realtse.audio import SAMPLE_RATE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    minutes = parser.parse_args().minutes
    extract = ExtractSpeech.from_config(PAPER, threads=1)
    size = extract.model.block_size
    extract.stream(noise(5)).push(noise(4))  # loads the kernels
    stream, blocks = extract.stream(noise(5)), noise(60)[: 60 * SAMPLE_RATE // size * size].reshape(-1, size)
    print("| Minute | RTF | 99th percentile | Blocks too late | Peak MB |\n|---|---|---|---|---|")
    for minute in range(1, minutes + 1):
        loads = np.array([cpu_seconds(lambda b=b: stream.push(b)) for b in blocks]) * SAMPLE_RATE / size
        figures = f"{loads.mean():.3f} | {np.percentile(loads, 99):.3f} | {np.sum(loads > 1)}"
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"| {minute} | {figures} | {megabytes} |", flush=True)


if __name__ == "__main__":
    main()
