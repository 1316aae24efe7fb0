"""Stage 1. All that is on the disk is listed first, so a wrong path stops it before any long work."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from espnet2_realtse.corpora.checking import check_audio
from espnet2_realtse.corpora.declaration import write_declaration, write_left_out
from espnet2_realtse.corpora.demo import make_demo_corpus
from espnet2_realtse.corpora.downloads import fetch, gigabytes_needed, require_space
from espnet2_realtse.corpora.evaluation import REAL_T_GIGABYTES, Usage, download_realt, require_realt_roots
from espnet2_realtse.corpora.listing import absolute
from espnet2_realtse.corpora.pair_lists import ListedPair, read_pair_list, render_pair_list
from espnet2_realtse.corpora.records import Corpus, Variables
from espnet2_realtse.corpora.splits import assign_splits, screen
from espnet2_realtse.corpora.variables import OWN, PUBLIC, locate
from espnet2_realtse.corpora.writing import FOLDERS, check_replaceable, write_directories
from espnet2_realtse.datadir import write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import write_text

logger = logging.getLogger(__name__)


def _read_on_disk(paths: dict[str, list[Path]], db: Variables) -> list[Corpus]:
    corpora = [public.read(root, db) for variable, public in PUBLIC.items() for root in paths[variable]]
    for variable, own in OWN.items():
        corpora += [own.read(path, f"own{n if n > 1 else ''}") for n, path in enumerate(paths[variable], 1)]
    return corpora


def _download(wanted: Sequence[str], db: Variables, downloads: Path) -> dict[str, Path]:
    """Fetch what is still missing, if all of it fits. Return the folder of each variable."""
    folders = {variable: downloads / variable.lower() for variable in wanted}
    plan = [
        (item, target)
        for variable, public in PUBLIC.items()
        if variable in wanted and public.downloads
        for item in public.downloads(db)
        if not (target := folders[variable] / item.path).exists()
    ]
    realt_is_pending = "REAL_T" in wanted and not (folders["REAL_T"] / ".complete").exists()
    if plan or realt_is_pending:
        gigabytes = gigabytes_needed(plan) + REAL_T_GIGABYTES * realt_is_pending
        require_space(downloads, gigabytes, f"Downloading {', '.join(wanted)}")
    for item, target in tqdm(plan, "Downloading", unit="file", delay=2):
        fetch(item, target)
    if realt_is_pending:
        download_realt(folders["REAL_T"])
        write_text(folders["REAL_T"] / ".complete", "")
    return folders


class _TestSets:
    """The named test sets, gathered before anything is rendered."""

    def __init__(self, data: Path) -> None:
        self.data = data
        self.folders: dict[str, Path] = {}
        self.lists: dict[str, list[ListedPair]] = {}
        self.usage = Usage()

    def _new_name(self, wish: str, source: Path) -> str:
        name = re.sub(r"[^\w.-]+", "_", wish).lstrip(".")
        if name in self.folders:
            raise InputError(f"{source}: another test set is called {name}; rename one of them")
        return name

    def add_folder(self, folder: Path) -> None:
        if folder not in self.folders.values():
            name = self._new_name(folder.name, folder)
            self.usage.add_set(name, folder)
            self.folders[name] = folder

    def add_list(self, path: Path, corpora: Sequence[Corpus]) -> None:
        # The folder lies among the splits, whose names it must not take.
        is_taken = path.stem in (*FOLDERS, "local", "test_sets", "is_demo")
        name = self._new_name(f"{path.stem}_pairs" if is_taken else path.stem, path)
        check_replaceable(self.data / name)
        known = {clip.entry: clip for corpus in corpora for clip in corpus.speech}
        self.lists[name], self.folders[name] = read_pair_list(path, known), self.data / name
        self.usage.add_files(name, (file for pair in self.lists[name] for file in pair.files))


def _require_training_data(corpora: Sequence[Corpus], left_out: Path) -> None:
    spoken = [item for corpus in corpora for items in (corpus.speech, corpus.meetings) for item in items]
    splits = {item.split for item in spoken}
    if "train" not in splits:
        raise InputError(f"db.sh names no speech or meetings that may be trained on; see {left_out}")
    if "dev" not in splits:
        raise InputError("db.sh names too little to validate on; it takes four speakers, or two meetings")


def prepare(db: Variables, data: Path, downloads: Path) -> None:
    """Write the data directories for the corpora that `db`, the variables of db.sh, names."""
    data, downloads = Path(absolute(str(data))), Path(absolute(str(downloads)))
    paths, wanted = locate(db)
    for name in FOLDERS:
        check_replaceable(data / name)
    if is_demo := not (wanted or any(paths.values())):
        logger.info("db.sh names no corpus, so the recipe runs on a demo corpus of synthetic speech")
        demo = make_demo_corpus(data / "local" / "demo")
        corpora = [own.read(demo / own.folder, "demo") for own in OWN.values()]
    else:
        corpora = _read_on_disk(paths, db)
    for corpus in corpora:
        corpus.require_contents()
    tests = _TestSets(data)
    for path in paths["TEST_PAIRS"]:
        tests.add_folder(path) if path.is_dir() else tests.add_list(path, corpora)
    for root in (root for path in paths["REAL_T"] for root in require_realt_roots(path)):
        tests.add_folder(root)

    for variable, folder in _download(wanted, db, downloads).items():
        if variable in PUBLIC:
            corpora.append(PUBLIC[variable].read(folder, db))
        else:
            for root in require_realt_roots(folder):
                tests.add_folder(root)

    try:
        for corpus in corpora:
            screen(corpus, tests.usage)
        for corpus in corpora:
            if corpus.meetings or any(corpus.clip_lists):
                check_audio(corpus, data / "local" / "durations", downloads / "transcoded")
                corpus.require_contents()
        assign_splits(corpora, has_test_set=bool(tests.folders))
    finally:
        write_left_out(corpora, data / "left_out.txt")
    if corpora:  # test sets alone are enough to score a trained model
        _require_training_data(corpora, data / "left_out.txt")

    for name, listed in tests.lists.items():
        render_pair_list(listed, tests.folders[name])
    write_directories(corpora, data)
    write_table(data / "test_sets", tests.folders)
    write_declaration(corpora, tests.folders, data / "data_used.md")
    if is_demo:
        write_text(data / "is_demo", "")
    else:
        (data / "is_demo").unlink(missing_ok=True)
