"""Stage 4: each phase is one run of ESPnet's trainer, which starts from the weights of the one before."""

import contextlib
import functools
import io
import logging
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from espnet2_realtse import models
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic, file_digest, fingerprint
from espnet2_realtse.inference.loading import FORMAT_VERSION, WEIGHT_PREFIX, load_extractor
from espnet2_realtse.recipe.config import BETTER, Config, Phase
from espnet2_realtse.recipe.data import Data, folders_of
from espnet2_realtse.recipe.experiment import MODEL, claim, drop_results, settings_of
from espnet2_realtse.recipe.jobs import launcher, run_jobs
from espnet2_realtse.recipe.options import Options
from espnet2_realtse.weights import load_strictly

log = logging.getLogger(__name__)

_ENDLESS = 10**6  # epochs, where only the clock sets a limit


def task_settings(phase: Phase) -> dict[str, Any]:
    """A phase as ESPnet's arguments, short of the data and the folders."""
    config = phase.config
    settings = config.model_dump(mode="json")
    if config.on_plateau:
        settings["scheduler_conf"]["mode"] = BETTER[config.val_scheduler_criterion[1]]
    return settings | {
        "num_iters_per_epoch": config.iterations,
        "max_epoch": config.max_epoch or _ENDLESS,
        "realtse_format": FORMAT_VERSION,
        "trained_on_metrics": phase.trained_on_metrics,
    }


def check_phases(phases: Sequence[Phase], config: Config, options: Options, source: str) -> None:
    """Build each phase's model and optimiser, and fetch what they need, before any work depends on them."""
    if not options.dry_run:
        _check_devices(options)
    log.info("Loading ESPnet to check the config")
    with contextlib.redirect_stderr(io.StringIO()):  # it prints which optional packages it did not find
        from espnet2_realtse.training import RealTseTask

    previous = load_extractor(config.init_model) if config.init_model else None
    for phase in phases:
        try:
            if phase.config.batch_size < options.ranks:
                raise InputError(
                    f"batch_size counts all ranks' examples, so it must be {options.ranks} or more"
                )
            model = RealTseTask.check(RealTseTask.arguments(task_settings(phase)))
            extractor = model.extractor.model
            if previous is not None:
                load_strictly(extractor, previous.state_dict(), "the weights to start from do not fit")
            if not options.dry_run:
                model.objective.load_networks()
                if previous is None:
                    models.load_pretrained_parts(extractor)
        except InputError as error:
            raise InputError(": ".join(filter(None, (source, phase.folder, str(error))))) from error
        previous = extractor


def _check_devices(options: Options) -> None:
    if launcher("cuda_cmd"):
        return
    if options.ngpu and options.num_nodes > 1:
        raise InputError("--num_nodes with GPUs needs Slurm; see cmd.sh")
    if options.ngpu and options.ngpu > (found := torch.cuda.device_count()):
        raise InputError(f"--ngpu {options.ngpu}: torch finds {found} GPUs here")


def _import_weights(model: str, folder: Path) -> Path:
    """Write any model that `ExtractSpeech` reads as a flat file, for every rank to load."""
    # Into an open file, torch writes the same bytes each time; into a path, it adds the path's name.
    with atomic(folder / MODEL) as draft, draft.open("wb") as file:
        torch.save(load_extractor(model).state_dict(prefix=WEIGHT_PREFIX), file)
    for head in Path(model).glob("speaker_head.pt"):
        _copy(head, folder)
    return folder / MODEL


def _copy(path: Path, folder: Path) -> None:
    with atomic(folder / path.name) as draft:
        shutil.copyfile(path, draft)


def _train_share(settings: dict[str, Any], job: int, jobs: int) -> None:
    from espnet2_realtse.training import RealTseTask

    ranks = {"dist_rank": job, "dist_world_size": jobs} if jobs > 1 else {}
    RealTseTask.main(RealTseTask.arguments(settings | ranks))


def _launch(settings: dict[str, Any], folder: Path, options: Options) -> None:
    """ESPnet starts a process for each GPU of a node. The nodes are srun's tasks, or else local jobs."""
    prefix = launcher("cuda_cmd", options.ngpu, options.num_nodes)
    meeting_point = folder.absolute() / f".ranks-{secrets.token_hex(6)}"
    settings |= {"ngpu": options.ngpu, "multiprocessing_distributed": True}
    if options.ranks > 1:
        settings |= {
            "dist_backend": "nccl" if options.ngpu else "gloo",
            "dist_init_method": f"file://{meeting_point}",
            "dist_launcher": "slurm" if prefix and options.num_nodes > 1 else None,
        }
    try:
        jobs = 1 if prefix else options.num_nodes
        run_jobs(functools.partial(_train_share, settings), jobs, prefix, folder / "train", options)
    finally:
        meeting_point.unlink(missing_ok=True)


def train(exp: Path, phases: Sequence[Phase], data: Data) -> None:
    options, config = data.options, data.config
    sources = folders_of(data.sources(options.train_set))
    weights = _import_weights(config.init_model, exp / "initial") if config.init_model else None
    validation = [data.validation_pairs(phase.config) for phase in phases]
    for phase, pairs in zip(phases, validation, strict=True):
        folder = exp / phase.folder
        inputs = {
            "training data": data.digest(options.train_set),
            "validation data": data.digest(options.valid_set),
            "cleaned audio": fingerprint(sources),
            **({"initial weights": file_digest(weights)} if weights else {}),
            **{
                f"init_param {entry}": file_digest(entry.partition(":")[0])
                for entry in phase.config.init_param
            },
        }
        claim(folder, settings_of(phase, config), inputs)
        if (folder / MODEL).exists():
            log.info("%s is trained already", folder)
        else:
            (exp / MODEL).unlink(missing_ok=True)
            drop_results(exp)
            for declaration in data.folder.glob("data_used.md"):
                _copy(declaration, exp)
            log.info("Training %s; ESPnet's log is %s", folder, folder / "train.log")
            paths = {
                "output_dir": str(folder),
                "mixing": data.training_mixing(phase.config).model_dump(mode="json"),
                "train_sources": {kind: str(path) for kind, path in sources.items()},
                "valid_data": str(pairs),
                "initial_weights": weights and str(weights),
            }
            _launch(task_settings(phase) | paths, folder, options)
        weights = folder / MODEL
    if folder != exp:
        for name in ("config.yaml", "speaker_head.pt", MODEL):
            for path in folder.glob(name):
                _copy(path, exp)
