"""The judges at work. What a judge says of a sound is cached under the content of both."""

import hashlib
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from espnet2_realtse.audio import Wave
from espnet2_realtse.files import cache_dir, file_digest, fingerprint, write_text
from espnet2_realtse.pairs import Pair
from espnet2_realtse.pretrained.activity import load_detector
from espnet2_realtse.pretrained.recognizers import load_recognizer
from espnet2_realtse.pretrained.similarity import load_embedder
from espnet2_realtse.scoring.judges import Judges, Spec, fetch_judges, is_official, spec_name

# Raise this whenever a judge's code, rather than its weights, changes what it says.
CACHE_VERSION = 1


def wave_digest(wave: Wave) -> str:
    return hashlib.sha256(wave.tobytes()).hexdigest()[:32]


def remembered(judge: object, waves: Sequence[Wave], compute: Callable[[list[Wave]], list[Any]]) -> list[Any]:
    """One JSON-like verdict a wave. `compute` gets the distinct waves that the cache has none for."""
    folder = cache_dir() / "scores" / fingerprint(CACHE_VERSION, judge)
    paths = [folder / digest[:2] / f"{digest[2:]}.json" for digest in map(wave_digest, waves)]
    verdicts, unheard = {}, {}
    for path, wave in zip(paths, waves, strict=True):
        try:
            verdicts[path] = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):  # not yet judged, or cut short by a power failure
            unheard[path] = wave
    if unheard:
        for path, verdict in zip(unheard, compute(list(unheard.values())), strict=True):
            write_text(path, text := json.dumps(verdict))
            verdicts[path] = json.loads(text)  # as a later run will see it
    return [verdicts[path] for path in paths]


class Panel:
    """Threads may share it. A model is loaded when the first sound that it has not judged comes up."""

    def __init__(self, judges: Judges, pairs: Sequence[Pair]) -> None:
        self.judges = judges
        self._needed = list(dict.fromkeys(judges.needed(pairs)))
        self._identities = {
            spec: fingerprint(spec.kind, [file_digest(file) for file in files])
            for spec, files in fetch_judges(judges, pairs).items()
        }
        self._models: dict[Spec, Any] = {}
        self._loading = threading.Lock()

    def _model[S: Spec, M](self, spec: S, load: Callable[[S], M]) -> M:
        with self._loading:
            if spec not in self._models:
                self._models[spec] = load(spec)
            return self._models[spec]

    def describe(self) -> list[dict[str, Any]]:
        """Who judged what, for the results."""
        models = [
            {
                "role": role,
                "language": language,
                "name": spec_name(spec),
                "official": is_official(role, language, spec),
                "identity": self._identities[spec],
            }
            for role, language, spec in self._needed
        ]
        quality = {
            "role": "quality",
            "language": "",
            "name": "DNSMOS",
            "official": True,
            "identity": "dnsmos",
        }
        return [*models, quality] if self.judges.quality else models

    def transcripts(self, waves: Sequence[Wave], language: str) -> list[str] | None:
        if not waves or (spec := self.judges.recognizer_for(language)) is None:
            return None
        judge = self._identities[spec], language
        return remembered(judge, waves, lambda new: self._model(spec, load_recognizer)(new, language))

    def speech(self, wave: Wave) -> list[list[float]] | None:
        if (spec := self.judges.activity) is None:
            return None
        judge = self._identities[spec]
        return remembered(judge, [wave], lambda _: [self._model(spec, load_detector)(wave)])[0]

    def embedding(self, wave: Wave, language: str) -> list[float] | None:
        if (spec := self.judges.similarity_for(language)) is None:
            return None
        judge = self._identities[spec]
        return remembered(judge, [wave], lambda _: [self._model(spec, load_embedder)(wave).tolist()])[0]

    def quality(self, wave: Wave) -> dict[str, float] | None:
        """DNSMOS on the official windows, and under names that end in `_full`, on all of the clip."""
        if not self.judges.quality:
            return None
        return remembered("dnsmos", [wave], lambda _: [_quality(wave)])[0]


def _quality(wave: Wave) -> dict[str, float]:
    from espnet2_realtse.pretrained.dnsmos import dnsmos_both

    official, full = dnsmos_both(wave)
    return asdict(official) | {f"{name}_full": value for name, value in asdict(full).items()}
