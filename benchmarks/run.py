"""Print the tables of docs/speed.md: `python -m benchmarks.run [TOPIC ...]`, on an otherwise idle machine."""

import argparse
import importlib
import pkgutil
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

TOPICS = [
    m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name not in ("run", "timing")
]


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"of {', '.join(TOPICS)}; default: all")
    print("| Work | Unit | Plain | Ours | Plain / ours |\n|---|---|---|---|---|")
    for topic in parser.parse_args().topics or TOPICS:
        module = importlib.import_module(f"benchmarks.{topic}")
        torch.set_num_threads(1)
        with threadpool_limits(1):
            for row in module.measure():
                plain, ratio = (_figure(row.plain), f"{row.plain / row.ours:.1f}") if row.plain else ("", "")
                print(f"| {row.work} | {row.unit} | {plain} | {_figure(row.ours)} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
