"""Training curves, from the history that ESPnet's trainer keeps in its checkpoints."""

import base64
import io
import math
import re
from pathlib import Path

# phase -> statistic -> "train" or "valid" -> (epoch, value)
type Curves = dict[str, dict[str, dict[str, list[tuple[int, float]]]]]

CHECKPOINT = "checkpoint.pth"
# Of the learning rates, the first parameter group's is enough.
BOOKKEEPING = re.compile(r"time$|count$|mem_|^clip$|^loss_scale$|^optim\d+_lr[1-9]")
COLUMNS = 3
COLOURS = {"train": "#8a94a6", "valid": "#1f6feb"}


def read_curves(experiment: Path) -> Curves:
    """Those of a curriculum's phases in order, or of the one run. Without a checkpoint there are none."""
    from espnet2_realtse.weights import read_weights

    phases = sorted(
        experiment.glob(f"phase*/{CHECKPOINT}"),
        key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(6), path.parent.name),
    )
    curves: Curves = {}
    for checkpoint in phases or experiment.glob(CHECKPOINT):
        phase = curves[checkpoint.parent.name if phases else ""] = {}
        for epoch, splits in sorted(read_weights(checkpoint)["reporter"]["stats"].items()):
            for split, statistics in splits.items():
                for name, value in statistics.items():
                    if not BOOKKEEPING.search(name) and isinstance(value, float) and math.isfinite(value):
                        phase.setdefault(name, {}).setdefault(split, []).append((epoch, value))
    return curves


def curves_uri(curves: Curves) -> str | None:
    """One panel a statistic, the phases end to end."""
    names = list(dict.fromkeys(name for phase in curves.values() for name in phase))
    if not names:
        return None
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    rows = math.ceil(len(names) / COLUMNS)
    figure = Figure(figsize=(3.8 * COLUMNS, 2.5 * rows), layout="constrained")
    panels = {name: figure.add_subplot(rows, COLUMNS, index) for index, name in enumerate(names, 1)}
    lines, elapsed = {}, 0
    for phase in curves.values():
        last = 0
        for name, splits in phase.items():
            for split, points in splits.items():
                epochs, values = [elapsed + epoch for epoch, _ in points], [value for _, value in points]
                [lines[split]] = panels[name].plot(epochs, values, ".-", color=COLOURS.get(split))
                last = max(last, points[-1][0])
        for panel in panels.values() if elapsed else ():
            panel.axvline(elapsed + 0.5, color="#c9ced8", linestyle=":")
        elapsed += last
    for name, panel in panels.items():
        panel.set(title=name, xlabel="epoch", xlim=(0.5, elapsed + 0.5))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(lines.values(), lines.keys(), loc="outside upper left", ncols=len(lines), frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
