"""Running the parts that the settings ask for and the sources have data for."""

from dataclasses import replace
from pathlib import Path

from espnet2_realtse.datadir import Sources
from espnet2_realtse.pretrained.enhancers import load_enhancer
from espnet2_realtse.targets.cleaning import Cleaning
from espnet2_realtse.targets.config import TargetsConfig
from espnet2_realtse.targets.mirror import Mirror
from espnet2_realtse.targets.projection import Projection
from espnet2_realtse.targets.step import Step


def _steps(config: TargetsConfig, sources: Sources, out: Path) -> dict[str, Step]:
    """By the field of `Sources` that each fills in. All models are found before any work starts."""
    if not (config.enhancer and (config.mirror or config.cleaning or config.projection)):
        return {}
    enhancer, steps = load_enhancer(config.enhancer, config.device), dict[str, Step]()
    if config.mirror and sources.meetings:
        steps["mirror"] = Mirror(enhancer, sources.meetings, out)
    if config.cleaning and sources.speech:
        steps["speech"] = Cleaning(config.cleaning, enhancer, config.device, sources.speech, out)
    if config.projection and sources.meetings and (sources.meetings / "closetalk.scp").exists():
        steps["projected"] = Projection(config.projection, enhancer, sources.meetings, out)
    return steps


def prepare_targets(config: TargetsConfig, sources: Sources, out: Path, job: int = 0, jobs: int = 1) -> None:
    """Do share `job` of `jobs`, counted from 0. All splits and settings can reuse the work in one `out`."""
    for step in _steps(config, sources, out).values():
        step.run(job, jobs)


def collect_targets(config: TargetsConfig, sources: Sources, out: Path) -> Sources:
    """After all shares: `sources` with what stage 2 made. A folder's name changes with its content."""
    return replace(sources, **{field: step.collect() for field, step in _steps(config, sources, out).items()})
