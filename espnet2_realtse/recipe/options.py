"""The options of `run.sh`, whose help describes them."""

import shlex
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from espnet2_realtse.config import Settings, merge, parse_yaml
from espnet2_realtse.errors import InputError


class Options(Settings):
    stage: int = Field(1, ge=0, le=9)
    stop_stage: PositiveInt = 9
    skip_data_prep: bool = False
    skip_train: bool = False
    skip_eval: bool = False
    skip_packing: bool = False
    skip_upload_hf: bool = False
    dry_run: bool = False

    ngpu: NonNegativeInt = 0
    num_nodes: PositiveInt = 1
    nj: PositiveInt = 1
    inference_nj: PositiveInt | None = None
    gpu_inference: bool = False
    python: str | None = None

    local_data_opts: str = ""
    train_set: str = "train"
    valid_set: str = "dev"
    test_sets: str = ""
    fs: Literal["16k", "16000"] = "16k"
    datadir: Path = Path("data")
    dumpdir: Path = Path("dump")
    expdir: Path = Path("exp")

    enh_config: Path | None = None
    enh_args: str = ""
    enh_tag: str | None = None
    enh_exp: Path | None = None
    inference_model: str = "model.pth"
    download_model: str | None = None
    judges: str | None = None
    hf_repo: str | None = None
    hf_license: str | None = None

    @model_validator(mode="after")
    def _make_sense(self) -> Self:
        faults = {
            "--stage lies after --stop_stage": self.stage > self.stop_stage,
            "--valid_set must differ from --train_set": self.valid_set == self.train_set,
            "stage 9 needs --hf_repo": self.stage == 9 and not self.hf_repo,
            "--hf_repo needs --hf_license, the licence of your model": 9 in self.stages
            and not self.hf_license,
            "a model from --download_model is not uploaded again": self.download_model and self.hf_repo,
        }
        for fault, holds in faults.items():
            if holds:
                raise ValueError(fault)
        return self

    @property
    def stages(self) -> list[int]:
        skipped = {
            (1, 2, 3): self.skip_data_prep,
            (2, 4, 8): self.download_model,
            (2, 4): self.skip_train,
            (5, 6, 7): self.skip_eval,
            (8,): self.skip_packing,
            (9,): self.skip_upload_hf or not self.hf_repo,
        }
        return [
            stage
            for stage in range(max(self.stage, 1), min(self.stop_stage, 9) + 1)
            if not any(skip and stage in stages for stages, skip in skipped.items())
        ]

    @property
    def ranks(self) -> int:
        return self.num_nodes * max(self.ngpu, 1)

    def words(self, option: str) -> list[str]:
        """Split an option's value as the shell would."""
        try:
            return shlex.split(getattr(self, option) or "")
        except ValueError as error:
            raise InputError(f"--{option}: {error}") from error

    @property
    def config_changes(self) -> dict[str, Any]:
        """`--enh_args` as a mapping. As in ESPnet, `--name key=value` sets one key of a mapping.

        >>> Options(enh_args="--max-epoch 3 --optim_conf lr=1e-4 --mixing.room.rt60=[0.2,0.4]").config_changes
        {'max_epoch': 3, 'optim_conf': {'lr': 0.0001}, 'mixing': {'room': {'rt60': [0.2, 0.4]}}}
        """
        words = [part for w in self.words("enh_args") for part in (w.split("=", 1) if w[:2] == "--" else [w])]
        if len(words) % 2 or not all(name.startswith("--") for name in words[::2]):
            raise InputError(f"--enh_args: expected pairs of --name and value, not {self.enh_args!r}")
        changes: dict[str, Any] = {}
        for name, text in zip(words[::2], words[1::2], strict=True):
            keys = name[2:].replace("-", "_").split(".")
            key, equals, rest = text.partition("=")
            if equals and key.replace(".", "_").isidentifier():
                keys, text = keys + key.split("."), rest
            value = parse_yaml(text, f"--enh_args {name}")
            for key in reversed(keys):
                value = {key: value}
            changes = merge(changes, value)
        return changes
