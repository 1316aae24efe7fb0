"""A training config: its keys, their defaults, and the phases of a curriculum."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from espnet2_realtse import models
from espnet2_realtse.config import Settings, merge
from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.inference.fusion import FusionConfig
from espnet2_realtse.losses import LossConfig
from espnet2_realtse.mixing import MixingConfig
from espnet2_realtse.targets import TargetsConfig

BETTER = {"loss": "min", "si_snr": "max", "si_snr_improvement": "max", "snr": "max", "wrong_speaker": "min"}
"""The statistics that can steer a run, and the direction in which each improves."""


def _check_criterion(criterion: tuple[str, ...]) -> tuple[str, ...]:
    _, name, *mode = criterion
    if name not in BETTER:
        raise ValueError(f"no statistic is named {name!r}; {suggest(name, BETTER)}")
    if mode not in ([], [BETTER[name]]):
        raise ValueError(f"{name} takes {BETTER[name]!r}, not {mode[0]!r}")
    return criterion


Split = Literal["valid", "train"]
Watched = Annotated[tuple[Split, str], AfterValidator(_check_criterion)]
Ranked = Annotated[tuple[Split, str, str], AfterValidator(_check_criterion)]
Name = Annotated[str, AfterValidator(str.lower)]


class Housekeeping(Settings):
    """ESPnet's keys that say how to compute and report, and may change when a run resumes."""

    num_workers: NonNegativeInt = 1
    valid_batch_size: PositiveInt | None = None
    log_interval: PositiveInt | None = None
    use_tensorboard: bool = True
    use_matplotlib: bool = False
    use_wandb: bool = False
    wandb_project: str | None = None
    detect_anomaly: bool = False
    unused_parameters: bool = False
    cudnn_benchmark: bool = False
    cudnn_deterministic: bool = False
    use_cuda_graph: bool = False
    """Ours: on one GPU, replay the extractor as a CUDA graph for batches of the first one's shape."""


