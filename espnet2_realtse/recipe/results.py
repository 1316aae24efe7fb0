"""Stages 5 to 9: from a model to its outputs, scores, checks and pack."""

import functools
import logging
from dataclasses import dataclass
from pathlib import Path

from espnet2_realtse import scoring
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import fingerprint, read_json, write_json
from espnet2_realtse.inference import ExtractSpeech, extract_pairs
from espnet2_realtse.inference.fusion import FusionConfig, search_on_pairs
from espnet2_realtse.layers.precision import fine_precision
from espnet2_realtse.pairs import read_pairs
from espnet2_realtse.recipe.config import Phase
from espnet2_realtse.recipe.data import Data
from espnet2_realtse.recipe.experiment import AFTER_SCORES, MODEL, PACK, drop_results, keep_only_results_of
from espnet2_realtse.recipe.jobs import launcher, run_jobs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class System:
    """A row of the results."""

    name: str
    model: str
    outputs: Path
    """Holds a folder for each test set."""
    fusion: FusionConfig | None = None

    def __getstate__(self) -> dict[str, object]:
        """A job loads the model itself."""
        return {name: value for name, value in vars(self).items() if name != "on_cpu"}

    @functools.cached_property
    def on_cpu(self) -> ExtractSpeech:
        return self.load("cpu")

    def load(self, device: str) -> ExtractSpeech:
        # Not bfloat16: scores should not depend on the processor.
        precision = fine_precision(device)
        return ExtractSpeech.from_pretrained(
            self.model, device=device, precision=precision, fusion=self.fusion
        )


def _extract_share(systems: list[System], sets: dict[str, Path], gpu: bool, job: int, jobs: int) -> None:
    for system in systems:
        extract = system.load("cuda") if gpu else system.on_cpu
        for name, folder in sets.items():
            extract_pairs(extract, read_pairs(folder), system.outputs / name, job, jobs)


def _score_share(systems: list[System], sets: dict[str, Path], judges: str, job: int, jobs: int) -> None:
    for name, folder in sets.items():
        for system in systems:
            scoring.score(read_pairs(folder), system.outputs / name, scoring.load_judges(judges), job, jobs)


class Results:
    """A stage first does whatever the stages before it left undone or out of date."""

    def __init__(self, exp: Path, phases: list[Phase], data: Data) -> None:
        self.exp, self.phases, self.data, self.options = exp, phases, data, data.options
        self.judges = self.options.judges or data.config.judges
        last = exp / phases[-1].folder if phases else exp
        model = self.options.download_model or str(last / self.options.inference_model)
        if not (self.options.download_model or Path(model).exists()):
            raise InputError(f"{model}: no such file; run stage 4 to its end, or see --enh_exp")
        self.system = System(last.resolve().name, model, exp / "enhanced")
        self.extractor = self.system.on_cpu
        fusion = data.config.fusion
        keep_only_results_of(exp, fingerprint(self.extractor.identity(), fusion and fusion.model_dump()))
        self.extract = functools.cache(self._extract)

    def _fusion(self, config: FusionConfig) -> FusionConfig:
        if not config.search:
            return config
        pairs = self.data.validation_pairs(self.phases[-1].config if self.phases else self.data.config)
        path = self.exp / "fusion.json"
        searched = fingerprint(self.extractor.identity(), config.model_dump(), pairs)
        if not path.exists() or read_json(path)["of"] != searched:
            found = search_on_pairs(self.extractor, read_pairs(pairs), config)
            write_json(path, {"of": searched, "best": found.config.model_dump(), "ratings": found.ratings})
        best = FusionConfig.parse(read_json(path)["best"], path)
        log.info("On the validation pairs, fusion is best with w = %g and rho = %g", best.w, best.rho)
        return best

    def _extract(self) -> list[System]:
        """Stage 5. The last system is the main one."""
        folders = [self.exp / phase.folder for phase in self.phases[:-1]]
        systems = [*(System(f.name, str(f / MODEL), f / "enhanced") for f in folders), self.system]
        if fusion := self.data.config.fusion:
            name = f"{self.system.name} with fusion"
            systems.append(System(name, self.system.model, self.exp / "enhanced_fused", self._fusion(fusion)))
        gpus = int(self.options.gpu_inference)
        share = functools.partial(_extract_share, systems, self.data.test_sets(), bool(gpus))
        jobs = self.options.inference_nj or self.options.nj
        prefix = launcher("cuda_cmd" if gpus else "decode_cmd", gpus)
        run_jobs(share, jobs, prefix, self.exp / "extract", self.options)
        return systems

    def score(self) -> str:
        """Stage 6. Returns the text of `RESULTS.md`."""
        systems, sets = self.extract(), self.data.test_sets()
        if prefix := launcher("decode_cmd"):
            share = functools.partial(_score_share, systems, sets, self.judges)
            run_jobs(share, self.options.nj, prefix, self.exp / "score", self.options)
        evaluated = [
            scoring.EvaluationSet(name, read_pairs(folder), {s.name: s.outputs / name for s in systems})
            for name, folder in sets.items()
        ]
        before = [read_json(path) for path in self.exp.glob("scores.json")]
        tables = scoring.write_results(
            self.exp,
            evaluated,
            scoring.load_judges(self.judges),
            experiment=self.exp if (self.exp / "config.yaml").exists() else None,
            workers=1 if prefix else self.options.nj,
        )
        if before != [read_json(self.exp / "scores.json")] and before:
            drop_results(self.exp, AFTER_SCORES)
            tables = scoring.write_report(self.exp)
        return tables

    def verify(self) -> list[str]:
        """Stage 7, for the main system. Returns the verdicts."""
        from espnet2_realtse.scoring.audit import audit
        from espnet2_realtse.scoring.latency import measure_latency

        system = self.extract()[-1]
        if not (self.exp / "scores.json").exists():
            self.score()
        sets = {name: read_pairs(folder) for name, folder in self.data.test_sets().items()}
        first = next(iter(sets.values()))[0]
        if not (path := self.exp / "audit.json").exists():
            outputs = [(pairs, system.outputs / name) for name, pairs in sets.items()]
            write_json(path, audit(outputs, scoring.load_judges(self.judges)))
        if self.extractor.latency is None or system.fusion:
            log.info("The system is offline, so it has no latency to verify")
        elif not (path := self.exp / "latency.json").exists():
            mixture, enrollment = read_entry(first.mixture), read_entry(first.enrollment)
            declared = 1000 * self.extractor.latency
            write_json(
                path, measure_latency(self.extractor, declared, mixture=mixture, enrollment=enrollment)
            )
        scoring.write_report(self.exp)
        records = [self.exp / "latency.json", self.exp / "audit.json"]
        return [read_json(path)["summary"] for path in records if path.exists()]

    def pack(self) -> Path:
        """Stage 8."""
        from espnet2_realtse.inference import export, zoo

        results, data_used = (next(self.exp.glob(name), None) for name in ("RESULTS.md", "data_used.md"))
        zoo.pack(self.system.model, self.exp / PACK, results, data_used)
        if not (self.exp / "onnx").exists():
            export.export_onnx(self.extractor.model, self.exp / "onnx")
        return self.exp / PACK

    def upload(self) -> str:
        """Stage 9. Returns the model's address."""
        from espnet2_realtse.inference import zoo

        pack = self.exp / PACK if (self.exp / PACK).exists() else self.pack()
        return zoo.upload(pack, str(self.options.hf_repo), str(self.options.hf_license))
