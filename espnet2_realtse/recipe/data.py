"""Stages 1 to 3. A dump is named after the data and settings that it comes from, so none is ever stale."""

import dataclasses
import functools
import hashlib
import logging
import os
from pathlib import Path

from espnet2_realtse import corpora, mixing, targets
from espnet2_realtse.config import merge
from espnet2_realtse.datadir import Sources, check_format, is_plain_file, read_table, table_rows
from espnet2_realtse.errors import InputError, suggest
from espnet2_realtse.files import file_digest, fingerprint
from espnet2_realtse.mixing import MixingConfig
from espnet2_realtse.mixing.mixer import REMEDIES, needs
from espnet2_realtse.recipe.config import Config, PhaseConfig
from espnet2_realtse.recipe.experiment import locked
from espnet2_realtse.recipe.jobs import launcher, run_jobs
from espnet2_realtse.recipe.options import Options

log = logging.getLogger(__name__)

TEST_SPLIT = "test"
PAIRS_SEED = 20260707
_FOR_TRAINING = {
    "speed_factors",
    "voice_colour_db",
    "absent_probability",
    "examples_per_epoch",
    "cache_megabytes",
}
_SAMPLED_FILES, _SAMPLED_BYTES = 1000, 2**16


def read_db(options: Options) -> dict[str, str]:
    """The variables of `db.sh`, which `run.sh` exports, with `--local_data_opts` on top."""
    db = {name: os.environ.get(name, "") for name in corpora.VARIABLES}
    for word in options.words("local_data_opts"):
        name, equals, value = word.partition("=")
        if name not in db or not equals:
            raise InputError(f"--local_data_opts: {word!r} is not VARIABLE=value; {suggest(name, db)}")
        db[name] = value
    return db


def folders_of(sources: Sources) -> dict[str, Path]:
    return {kind: folder for kind, folder in dataclasses.asdict(sources).items() if folder}


