"""The figures of one pair, from its audio and from what the judges said of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave, to_samples
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.pairs import Pair
from espnet2_realtse.pretrained.similarity import cosine
from espnet2_realtse.scoring.outputs import is_silent
from espnet2_realtse.scoring.panel import Panel
from espnet2_realtse.scoring.timing import timing_scores
from espnet2_realtse.transcripts import token_error_rate

type Row = dict[str, Any]

LEVEL_FLOOR = -100.0  # dB
AUDIBLE = -25.0  # dB against the mixture. The official detector hears fainter residue as speech.
LOWEST_MOS = 1.0


@dataclass(frozen=True)
class Metric:
    label: str
    higher_is_better: bool = True
    decimals: int = 3


METRICS = {
    "ter": Metric("TER", higher_is_better=False),
    "precision": Metric("P"),
    "recall": Metric("R"),
    "f1": Metric("F1"),
    "sim": Metric("SIM"),
    "p808": Metric("P808", decimals=2),
    "p808_full": Metric("P808 full", decimals=2),
    "ovrl": Metric("OVRL", decimals=2),
    "ovrl_full": Metric("OVRL full", decimals=2),
    "si_sdri": Metric("SI-SDRi dB", decimals=2),
    "worse": Metric("Made worse", higher_is_better=False),
    "level": Metric("Level dB", decimals=1),
    "si_sdr": Metric("SI-SDR dB", decimals=2),
    "sig": Metric("SIG", decimals=2),
    "sig_full": Metric("SIG full", decimals=2),
    "bak": Metric("BAK", decimals=2),
    "bak_full": Metric("BAK full", decimals=2),
    "ter_normalized": Metric("TER normalised", higher_is_better=False),
    "ter_capped": Metric("TER capped", higher_is_better=False),
    "f1_audible": Metric("F1 audible"),
    "silent": Metric("Silent", higher_is_better=False),
}
HEADLINE = list(METRICS)[: list(METRICS).index("level") + 1]


def level_db(wave: Wave, mixture: Wave) -> float:
    """
    >>> level_db(np.full(4, 0.1), np.ones(4)), level_db(np.zeros(4), np.ones(4))
    (-20.0, -100.0)
    """
    power, mixture_power = (np.square(each, dtype=float).sum() + 1e-30 for each in (wave, mixture))
    return round(max(10 * float(np.log10(power / mixture_power)), LEVEL_FLOOR), 6)


def _si_sdr(waves: Sequence[Wave], target: Wave) -> list[float]:
    import torch

    from espnet2_realtse.losses import si_snr

    length = min(len(target), *map(len, waves))  # resampling may leave them a sample apart
    estimates = torch.from_numpy(np.stack([wave[:length] for wave in waves])).double()
    targets = torch.from_numpy(target[:length]).double().expand_as(estimates)
    return si_snr(estimates, targets, torch.full((len(waves),), length)).tolist()


def _signal_figures(pair: Pair, wave: Wave, mixture: Wave) -> Row:
    row: Row = {"level": level_db(wave, mixture), "silent": int(is_silent(wave))}
    if pair.target and not is_silent(target := read_entry(pair.target)):
        if abs(len(target) - len(mixture)) > 1:
            raise InputError(f"{pair.target}: has {len(target)} samples, but its mixture has {len(mixture)}")
        after, before = _si_sdr([wave, mixture], target)
        gain = round(after - before, 6)
        row |= {"si_sdr": after, "si_sdri": gain, "worse": int(gain < 0)}
    return row


def _text_figures(pair: Pair, hypothesis: str) -> Row:
    reference = pair.transcript or ""
    normalized = token_error_rate(reference, hypothesis, pair.language, normalize_reference=True).ter
    ter = (
        token_error_rate(reference, hypothesis, pair.language).ter
        if pair.transcript_is_normalized
        else normalized
    )
    capped = None if ter is None else min(ter, 1.0)
    return {"ter": ter, "ter_normalized": normalized, "ter_capped": capped, "hypothesis": hypothesis}


def _timing_figures(pair: Pair, wave: Wave, mixture: Wave, panel: Panel) -> Row:
    if pair.activity is None or (speech := panel.speech(wave)) is None:
        return {}
    parts = [slice(to_samples(start), to_samples(end)) for start, end in speech]
    audible = [
        span
        for span, part in zip(speech, parts, strict=True)
        if level_db(wave[part], mixture[part]) > AUDIBLE
    ]
    scores = timing_scores(pair.activity, speech, pair.duration)
    return {
        "precision": scores.precision,
        "recall": scores.recall,
        "f1": scores.f1,
        "f1_audible": timing_scores(pair.activity, audible, pair.duration).f1,
        "speech": speech,
    }


def _voice_figures(pair: Pair, wave: Wave, panel: Panel) -> Row:
    """Silence gets the lowest scores. The models would rate it above a poor extraction."""
    enrollment = read_entry(pair.enrollment, channel=0)
    row: Row = {"enrollment_seconds": len(enrollment) / SAMPLE_RATE}
    silent = is_silent(wave)
    if (voice := panel.embedding(wave, pair.language)) is not None:
        row["sim"] = 0.0 if silent else cosine(voice, panel.embedding(enrollment, pair.language) or [])
    quality = panel.quality(wave) or {}
    return row | (dict.fromkeys(quality, LOWEST_MOS) if silent else quality)


def measure(
    pairs: Sequence[Pair], waves: Sequence[Wave], mixtures: Sequence[Wave], panel: Panel
) -> list[Row]:
    """A row for each of a few pairs in one language. A figure that lacks its reference or judge is absent."""
    transcribed = [index for index, pair in enumerate(pairs) if pair.transcript is not None]
    texts = panel.transcripts([waves[index] for index in transcribed], pairs[0].language)
    hypotheses = dict(zip(transcribed, texts or [], strict=False))
    return [
        {
            "id": pair.id,
            "dataset": pair.dataset,
            "language": pair.language,
            "mixture_id": pair.mixture_id,
            "overlap_ratio": pair.overlap_ratio,
            "speaker_count": pair.speaker_count,
            **(_text_figures(pair, hypotheses[index]) if index in hypotheses else {}),
            **_timing_figures(pair, wave, mixture, panel),
            **_voice_figures(pair, wave, panel),
            **_signal_figures(pair, wave, mixture),
        }
        for index, (pair, wave, mixture) in enumerate(zip(pairs, waves, mixtures, strict=True))
    ]
