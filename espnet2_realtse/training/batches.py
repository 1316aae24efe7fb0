"""Training batches mixed on the fly, and validation batches read from frozen pairs."""

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import torch
import torch.distributed as dist
from espnet2.iterators.abs_iter_factory import AbsIterFactory
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from espnet2_realtse.datadir import read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.mixing import ROUTES, Example, Mixer
from espnet2_realtse.mixing.config import Route
from espnet2_realtse.pairs import Pair, read_pairs

type NamedBatch = tuple[list[str], dict[str, Tensor]]


def collate(examples: Sequence[Example]) -> dict[str, Tensor]:
    """Pad on the right. The keys are the fields of `losses.Batch`, with `route` and `speaker`."""
    batch = {
        name: pad_sequence([torch.tensor(getattr(example, name)) for example in examples], batch_first=True)
        for name in ("mixture", "enrollment", "target", "cleaned_target")
    }
    for name in ("simulated", "has_cleaned", "target_present", "speaker"):
        batch[name] = torch.tensor([getattr(example, name) for example in examples])
    batch["lengths"] = torch.tensor([len(example.mixture) for example in examples])
    batch["enrollment_lengths"] = torch.tensor([len(example.enrollment) for example in examples])
    batch["route"] = torch.tensor([ROUTES.index(example.route) for example in examples])
    return batch


class _Batches(AbsIterFactory, Dataset):
    """Makes whole batches in worker processes, each from a list of keys, and sends them to the device."""

    def __init__(self, workers: int, device: str) -> None:
        self.workers, self.device = workers, device
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)

    def example(self, key: Any) -> tuple[str, Example]:
        raise NotImplementedError

    def __getitem__(self, keys: Sequence[Any]) -> NamedBatch | InputError:
        try:
            names, examples = zip(*map(self.example, keys), strict=True)
        except InputError as error:
            return error  # raised in a worker, it would reach the user wrapped in a traceback
        return list(names), collate(examples)

    def load(self, batches: Iterable[Sequence[Any]]) -> Generator[NamedBatch]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=batches,
            num_workers=self.workers,
            pin_memory=self.device == "cuda",
            multiprocessing_context="fork" if self.workers else None,  # shares the corpus index
            generator=torch.Generator(),  # leaves the global one alone, or a resumed run would drift
        )
        for loaded in loader:
            if isinstance(loaded, InputError):
                raise loaded
            names, batch = loaded
            yield names, {key: value.to(self.device, non_blocking=True) for key, value in batch.items()}


class MixedBatches(_Batches):
    """`batch_size` is global: the ranks share out the examples that one rank would take.

    One loader runs through all epochs, so its workers start once and read ahead during validation.
    """

    def __init__(
        self, mixer: Mixer, batch_size: int, batches_per_epoch: int, workers: int, device: str
    ) -> None:
        super().__init__(workers, device)
        self.mixer, self.batch_size, self.batches_per_epoch = mixer, batch_size, batches_per_epoch
        self._stream: Generator[NamedBatch] | None = None

    def example(self, key: tuple[int, int]) -> tuple[str, Example]:
        return f"{key[0]}-{key[1]}", self.mixer.example(*key)

    def _keys(self, first_epoch: int) -> Iterator[list[tuple[int, int]]]:
        for epoch in itertools.count(first_epoch):
            for start in range(0, self.batches_per_epoch * self.batch_size, self.batch_size):
                yield [(epoch, start + index) for index in range(self.rank, self.batch_size, self.ranks)]

    def build_iter(self, epoch: int, shuffle: bool | None = None) -> Iterator[NamedBatch]:
        """Epochs are asked for in order, as ESPnet's trainer does."""
        self._stream = self._stream or self.load(self._keys(epoch))
        return itertools.islice(self._stream, self.batches_per_epoch)

    def close(self) -> None:
        """End the workers."""
        if self._stream:
            self._stream.close()


class FrozenBatches(_Batches):
    """Only mixtures of one length share a batch: padding would change an offline model's output."""

    def __init__(self, folder: Path, batch_size: int, workers: int, device: str) -> None:
        super().__init__(workers, device)
        pairs = sorted(read_pairs(folder)[self.rank :: self.ranks], key=lambda pair: pair.duration)
        self._batches = [
            batch
            for _, alike in itertools.groupby(pairs, lambda pair: pair.duration)
            for batch in itertools.batched(alike, max(batch_size // self.ranks, 1))
        ]

    def example(self, key: Pair) -> tuple[str, Example]:
        assert key.target is not None
        target = read_entry(key.target)
        # A frozen pair has one target, and every loss is taken against it.
        return key.id, Example(
            mixture=read_entry(key.mixture),
            enrollment=read_entry(key.enrollment),
            target=target,
            cleaned_target=target,
            route=cast(Route, key.dataset),
            has_cleaned=False,
            target_present=True,
            speaker=-1,
            drawn={},
        )

    def build_iter(self, epoch: int, shuffle: bool | None = None) -> Iterator[NamedBatch]:
        return self.load(self._batches)
