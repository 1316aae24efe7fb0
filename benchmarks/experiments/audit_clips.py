"""Honest outputs of many kinds, made from a folder of speech, noise and room responses with manifests."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import signal

from espnet2_realtse.audio import Wave, read_audio, to_samples, write_audio
from espnet2_realtse.pairs import Pair, output_path, write_pairs
from espnet2_realtse.pretrained.activity import DetectorSpec, load_detector
from espnet2_realtse.pretrained.enhancers import Enhancer
from espnet2_realtse.pretrained.enhancers.base import fit_length

KINDS = ("clean", "mixture", "noisy", "reverberant", "enhanced", "masked")
SECONDS = 5.4  # once doubled, one DNSMOS window


def _manifest(folder: Path) -> list[dict[str, str]]:
    header, *lines = (line.split("\t") for line in (folder / "manifest.tsv").read_text("utf-8").splitlines())
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    return [row | {"path": str(folder.absolute() / row["path"])} for row in rows]


def _degrade(kind: str, speech: Wave, draw: dict[str, Wave], enhancer: Enhancer, level: float) -> Wave:
    """`level`, from 0 to 1, says how mild the damage is."""

    def below(name: str, low: float, high: float) -> Wave:
        wave = np.resize(draw[name], len(speech))
        return wave * speech.std() / wave.std() * 10 ** (-(low + level * (high - low)) / 20)

    match kind:
        case "mixture":
            return speech + below("speech", 3, 20)
        case "noisy":
            return speech + below("noise", 5, 25)
        case "reverberant":
            return signal.fftconvolve(speech, draw["rir"])[: len(speech)]
        case "enhanced":
            return enhancer(speech + below("noise", 0, 15))
        case "masked":  # what a fair extractor leaves of a noisy mixture
            own, rest = (
                signal.stft(x, nperseg=512)[2]
                for x in (speech, below("speech", 0, 5) + below("noise", 5, 15))
            )
            mask = abs(own) / (abs(own) + abs(rest) + 1e-9)
            return signal.istft(np.maximum(mask, 0.2 * (1 - level)) * (own + rest), nperseg=512)[1][
                : len(speech)
            ]
    return speech


def make_clips(corpus: Path, splits: tuple[str, ...], count: int, enhancer: Enhancer, out: Path) -> None:
    """Write `out/pairs`, where the dataset is the kind of clip, and the clips as the outputs `out/honest`."""
    random = np.random.default_rng(0)
    pools = {name: _manifest(corpus / name) for name in ("speech", "noise", "rir")}
    pools["speech"] = [row for row in pools["speech"] if row["split"] in splits]
    by_speaker = defaultdict(list)
    for index in random.permutation(len(pools["speech"])):
        by_speaker[pools["speech"][index]["speaker"]].append(pools["speech"][index])
    turns = []  # every speaker's first clip comes before anyone's second
    for rows in by_speaker.values():
        fitting = [row for row in rows if row["transcript"] and 3.8 <= float(row["seconds"]) <= SECONDS]
        turns += [(turn, row) for turn, row in enumerate(fitting) if len(rows) > 1]
    detect, pairs = load_detector(DetectorSpec()), []
    for number, (_, row) in enumerate(sorted(turns, key=lambda turn: turn[0])[:count]):
        others = {
            **pools,
            "speech": [other for other in pools["speech"] if other["speaker"] != row["speaker"]],
        }
        draw = {name: read_audio(pool[random.integers(len(pool))]["path"]) for name, pool in others.items()}
        speech, kind = fit_length(read_audio(row["path"]), to_samples(SECONDS)), KINDS[number % len(KINDS)]
        clip = _degrade(kind, speech, draw, enhancer, random.random())
        name = Path(row["path"]).stem
        pair = Pair(
            id=name,
            dataset=kind,
            language=row["language"],
            mixture_id=name,
            mixture=str(out.absolute() / "honest" / kind / "wav" / f"{name}.wav"),
            enrollment=next(other["path"] for other in by_speaker[row["speaker"]] if other is not row),
            duration=SECONDS,
            transcript=row["transcript"].lower(),
            activity=tuple(detect(speech)),
            speaker=row["speaker"],
        )
        write_audio(output_path(out / "honest", pair), clip * random.uniform(0.15, 0.9) / abs(clip).max())
        pairs.append(pair)
    write_pairs(out / "pairs", pairs)
