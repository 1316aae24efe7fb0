"""Stage 3: examples written out as a pair directory, so that every model meets the same ones."""

from itertools import combinations
from pathlib import Path

import numpy as np
from tqdm import tqdm

from espnet2_realtse import spans
from espnet2_realtse.audio import SAMPLE_RATE, write_audio
from espnet2_realtse.datadir import Sources, optional_table
from espnet2_realtse.files import atomic, write_json
from espnet2_realtse.meetings import read_recordings
from espnet2_realtse.mixing.config import MixingConfig, Route
from espnet2_realtse.mixing.example import Example
from espnet2_realtse.mixing.mixer import Mixer, needs
from espnet2_realtse.pairs import Pair, write_pairs
from espnet2_realtse.pairs.pair import language_code, language_of_text

TRANSCRIPT_TRIES = 10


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


def freeze_pairs(
    config: MixingConfig, sources: Sources, out: Path, count: int, seed: int, whole_utterances: bool
) -> None:
    """Write `count` pairs in which the target speaks, in their own voice. They replace the folder `out`.

    With `whole_utterances`, each target is uncut, and one with a transcript is preferred.
    """
    out = out.absolute()
    config = config.model_copy(update={"speed_factors": (1.0,)})
    mixer, annotations = Mixer(config, sources, seed), _Annotations(config, sources)
    pairs, drawn = [], {}
    with atomic(out) as draft:
        for index, route in enumerate(tqdm(_routes(config, count), out.name, unit="pair", delay=2)):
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