class PhaseConfig(Housekeeping):
    """What one phase trains and how. The defaults are SonicAGI's protocol where it gives one."""

    extractor: str | None = None
    extractor_conf: dict[str, Any] = Field(default_factory=dict)
    mixing: MixingConfig = MixingConfig()
    fit_mixing_to_data: bool = False
    """Leave out the routes, noise and measured rooms that `db.sh` has no data for, instead of stopping."""
    valid_mixing: dict[str, Any] = Field(default_factory=dict)
    """What differs from `mixing` in the validation pairs."""
    valid_pairs: PositiveInt = 1000
    loss: LossConfig = LossConfig()
    speaker_id_weight: NonNegativeFloat = 0.0
    max_minutes: PositiveFloat | None = None
    ema_decay: Annotated[float, Field(gt=0, lt=1)] | None = None
    use_int16: bool = False
    """On a CPU with AVX2, take the large products in 16-bit integers."""

    # ESPnet's own keys.
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    batch_size: PositiveInt = 24
    accum_grad: PositiveInt = 1
    num_iters_per_epoch: PositiveInt | None = None
    max_epoch: PositiveInt | None = None
    patience: NonNegativeInt | None = None
    optim: Name = "adamw"
    optim_conf: dict[str, Any] = Field(default_factory=dict)
    exclude_weight_decay: bool = False
    grad_clip: PositiveFloat = 5.0
    scheduler: Name | None = None
    scheduler_conf: dict[str, Any] = Field(default_factory=dict)
    val_scheduler_criterion: Watched = ("valid", "si_snr")
    early_stopping_criterion: Ranked = ("valid", "si_snr", "max")
    best_model_criterion: Annotated[tuple[Ranked, ...], Field(min_length=1)] = (("valid", "si_snr", "max"),)
    keep_nbest_models: PositiveInt = 1
    use_amp: bool = False
    use_tf32: bool = False
    init_param: tuple[str, ...] = ()
    freeze_param: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _make_sense(self) -> Self:
        watched = self.val_scheduler_criterion[1]
        wrong_mode = self.on_plateau and self.scheduler_conf.get("mode", BETTER[watched]) != BETTER[watched]
        faults = {
            f"scheduler_conf: mode must be {BETTER[watched]!r} for {watched}, or left out": wrong_mode,
            "scheduler: cosineannealingwarmuprestarts ignores lr and restarts; use warmupcosine": (
                self.scheduler == "cosineannealingwarmuprestarts"
            ),
            "num_iters_per_epoch must be a multiple of accum_grad": self.iterations % self.accum_grad,
            "use_amp and use_tf32 exclude each other": self.use_amp and self.use_tf32,
        }
        if broken := [fault for fault, holds in faults.items() if holds]:
            raise ValueError(broken[0])
        return self

    @property
    def on_plateau(self) -> bool:
        return (self.scheduler or "").endswith("reducelronplateau")

    @property
    def iterations(self) -> int:
        """Batches in an epoch."""
        steps = max(self.mixing.examples_per_epoch // (self.batch_size * self.accum_grad), 1)
        return self.num_iters_per_epoch or steps * self.accum_grad

    @property
    def validation(self) -> MixingConfig:
        return MixingConfig.parse(merge(self.mixing.model_dump(), self.valid_mixing), "valid_mixing")


class Config(PhaseConfig):
    """Adds the keys that hold for a whole experiment."""

    init_model: str | None = None
    """An experiment folder, pack, WeSep folder or Hub name, whose weights the first phase starts from."""
    phases: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    targets: TargetsConfig = TargetsConfig()
    fusion: FusionConfig | None = None
    test_mixing: MixingConfig = MixingConfig()
    test_pairs: NonNegativeInt = 200
    judges: str = "official"


@dataclass(frozen=True)
class Phase:
    folder: str
    """Its name in the experiment's folder; empty without a curriculum."""
    config: PhaseConfig
    trained_on_metrics: bool
    """In this phase or an earlier one."""


def _check_phase(values: dict[str, Any], number: int, source: str) -> PhaseConfig:
    config = PhaseConfig.parse({k: v for k, v in values.items() if k in PhaseConfig.model_fields}, source)
    if config.extractor is None:
        raise InputError(
            f"{source}: set extractor to one of {', '.join(models.EXTRACTORS)}, or set init_model"
        )
    if config.max_epoch is None and config.max_minutes is None:
        raise InputError(f"{source}: set max_epoch or max_minutes")
    MixingConfig.parse(merge(config.mixing.model_dump(), config.valid_mixing), f"{source}: valid_mixing")
    extractor = models.find_extractor(config.extractor, source)
    conf = extractor.Config.parse(config.extractor_conf, f"{source}: extractor_conf").model_dump(mode="json")
    # With one seed, each phase would see the examples of the first again.
    return config.model_copy(update={"extractor_conf": conf, "seed": config.seed + 10007 * (number - 1)})


def read_phases(
    values: dict[str, Any], changes: dict[str, Any], source: str, on_metrics: bool = False
) -> list[Phase]:
    """Each phase is `values` with its own entry of `phases` on top, and then the command line's `changes`.

    `on_metrics` says that the model to start from was trained on the metrics.
    """
    entries = Config.parse(merge(values, changes), source).phases
    named = {name: entry for name, entry in entries.items() if entry is not None}
    phases: list[Phase] = []
    for number, (name, entry) in enumerate((named or {"": {}}).items(), 1):
        place = f"{source}: phases.{name}" if named else source
        if named and not re.fullmatch(r"[\w-]+", name):
            raise InputError(f"{place}: a phase's name takes letters, digits, '_' and '-'")
        for key in entry.keys() - PhaseConfig.model_fields.keys():
            if key in Config.model_fields:
                raise InputError(f"{place}: {key} holds for all phases, and belongs at the top level")
            raise InputError(f"{place}: unknown key {key!r}; {suggest(key, PhaseConfig.model_fields)}")
        # Only the first phase reads the top level's init_param: the others would lose what was learnt.
        inherited = values | {"init_param": ()} if phases else values
        overrides = {key: value for key, value in changes.items() if not (phases and key == "init_param")}
        config = _check_phase(merge(merge(inherited, entry), overrides), number, place)
        on_metrics = on_metrics or config.loss.uses_metrics
        phases.append(Phase(f"phase{number}_{name}" if named else "", config, on_metrics))
    return phases
