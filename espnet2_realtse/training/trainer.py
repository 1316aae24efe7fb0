"""ESPnet's trainer with a time budget, averaged weights, safe checkpoints and our validation."""

import argparse
import dataclasses
import logging
import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from espnet2.train.reporter import Reporter, SubReporter
from espnet2.train.trainer import Trainer, TrainerOptions
from espnet2.utils.build_dataclass import build_dataclass
from filelock import FileLock
from torch import Tensor
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic
from espnet2_realtse.training import checkpoints
from espnet2_realtse.training.average import MovingAverage, batch_statistics
from espnet2_realtse.training.batches import NamedBatch
from espnet2_realtse.training.model import TrainingModel
from espnet2_realtse.training.schedule import Budget, WarmupCosine

log = logging.getLogger(__name__)

AUDIO_EXAMPLES = 4


def leads() -> bool:
    """Whether this is the rank that writes."""
    return not dist.is_initialized() or dist.get_rank() == 0


@dataclasses.dataclass
class Options(TrainerOptions):
    num_iters_per_epoch: int
    max_minutes: float | None
    ema_decay: float | None
    realtse_format: int


class Run:
    """What a run keeps beyond ESPnet's own state. It rides in the optimiser's part of the checkpoint."""

    def __init__(self, model: TrainingModel, optimizer: torch.optim.Optimizer, options: Options) -> None:
        self.model, self.optimizer, self.options = model, optimizer, options
        self.folder = Path(options.output_dir)
        steps = options.max_epoch * options.num_iters_per_epoch // options.accum_grad
        self.budget = Budget(steps, 60 * (options.max_minutes or math.inf), next(model.parameters()).device)
        self.average = MovingAverage(model.extractor, options.ema_decay) if options.ema_decay else None
        self._tensors = [
            *(self.average.spare if self.average else []),
            *(parameter.detach() for parameter in (model.speaker_head or torch.nn.Module()).parameters()),
        ]
        self.bar = tqdm(
            total=1.0,
            desc="Training",
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=5,
            disable=not leads(),
        )
        optimizer.register_state_dict_post_hook(self._save)
        optimizer.register_load_state_dict_pre_hook(self._restore)

    def _save(self, _: object, state: dict[str, Any]) -> None:
        state["realtse"] = {
            "format": self.options.realtse_format,
            "spent": (self.budget.steps, self.budget.seconds),
            "tensors": self._tensors,
        }

    def _restore(self, _: object, state: dict[str, Any]) -> None:
        saved = state.pop("realtse")
        if saved["format"] != self.options.realtse_format:
            raise InputError(f"{self.folder}: has checkpoints of format {saved['format']}; upgrade to resume")
        self.budget.steps, self.budget.seconds = saved["spent"]
        for tensor, value in zip(self._tensors, saved["tensors"], strict=True):
            tensor.copy_(value)
        self.bar.n = self.bar.last_print_n = self.bar.initial = self.budget.progress
        self.stop_if_out_of_time()

    def stop_if_out_of_time(self) -> None:
        if self.budget.out_of_time:
            self.options.patience = -1  # ESPnet's early stopping then ends the run after saving

    def swap_average(self) -> None:
        if self.average:
            self.average.swap()

    def within_budget(self, batches: Iterable[NamedBatch]) -> Iterator[NamedBatch]:
        for batch in batches:
            yield batch
            if self.budget.out_of_time:
                return

    def after_step(self, reporter: SubReporter) -> None:
        # ESPnet has just waited for the gradient norm, so reading the tally costs no further wait.
        loss = self.model.tally.report(reporter)["loss"]
        self.budget.tick(steps=1)
        if self.average:
            self.average.update(self.budget.steps)
        self.bar.set_postfix_str(f"step {self.budget.steps}, loss {loss:.2f}", refresh=False)
        self.bar.n = self.budget.progress
        self.bar.update(0)

    def finish(self) -> None:
        """Write `model.pth` last: it says that the run is complete."""
        checkpoints.offer_for_resuming(self.folder)
        if head := self.model.speaker_head:
            with atomic(self.folder / checkpoints.SPEAKER_HEAD) as draft:
                torch.save([head.weight.detach(), head.bias.detach()], draft)
        split, name, _ = self.options.best_model_criterion[0]
        with atomic(self.folder / "model.pth") as draft:
            shutil.copyfile(self.folder / f"{split}.{name}.ave.pth", draft)


