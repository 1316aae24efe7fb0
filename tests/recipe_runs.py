"""Running the recipe inside the test process, or in a fork of it, so that ESPnet is imported once."""

import contextlib
import io
import os
import signal
import traceback
from dataclasses import dataclass
from pathlib import Path

import torch
import yaml

from espnet2_realtse.cli.main import run_module
from espnet2_realtse.config import merge

RECIPE = Path(__file__).resolve().parent.parent / "egs2/realtse/tse1"
TUNING = RECIPE / "conf/tuning"

TINY_ENCODER = {"architecture": "small", "width": 8, "embedding_size": 8, "layers": 1, "mel_bins": 16}
TINY_MODELS = {
    "swiftnet": {"channels": 8, "hidden": 4, "passes": 1, "sru_layers": 1, "unfold": 2, "heads": 1}
    | {"lookahead_layers": 1, "lookahead_units": 2, "cue_after": [1], "window": 128, "hop": 64},
    "usef_tfgridnet": {"channels": 4, "units": 4, "blocks": 1, "window": 128, "hop": 64},
    "bsrnn": {"channels": 4, "blocks": 1, "hop": 256, "bands": [[2, 2000]]},
}
TINY_RUN = {
    "mixing": {"chunk_seconds": 0.5, "enrollment": {"seconds": [0.6, 0.8]}, "cache_megabytes": 0},
    "batch_size": 2,
    "num_iters_per_epoch": 2,
    "max_epoch": 2,
    "valid_pairs": 3,
    "test_pairs": 2,
    "num_workers": 0,
    "use_tensorboard": False,
}
TINY = TINY_RUN | {
    "extractor": "bsrnn",
    "extractor_conf": TINY_MODELS["bsrnn"] | {"conditioner": {"encoder": TINY_ENCODER}},
    "optim_conf": {"lr": 0.01},
}
NO_JUDGES = "{recognizer: null, activity: null, similarity: null, quality: false}"


@dataclass
class Outcome:
    status: int
    output: str


@dataclass
class Project:
    """A folder for configs and experiments, beside a data folder that all tests share."""

    folder: Path
    data: Path

    def config(self, base=TINY, **changes):
        path = self.folder / "train.yaml"
        path.write_text(yaml.safe_dump(merge(base, changes), sort_keys=False))
        return path

    def run(self, tag="a", **options):
        (self.folder / "judges.yaml").write_text(NO_JUDGES)
        defaults = {
            "stage": 4,
            "stop_stage": 4,
            "datadir": self.data,
            "dumpdir": self.data.parent / "dump",
            "enh_config": self.folder / "train.yaml",
            "enh_exp": self.folder / tag,
            "judges": self.folder / "judges.yaml",
        }
        argv = [f"--{name}={value}" for name, value in (defaults | options).items()]
        with contextlib.redirect_stderr(io.StringIO()) as output, contextlib.redirect_stdout(output):
            status = run_module("espnet2_realtse.cli.recipe", "run.sh", argv)
        return Outcome(status, output.getvalue())

    def succeed(self, tag="a", **options):
        outcome = self.run(tag, **options)
        assert outcome.status == 0, outcome.output
        return outcome.output

    def fail(self, tag="a", **options):
        """Returns the error's one line."""
        outcome = self.run(tag, **options)
        assert outcome.status == 1, outcome.output
        return outcome.output.splitlines()[-1]

    def weights(self, tag="a", name="model.pth"):
        return torch.load(self.folder / tag / name)

    def history(self, tag="a"):
        """ESPnet's statistics, by epoch and then by split."""
        return self.weights(tag, "checkpoint.pth")["reporter"]["stats"]


def fork(work):
    """Start `work` in a copy of this process, and return a function that waits for its exit status."""
    if pid := os.fork():
        return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        signal.alarm(300)  # so that a stuck child fails its test instead of stalling the suite
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc(file=open(2, "w", buffering=1))  # noqa: SIM115
        os._exit(1)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)
