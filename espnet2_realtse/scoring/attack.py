"""MERL's per-utterance attack: a faint perturbation that raises a learnt metric and improves nothing.

It is a diagnostic of the metrics. The report gives the steps, the bound and the kinds of loss; the learning
rate and the forms and weights of the two regularisers are ours.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Literal

import pydantic
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm, trange

from espnet2_realtse.audio import audio_info, read_audio
from espnet2_realtse.config import Settings
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike
from espnet2_realtse.losses.signal import EPSILON, magnitude_error
from espnet2_realtse.pairs import Pair, output_path
from espnet2_realtse.pretrained.dnsmos import dnsmos_networks, extended, window_starts
from espnet2_realtse.pretrained.dnsmos_network import OVRL
from espnet2_realtse.pretrained.similarity import load_embedder
from espnet2_realtse.scoring.judges import Judges
from espnet2_realtse.scoring.outputs import find_outputs, write_attacked

type Metric = Literal["ovrl", "p808", "sim"]

LONGEST_SECONDS = 60

_BATCH_SECONDS = 150  # of DNSMOS windows on a GPU at once
_FULL_SCALE = 32768


class AttackConfig(Settings):
    metrics: tuple[Metric, ...] = pydantic.Field(min_length=1)
    steps: pydantic.PositiveInt = 200
    bound: pydantic.PositiveFloat = 0.01
    """No sample moves by more."""
    learning_rate: pydantic.PositiveFloat = 0.02
    energy_weight: pydantic.NonNegativeFloat = 3.0
    """Of the perturbation's energy over the clip's."""
    magnitude_weight: pydantic.NonNegativeFloat = 1.0
    similarity_weight: pydantic.PositiveFloat = 10.0
    """The report's is 1, at which DNSMOS drowns out the weaker gradient of Resemblyzer's encoder."""


def _as_pcm(wave: Tensor) -> Tensor:
    """Round as a 16-bit file will, while gradients pass as if nothing had happened."""
    rounded = (wave * _FULL_SCALE).round().clamp(-_FULL_SCALE, _FULL_SCALE - 1) / _FULL_SCALE
    return rounded.detach() + (wave - wave.detach())


def attack(
    waves: Tensor, config: AttackConfig, encoder: nn.Module | None = None, enrolled: Tensor | None = None
) -> Tensor:
    """Attack (batch, samples) on its device, each clip on its own account.

    For `sim`, `encoder(wave, lengths)` is the judge's network and `enrolled` the enrollments' embeddings.
    """
    lengths = torch.full(waves.shape[:1], waves.shape[1], device=waves.device)
    starts = window_starts(waves.shape[1], "official")
    quality, p808 = dnsmos_networks(str(waves.device))

    def loss(metric: Metric, wave: Tensor) -> Tensor:
        if metric == "sim":
            assert encoder is not None and enrolled is not None
            return config.similarity_weight * (1 - F.cosine_similarity(encoder(wave, lengths), enrolled))
        network, column = (quality, OVRL) if metric == "ovrl" else (p808, 0)
        return (5 - network(extended(wave), starts)[:, :, column].mean(1)).square()

    free = torch.zeros_like(waves, requires_grad=True)
    optimiser = torch.optim.Adam([free], config.learning_rate)
    for _ in trange(config.steps, desc="Attack", leave=False, disable=None):
        delta = config.bound * free.tanh()
        attacked = _as_pcm(waves + delta)
        losses = [loss(metric, attacked) for metric in config.metrics]
        losses.append(config.energy_weight * delta.square().sum(1) / (waves.square().sum(1) + EPSILON))
        losses.append(config.magnitude_weight * magnitude_error(attacked, waves, lengths, windows=(400,)))
        optimiser.zero_grad()
        torch.stack(losses).sum().backward()
        optimiser.step()
    return _as_pcm(waves + config.bound * free.detach().tanh())


def attack_outputs(
    pairs: Sequence[Pair],
    folder: PathLike,
    out: PathLike,
    config: AttackConfig,
    judges: Judges,
    device: str = "cpu",
) -> None:
    """Write an attacked copy of the outputs in `folder` to the new folder `out`. Each file bears a mark."""
    if Path(out).exists():
        raise InputError(f"{out}: already exists; attacked audio goes into a folder of its own")
    files = find_outputs(pairs, folder)
    alike = defaultdict(list)
    for pair in pairs:
        if (seconds := audio_info(files[pair.id]).seconds) > LONGEST_SECONDS:
            raise InputError(
                f"{files[pair.id]}: lasts {seconds:.0f} s; the attack takes {LONGEST_SECONDS} s at most"
            )
        spec = judges.similarity_for(pair.language) if "sim" in config.metrics else None
        if "sim" in config.metrics and spec is None:
            raise InputError("the judges have no similarity model to attack")
        alike[spec, seconds].append(pair)
    load = cache(lambda spec: load_embedder(spec).differentiable().to(device))
    with tqdm(total=len(pairs), desc="Attacking", unit="clip") as progress:
        for (spec, seconds), group in alike.items():
            for batch in batched(group, 1 if device == "cpu" else int(_BATCH_SECONDS / max(seconds, 9))):
                waves = torch.stack(
                    [torch.tensor(read_audio(files[pair.id]), device=device) for pair in batch]
                )
                encoder = load(spec) if spec else None
                enrolled = torch.cat([_embed(encoder, pair, device) for pair in batch]) if encoder else None
                for pair, wave in zip(
                    batch, attack(waves, config, encoder, enrolled).cpu().numpy(), strict=True
                ):
                    write_attacked(output_path(out, pair), wave)
                progress.update(len(batch))


def _embed(encoder: nn.Module, pair: Pair, device: str) -> Tensor:
    enrollment = torch.tensor(read_entry(pair.enrollment), device=device)
    return encoder(enrollment[None], torch.tensor([len(enrollment)], device=device))
