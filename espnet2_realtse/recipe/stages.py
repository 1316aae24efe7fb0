"""Choosing the config and the experiment, checking all that can be checked, and running the stages."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import yaml

from espnet2_realtse import corpora, models, scoring
from espnet2_realtse.config import load_yaml, merge
from espnet2_realtse.corpora.variables import locate
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import fingerprint, write_text
from espnet2_realtse.inference import loading
from espnet2_realtse.pairs import read_pairs
from espnet2_realtse.pretrained.enhancers import EnhancerConfig, load_enhancer
from espnet2_realtse.pretrained.packs import unpacked
from espnet2_realtse.recipe.config import Config, Phase, read_phases
from espnet2_realtse.recipe.data import Data, read_db
from espnet2_realtse.recipe.experiment import MODEL, check_settings, locked
from espnet2_realtse.recipe.options import Options
from espnet2_realtse.recipe.results import Results
from espnet2_realtse.recipe.train import check_phases, train

log = logging.getLogger(__name__)

TITLES = {
    1: "prepare the corpora",
    2: "clean the targets",
    3: "freeze the validation and test pairs",
    4: "train",
    5: "extract",
    6: "score",
    7: "verify the latency and audit the metrics",
    8: "export and pack",
    9: "upload",
}
SAVED_CONFIG = "recipe.yaml"


def _on_demo_corpus(options: Options) -> bool:
    if 1 not in options.stages:
        return (options.datadir / "is_demo").exists()
    db = read_db(options)
    return not any(db[name] for name in corpora.LOCATIONS)


def _config_path(options: Options) -> Path | None:
    """None for a model that comes without a training config."""
    if options.enh_config or options.download_model:
        return options.enh_config
    if options.enh_exp and 4 not in options.stages and (options.enh_exp / "config.yaml").exists():
        return next(options.enh_exp.glob(SAVED_CONFIG), None)
    conf = Path(os.environ.get("REALTSE_CONF", "conf"))
    if _on_demo_corpus(options):
        path, reason = conf / "tuning/train_demo.yaml", "the demo corpus"
    elif options.ngpu:
        path, reason = conf / "train.yaml", "real corpora and GPUs"
    else:
        path, reason = conf / "tuning/train_small.yaml", "real corpora without a GPU"
    log.info("Using %s, the default for %s. --enh_config chooses another.", path, reason)
    return path


def _experiment_folder(options: Options, config_path: Path | None) -> Path:
    if options.enh_exp or options.enh_tag:
        return options.enh_exp or options.expdir / str(options.enh_tag)
    name = options.download_model or f"{Path(str(config_path)).stem} {options.enh_args}"
    tag = re.sub(r"[^\w.]+", "_", name).strip("_.")
    return options.expdir / (tag if len(tag) <= 80 else f"{tag[:60]}_{fingerprint(name)}")


def _adopt_architecture(values: dict[str, Any], init_model: str | None) -> dict[str, Any]:
    """A config that names no extractor fine-tunes the one of its `init_model`."""
    if not init_model or values.get("extractor"):
        return values
    extractor = loading.load_extractor(init_model)
    name = next(name for name, kind in models.EXTRACTORS.items() if type(extractor) is kind)
    conf = merge(extractor.config.model_dump(mode="json"), values.get("extractor_conf", {}))
    return values | {"extractor": name, "extractor_conf": conf}


def _trained_on_metrics(model: str) -> bool:
    path = loading.locate(model)
    with unpacked(path) if path.suffix.lower() == ".zip" else nullcontext(path) as folder:
        if folder.name == "avg_model.pt" or models.is_wesep_folder(folder):
            return False
        config, _ = loading.model_files(folder)
        return bool(loading.read_model_config(config).get("trained_on_metrics"))


class Recipe:
    def __init__(self, options: Options, show: Callable[[str], object]) -> None:
        self.options, self.show = options, show
        path = _config_path(options)
        self.source = f"{path} with --enh_args" if options.enh_args else str(path)
        demo_defaults = {"judges": "portable"} if path is None and _on_demo_corpus(options) else {}
        values, changes = load_yaml(path) if path else demo_defaults, options.config_changes
        config = Config.parse(merge(values, changes), self.source)
        self.phases: list[Phase] = []
        if path and not options.download_model:
            values = _adopt_architecture(values, config.init_model)
            tuned = bool(config.init_model and 4 in options.stages and _trained_on_metrics(config.init_model))
            self.phases = read_phases(values, changes, self.source, tuned)
        self.saved = merge(values, changes)
        self.saved["phases"] = {  # --enh_args outranks a phase's own settings
            name: entry and merge(entry, {key: changes[key] for key in entry if key in changes})
            for name, entry in config.phases.items()
        }
        self.exp = _experiment_folder(options, path)
        self.data = Data(options, config)
        self._results: Results | None = None

    @property
    def results(self) -> Results:
        self._results = self._results or Results(self.exp, self.phases, self.data)
        return self._results

    def check(self) -> None:
        """What needs no data."""
        options, config = self.options, self.data.config
        trains = 4 in options.stages
        if 1 in options.stages:
            locate(read_db(options))
        if self.phases and max(options.stages, default=0) >= 4:
            check_settings(self.exp, self.phases, config, may_extend=trains)
        if not options.dry_run:
            self.check_judges([])
            if {2, 4} & set(options.stages) and config.targets.enhancer:
                self.check_enhancer("targets", config.targets.enhancer)
            if {5, 6} & set(options.stages) and config.fusion:
                self.check_enhancer("fusion", config.fusion.enhancer)
        if options.dry_run or (trains and not (self.exp / MODEL).exists()):
            check_phases(self.phases, config, options, self.source)

    def check_enhancer(self, key: str, config: EnhancerConfig) -> None:
        try:
            load_enhancer(config)
        except InputError as error:
            raise InputError(f"{self.source}: {key}.enhancer: {error}") from error

    def check_judges(self, test_sets: Iterable[Path]) -> None:
        """Read the test sets, and download the judges that they need."""
        pairs = [pair for folder in test_sets for pair in read_pairs(folder)]
        if 6 in self.options.stages:
            judges = scoring.load_judges(self.options.judges or self.data.config.judges)
            scoring.fetch_judges(judges, pairs)

    def check_data(self) -> None:
        """What would otherwise fail only after stage 2 or the training."""
        if 4 in self.options.stages:
            self.data.check_for_leaks()
            for phase in self.phases:
                self.data.check_mixing(phase.config)
        if {5, 6} & set(self.options.stages):
            self.check_judges(filter(None, self.data.named_test_sets().values()))

    def run(self, stage: int) -> None:
        options, data = self.options, self.data
        match stage:
            case 1:
                data.prepare()
            case 2:
                for split in (options.train_set, options.valid_set):
                    data.sources(split)
            case 3:
                for phase in [] if options.skip_train else self.phases:
                    data.validation_pairs(phase.config)
                if not options.skip_eval:
                    data.test_sets()
            case 4:
                if 6 in options.stages:
                    self.check_judges(data.test_sets().values())  # now with the pairs of stage 3
                write_text(self.exp / SAVED_CONFIG, yaml.safe_dump(self.saved, sort_keys=False))
                train(self.exp, self.phases, data)
            case 5:
                self.results.extract()
            case 6:
                self.show(self.results.score())
                self.show(f"The full report is {self.exp / 'report.html'}")
            case 7:
                self.show("\n".join(self.results.verify()))
            case 8:
                self.show(f"The pack is {self.results.pack()}, and the ONNX files are in {self.exp / 'onnx'}")
            case 9:
                self.show(f"Uploaded to {self.results.upload()}")


def run_stages(options: Options, show: Callable[[str], object]) -> None:
    """Run the stages that `options` selects. `show` is given the results."""
    recipe = Recipe(options, show)
    with ExitStack() as stack:
        if max(options.stages, default=0) >= 4 and not options.dry_run:
            stack.enter_context(locked(recipe.exp))
            for lock in (*recipe.exp.glob(".training.lock"), *recipe.exp.glob("*/.training.lock")):
                with locked(lock.parent, lock.name):
                    pass  # any job that outlived its run.sh has now ended
        recipe.check()
        if options.dry_run:
            show(f"{recipe.source} is valid")
            return
        first_after_data = next((stage for stage in options.stages if stage > 1), None)
        for stage in options.stages:
            start = time.monotonic()
            if stage == first_after_data:
                recipe.check_data()
            log.info("Stage %d: %s", stage, TITLES[stage])
            recipe.run(stage)
            log.info("Stage %d took %.0f s", stage, time.monotonic() - start)