class RealTseTrainer(Trainer):
    """ESPnet's `run` and `train_one_epoch` do the work. A trainer has no instance, so `_run` is its state."""

    _run: Run

    @classmethod
    def build_options(cls, args: argparse.Namespace) -> Options:
        # The model casts to bfloat16 itself: ESPnet's autocast skips the CPU, and adds a needless scaler.
        return dataclasses.replace(build_dataclass(Options, args), use_amp=False)

    @classmethod
    def run(cls, *, model: TrainingModel, trainer_options: Options, **others: Any) -> None:
        folder = Path(trainer_options.output_dir)
        with ExitStack() as stack:
            if leads():
                # A job can outlive the run.sh that started it, and so needs a lock of its own.
                stack.enter_context(FileLock(folder / ".training.lock"))
                checkpoints.offer_for_resuming(folder)
            if dist.is_initialized():
                dist.barrier()
            cls._run = run = Run(model, others["optimizers"][0], trainer_options)
            stack.callback(delattr, cls, "_run")
            stack.callback(others["train_iter_factory"].close)
            stack.enter_context(run.bar)
            stack.enter_context(logging_redirect_tqdm([logging.getLogger("espnet2_realtse")]))
            if isinstance(scheduler := others["schedulers"][0], WarmupCosine):
                scheduler.progress = lambda: run.budget.progress
            try:
                super().run(model=model, trainer_options=trainer_options, **others)
                if leads():
                    run.finish()
            except RuntimeError as error:
                if "inline_container" not in str(error):  # the source file of torch's checkpoint writer
                    raise
                raise OSError(f"{folder}: cannot write a checkpoint; free some disk and run again") from error

    @classmethod
    def resume(cls, *, reporter: Reporter, **others: Any) -> None:
        super().resume(reporter=reporter, **others)
        if leads():
            log.info("Resuming after epoch %d", reporter.get_epoch())
            # The kill may have come between the checkpoint and these links.
            for split, name, mode in cls._run.options.best_model_criterion:
                best = reporter.get_best_epoch(split, name, mode)
                checkpoints.link(cls._run.folder / f"{split}.{name}.best.pth", f"{best}epoch.pth")

    @classmethod
    def train_one_epoch(cls, *, iterator: Iterable[NamedBatch], reporter: SubReporter, **others: Any) -> bool:
        run = cls._run
        if leads():
            checkpoints.commit(run.folder)
        run.swap_average()
        with run.optimizer.register_step_post_hook(lambda *_: run.after_step(reporter)):
            diverged = super().train_one_epoch(
                iterator=run.within_budget(iterator), reporter=reporter, **others
            )
        if diverged:
            raise InputError(f"{run.folder}: no step of epoch {reporter.get_epoch()} had finite gradients")
        run.swap_average()
        return False

    @classmethod
    @torch.no_grad()
    def validate_one_epoch(cls, *, iterator: Iterable[NamedBatch], reporter: SubReporter, **_: Any) -> None:
        """Unlike ESPnet's, this counts every pair once however many ranks share them."""
        run = cls._run
        model = run.model.eval()
        if dist.is_initialized():
            for statistic in batch_statistics(model.extractor):  # rank 0's are the ones that are saved
                dist.broadcast(statistic, 0)
        examples: dict[str, tuple[Tensor, Tensor, Tensor]] = {}
        for names, batch in iterator:
            estimate = model.evaluate(**batch)[0]
            if len(examples) < AUDIO_EXAMPLES:
                examples[names[0]] = batch["mixture"][0], batch["target"][0], estimate[0]
        means = model.tally.report(reporter)
        reporter.next()
        epoch = reporter.get_epoch()
        if not math.isfinite(means["loss"]):
            raise InputError(f"{run.folder}: the validation loss of epoch {epoch} is not finite")
        run.budget.tick(steps=0)
        run.stop_if_out_of_time()
        if leads():
            log.info(
                f"Epoch {epoch}, step {run.budget.steps}: validation SI-SNR {means['si_snr']:.2f} dB "
                f"({means['si_snr_improvement']:+.2f} dB), wrong speaker {means['wrong_speaker']:.1%}"
            )
            if run.options.use_tensorboard:
                _write_audio(run.folder / "tensorboard" / "audio", examples, epoch)


def _write_audio(folder: Path, examples: dict[str, tuple[Tensor, Tensor, Tensor]], epoch: int) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder)) as writer:
        for name, (mixture, target, estimate) in examples.items():
            waves = {"estimate": estimate} | ({"mixture": mixture, "target": target} if epoch == 1 else {})
            for kind, wave in waves.items():
                writer.add_audio(f"{name}/{kind}", wave.clamp(-1, 1), epoch, SAMPLE_RATE)
