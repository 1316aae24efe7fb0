"""ESPnet's target speaker extraction task, with our model, batches and trainer."""

import argparse
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from espnet2.iterators.abs_iter_factory import AbsIterFactory
from espnet2.tasks.abs_task import optim_classes, scheduler_classes
from espnet2.tasks.enh_tse import TargetSpeakerExtractionTask, extractor_choices
from espnet2.train.distributed_utils import DistributedOption

from espnet2_realtse import losses, models
from espnet2_realtse.datadir import Sources
from espnet2_realtse.errors import InputError
from espnet2_realtse.layers.precision import fine_precision
from espnet2_realtse.mixing import Mixer, MixingConfig
from espnet2_realtse.training import checkpoints, checks
from espnet2_realtse.training.batches import FrozenBatches, MixedBatches
from espnet2_realtse.training.model import SpeakerHead, TrainingModel
from espnet2_realtse.training.muon import Muon
from espnet2_realtse.training.plugin import register_extractors
from espnet2_realtse.training.schedule import WarmupCosine
from espnet2_realtse.training.trainer import RealTseTrainer, leads
from espnet2_realtse.weights import read_weights

scheduler_classes["warmupcosine"] = WarmupCosine


def _mixer(args: argparse.Namespace) -> Mixer:
    sources = Sources(**{name: Path(folder) for name, folder in args.train_sources.items()})
    return Mixer(MixingConfig.parse(args.mixing, "mixing"), sources, args.seed)


def _precision(args: argparse.Namespace) -> str:
    if args.use_amp:
        return "bfloat16"
    return fine_precision("cuda" if args.ngpu else "cpu") if args.use_int16 else "float32"


class RealTseTask(TargetSpeakerExtractionTask):
    """Takes the settings of `recipe.config.PhaseConfig`, and these:

    - `output_dir`, `realtse_format`, `trained_on_metrics`: the experiment folder and what its config says.
    - `train_sources`: the fields of `Sources`. `valid_data`: a pair directory.
    - `initial_weights`: a model file to start from, or None.
    """

    trainer = RealTseTrainer

    @classmethod
    def arguments(cls, settings: Mapping[str, Any]) -> argparse.Namespace:
        """ESPnet's defaults with `settings` on top: the argument of `main`."""
        args = cls.get_parser().parse_args([])
        vars(args).update(encoder="same", decoder="same", criterions=[], iterator_type="task", num_att_plot=0)
        vars(args).update(resume=True, **settings)
        return args

    @classmethod
    def check(cls, args: argparse.Namespace) -> TrainingModel:
        """Build all that needs no data, so that a wrong setting or a failed download shows at once."""
        model = cls._build(args, speakers=1)
        checks.check_freeze_param(args.freeze_param, model)
        for entry in args.init_param:
            checks.check_init_param(entry, model)
        with checks.building("optim", args.optim, [*optim_classes, "muon"]):
            (optimizer,) = cls.build_optimizers(args, model)
        if args.scheduler is not None:
            with checks.building("scheduler", args.scheduler, scheduler_classes):
                scheduler_classes[args.scheduler](optimizer, **args.scheduler_conf)
        return model

    @classmethod
    def build_optimizers(cls, args: argparse.Namespace, model: TrainingModel) -> list[torch.optim.Optimizer]:
        if args.optim == "muon":  # it needs the modules, and ESPnet hands over only their parameters
            return [Muon(model, **args.optim_conf, decay_matrices_only=args.exclude_weight_decay)]
        return super().build_optimizers(args, model)

    @classmethod
    def main_worker(cls, args: argparse.Namespace) -> None:
        """Send ESPnet's log to `train.log`, which leaves the terminal to the progress bar."""
        handler = logging.FileHandler(Path(args.output_dir) / "train.log", encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s: %(message)s"))
        handler.addFilter(lambda _: leads())
        root = logging.getLogger()
        level = root.level
        root.addHandler(handler)
        root.setLevel(logging.INFO)
        try:
            super().main_worker(args)
        finally:
            root.removeHandler(handler)
            root.setLevel(level)
            handler.close()
        if dist.is_initialized():
            dist.destroy_process_group()

    @classmethod
    def _build(cls, args: argparse.Namespace, speakers: int) -> TrainingModel:
        models.find_extractor(args.extractor, "extractor")  # imports the user's plugins
        register_extractors()
        extractor = extractor_choices.get_class(args.extractor)(1, **args.extractor_conf)
        head = None
        if args.speaker_id_weight:
            with torch.no_grad():
                cue = extractor.model.eval().enroll(torch.randn(1, 16000), torch.tensor([16000]))
            if "embedding" not in cue:
                raise InputError("speaker_id_weight: needs a speaker encoder in extractor_conf.conditioner")
            head = SpeakerHead(cue["embedding"].shape[1], max(speakers, 1))
        objective = losses.Objective(losses.LossConfig.parse(args.loss, "loss"))
        cuda_graph = args.use_cuda_graph and args.ngpu > 0 and not dist.is_initialized()
        return TrainingModel(
            extractor,
            objective,
            head,
            args.speaker_id_weight,
            _precision(args),
            args.freeze_param,
            cuda_graph,
        )

    @classmethod
    def build_model(cls, args: argparse.Namespace) -> TrainingModel:
        model = cls._build(args, _mixer(args).speaker_count if args.speaker_id_weight else 0)
        if args.initial_weights:
            model.load_state_dict(read_weights(args.initial_weights))
            # A new head would undo what the encoder has learnt, so the last run's is kept if it fits.
            path = Path(args.initial_weights).with_name(checkpoints.SPEAKER_HEAD)
            if model.speaker_head and path.exists():
                weight, bias = read_weights(path)
                if weight.shape == model.speaker_head.weight.shape:
                    model.speaker_head.weight.data, model.speaker_head.bias.data = weight, bias
        elif not (Path(args.output_dir) / checkpoints.RESUME).exists():
            models.load_pretrained_parts(model.extractor.model)
        return model

    @classmethod
    def build_iter_factory(
        cls, args: argparse.Namespace, distributed_option: DistributedOption, mode: str, kwargs: None = None
    ) -> AbsIterFactory:
        device = "cuda" if args.ngpu else "cpu"
        if mode == "train":
            return MixedBatches(
                _mixer(args), args.batch_size, args.num_iters_per_epoch, args.num_workers, device
            )
        batch_size = args.valid_batch_size or args.batch_size
        return FrozenBatches(Path(args.valid_data), batch_size, min(args.num_workers, 2), device)