def _digest(folder: Path) -> str:
    """Covers the tables, the size of every audio file, and a piece of up to a thousand of them."""
    check_format(folder)
    tables = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    digest = hashlib.sha256(repr([(path.name, file_digest(path)) for path in tables]).encode())
    files = [entry for _, entry in table_rows(folder / "wav.scp") if is_plain_file(entry)]
    for index, name in enumerate(files):
        size = os.stat(name).st_size  # noqa: PTH116 (a million paths)
        digest.update(size.to_bytes(8))
        if index % (len(files) // _SAMPLED_FILES + 1) == 0:
            with Path(name).open("rb") as file:
                digest.update(os.pread(file.fileno(), _SAMPLED_BYTES, size // 2))
    return digest.hexdigest()


def _fit(config: MixingConfig, sources: Sources, purpose: str) -> MixingConfig:
    """Switch off, aloud, what `sources` has no data for."""
    values = config.model_dump()
    for setting, kind in needs(config):
        if getattr(sources, kind) is None:
            log.info("For %s, mixing.%s is set to 0: %s", purpose, setting, REMEDIES[kind].partition(";")[0])
            group, key = setting.split(".")
            values = merge(values, {group: {key: 0}})
    if not any(values["routes"].values()):
        raise InputError(f"no data for {purpose} by any of the routes {', '.join(config.shares)}; see db.sh")
    return MixingConfig.parse(values, purpose)


class Data:
    """What the later stages read. Each part is made when it is first asked for, unless it is there."""

    def __init__(self, options: Options, config: Config) -> None:
        self.options, self.config = options, config
        self.folder, self.dump = options.datadir.absolute(), options.dumpdir.absolute()
        self.digest = functools.cache(self._digest)
        self.sources = functools.cache(self._sources)
        self.test_sets = functools.cache(self._test_sets)

    def prepare(self) -> None:
        with locked(self.folder):
            corpora.prepare(read_db(self.options), self.folder, self.folder.parent / "downloads")

    def raw(self, split: str) -> Sources:
        sources = Sources.of_split(self.folder, split)
        if not (sources.speech or sources.meetings):
            raise InputError(f"{self.folder / split}: no speech or meetings; see db.sh, and run stage 1")
        return sources

    def check_for_leaks(self) -> None:
        train = self.raw(self.options.train_set)
        corpora.check_trainable(train)
        corpora.check_disjoint(train, self.raw(self.options.valid_set))

    def _digest(self, split: str) -> str:
        return fingerprint({kind: _digest(folder) for kind, folder in folders_of(self.raw(split)).items()})

    def _sources(self, split: str) -> Sources:
        """Stage 2: a split with the cleaned and projected audio that the config asks for."""
        config, raw = self.config.targets, self.raw(split)
        if not (config.mirror or config.cleaning or config.projection):
            return raw
        with locked(out := self.dump / "targets"):
            share = functools.partial(targets.prepare_targets, config, raw, out)
            prefix = launcher("train_cmd") if config.device == "cpu" else launcher("cuda_cmd", gpus=1)
            run_jobs(share, self.options.nj, prefix, out / "prepare", self.options)
            return targets.collect_targets(config, raw, out)

    def check_mixing(self, phase: PhaseConfig) -> None:
        """Refuse a route without data, counting on what stage 2 will add."""
        raw = self.raw(self.options.train_set)
        projected = self.dump if self.config.targets.projection else None
        if not phase.fit_mixing_to_data:
            mixing.check_sources(phase.mixing, dataclasses.replace(raw, projected=projected))

    def training_mixing(self, phase: PhaseConfig) -> MixingConfig:
        sources = self.sources(self.options.train_set)
        return _fit(phase.mixing, sources, "training") if phase.fit_mixing_to_data else phase.mixing

    def validation_pairs(self, phase: PhaseConfig) -> Path:
        split = self.options.valid_set
        return self._freeze(split, self.sources(split), phase.validation, phase.valid_pairs, whole=False)

    def _freeze(self, split: str, sources: Sources, config: MixingConfig, count: int, whole: bool) -> Path:
        """Stage 3. Test pairs hold `whole` utterances, and validation pairs are crops, as in training."""
        # Speed-perturbed voices and absent targets are for training only.
        config = MixingConfig.parse(config.model_dump(exclude=_FOR_TRAINING), split)
        made_of = config.model_dump(), count, whole, self.digest(split), folders_of(sources)
        out = self.dump / f"{split}_{fingerprint(*made_of)}"
        with locked(out):
            if not (out / "finished").exists():
                config = _fit(config, sources, f"the {split} pairs")
                mixing.freeze_pairs(config, sources, out / "pairs", count, PAIRS_SEED, whole)
                (out / "finished").touch()
        return out / "pairs"

    def named_test_sets(self) -> dict[str, Path | None]:
        """None stands for the pairs that stage 3 mixes from the test split."""
        table = self.folder / "test_sets"
        known: dict[str, Path | None] = (
            {k: Path(v) for k, v in read_table(table).items()} if table.exists() else {}
        )
        split = Sources.of_split(self.folder, TEST_SPLIT)
        if self.config.test_pairs and (split.speech or split.meetings):
            known[TEST_SPLIT] = None
        chosen: dict[str, Path | None] = {}
        for word in self.options.words("test_sets"):
            folders = [path.absolute() for path in (self.folder / word, Path(word)) if path.is_dir()]
            if word not in known and not folders:
                raise InputError(
                    f"--test_sets: {word!r} is neither a folder nor a set; {suggest(word, known)}"
                )
            name = word if word in known else folders[0].resolve().name
            if name in chosen:
                raise InputError(f"--test_sets: two sets are named {name!r}")
            chosen[name] = known[word] if word in known else folders[0]
        if not (chosen or known):
            raise InputError(
                f"{self.folder}: has no test set; see db.sh and run stage 1, or give --test_sets"
            )
        return chosen or known

    def _test_sets(self) -> dict[str, Path]:
        # Without stage 2's audio, every experiment is tested on the same pairs.
        config, count = self.config.test_mixing, self.config.test_pairs
        return {
            name: folder or self._freeze(TEST_SPLIT, self.raw(TEST_SPLIT), config, count, whole=True)
            for name, folder in self.named_test_sets().items()
        }
