"""Stage 3: examples written out as a pair directory, so that every model meets the same ones."""

import logging
from dataclasses import astuple
from itertools import combinations
from pathlib import Path

import numpy as np
from tqdm import tqdm

from espnet2_realtse import spans
from espnet2_realtse.audio import SAMPLE_RATE, write_audio
from espnet2_realtse.datadir import Sources
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic, file_digest, fingerprint, read_text, write_json, write_text
from espnet2_realtse.meetings import optional_table, read_recordings
from espnet2_realtse.mixing.config import MixingConfig, Route
from espnet2_realtse.mixing.example import Example
from espnet2_realtse.mixing.mixer import Mixer, check_sources, needs
from espnet2_realtse.pairs import Pair, write_pairs
from espnet2_realtse.pairs.pair import language_code, language_of_text

log = logging.getLogger(__name__)

TRANSCRIPT_TRIES = 10
TRAINING_ONLY = {"speed_factors", "absent_probability", "examples_per_epoch"}


def _for_sources(config: MixingConfig, sources: Sources, out: Path) -> MixingConfig:
    """Held-out data may lack a kind that training has. Go without it, and say so, if a route remains."""
    values = config.model_dump(exclude=TRAINING_ONLY) | {"cache_megabytes": 0}
    lacking = {setting: kind for setting, kind in needs(config) if getattr(sources, kind) is None}
    for setting in lacking:
        section, key = setting.split(".")
        values[section][key] = 0
    if not any(values["routes"].values()):
        try:
            check_sources(config, sources)
        except InputError as error:
            raise InputError(f"{out}: in the held-out data, {error}") from error
    for setting, kind in lacking.items():
        log.warning("%s: made with mixing.%s at 0, since the held-out data has no %s", out, setting, kind)
    return MixingConfig.parse(values, out)


class _Annotations:
    """Looks up what the target of an example says."""

    def __init__(self, config: MixingConfig, sources: Sources) -> None:
        kinds = {kind for _, kind in needs(config)}
        self._recordings = (
            read_recordings(sources.meetings) if sources.meetings and "meetings" in kinds else {}
        )
        self._texts, self._durations, self._languages = (
            optional_table(sources.speech / name) if sources.speech and "speech" in kinds else {}
            for name in ("text", "utt2dur", "utt2lang")
        )

    def transcript(self, example: Example) -> str | None:
        """None unless the target is one whole utterance, or whole turns."""
        (name, start, end), *more = example.drawn["sources"][0]["cuts"]
        if more:
            return None
        if not example.simulated:
            return self._recordings[name].transcript(example.drawn["speaker"], start, end)
        whole = abs(end - start - float(self._durations[name])) < 1 / SAMPLE_RATE
        return (self._texts.get(name) or None) if whole else None

    def language(self, example: Example) -> str:
        name = example.drawn["sources"][0]["cuts"][0].name
        stated = self._languages.get(name) if example.simulated else self._recordings[name].language
        return language_code(stated or language_of_text(self.transcript(example) or ""))


def _overlap_ratio(example: Example) -> float:
    """The share of the mixture in which several people speak."""
    activities = [spans.as_spans(source["activity"]) for source in example.drawn["sources"]]
    both = spans.join(spans.subtract(a, spans.subtract(a, b)) for a, b in combinations(activities, 2))
    return round(spans.total(spans.merge(both)) * SAMPLE_RATE / len(example.mixture), 3)


def _routes(config: MixingConfig, count: int) -> list[Route]:
    """A route for each pair, as near to the shares as `count` allows."""
    routes, bounds = list(config.shares), np.cumsum(list(config.shares.values()))
    return [routes[np.searchsorted(bounds, (index + 0.5) / count)] for index in range(count)]


def _stamp(sources: Sources, *settings: object) -> str:
    folders = [folder for folder in astuple(sources) if folder]
    tables = [path for folder in folders for path in sorted(folder.glob("[!.]*")) if path.is_file()]
    return fingerprint(*settings, [(path.name, file_digest(path)) for path in tables])


def freeze_pairs(
    config: MixingConfig, sources: Sources, out: Path, count: int, seed: int, whole_utterances: bool
) -> None:
    """Write `count` pairs in which the target speaks, unless `out` holds these very pairs already.

    With `whole_utterances`, each target is uncut, and one with a transcript is preferred.
    """
    out = out.absolute()
    config = _for_sources(config, sources, out)
    stamp = _stamp(sources, config.model_dump(), out, count, seed, whole_utterances)
    if (out / "stamp").exists() and read_text(out / "stamp") == stamp:
        log.info("%s: up to date", out)
        return
    mixer, annotations = Mixer(config, sources, seed), _Annotations(config, sources)
    pairs, drawn = [], {}
    with atomic(out) as draft:
        for index, route in enumerate(tqdm(_routes(config, count), out.name, unit="pair", disable=None)):
            rng = np.random.default_rng([seed, index])
            for _ in range(TRANSCRIPT_TRIES if whole_utterances else 1):
                example = mixer.draw(route, rng, whole=whole_utterances)
                if transcript := annotations.transcript(example) if whole_utterances else None:
                    break
            name, files = f"{route}-{index:06d}", {}
            for role in ("mixture", "enrollment", "target"):
                write_audio(draft / role / f"{name}.wav", getattr(example, role))
                files[role] = str(out / role / f"{name}.wav")
            pair = Pair(
                id=name,
                dataset=route,
                language=annotations.language(example),
                mixture_id=name,
                mixture=files["mixture"],
                enrollment=files["enrollment"],
                target=files["target"],
                duration=len(example.mixture) / SAMPLE_RATE,
                transcript=transcript,
                activity=tuple(
                    (round(a, 3), round(b, 3)) for a, b in example.drawn["sources"][0]["activity"]
                ),
                overlap_ratio=_overlap_ratio(example),
                speaker_count=len(example.drawn["sources"]),
                speaker=example.drawn["speaker"],
            )
            pairs.append(pair)
            drawn[name] = example.drawn
        write_pairs(draft, pairs)
        write_json(draft / "drawn.json", drawn)
        write_text(draft / "stamp", stamp)
