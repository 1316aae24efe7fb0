"""The user's own speech, noise and room responses: a folder, a manifest or a Kaldi data directory."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from espnet2_realtse.corpora.listing import absolute, stem, walk
from espnet2_realtse.corpora.records import SPLITS, Clip, Corpus, Word
from espnet2_realtse.corpora.splits import split_named
from espnet2_realtse.datadir import check_format, optional_table, read_table, table_rows
from espnet2_realtse.errors import InputError
from espnet2_realtse.pairs.kaldi import locate_entry
from espnet2_realtse.pairs.pair import language_code, language_of_text
from espnet2_realtse.tables import read_rows, to_number

MANIFESTS = ("manifest.tsv", "manifest.csv")


def find_manifest(path: Path) -> Path | None:
    """`path` itself if it is a file, or else the manifest in it."""
    return next((file for file in (path, *(path / name for name in MANIFESTS)) if file.is_file()), None)


def listed_path(cell: str, table: Path) -> str:
    """A path in a user's table starts at the table's folder, and may be written as on Windows."""
    if cell.endswith("|"):  # in wav.scp it would be run
        raise InputError(f"{table}: {cell!r} is a command; list files here, or name a Kaldi data directory")
    return absolute(cell.replace("\\", "/"), table.parent)


def _top_folder(cell: str) -> str:
    path = PureWindowsPath(cell)  # it takes either kind of slash
    return "" if path.anchor else "".join(path.parent.parts[:1])


def language_of(name: str, text: str, source: object) -> str:
    """The language decides how words are counted, so a misspelt one must not pass."""
    code = language_code(name) if name else language_of_text(text)
    if not re.fullmatch("[a-z]{2,3}", code):
        raise InputError(f"{source}: {name!r} is not a language code, such as en or zh")
    return code


def read_manifest(path: Path, corpus: Corpus, required: Sequence[str]) -> list[Clip]:
    clips: dict[str, Clip] = {}
    splits: dict[str, str | None] = {"": None}
    for row in read_rows(path, required):
        if empty := [column for column in required if not row[column]]:
            corpus.leave_out(f"{path}: the row of {next(filter(None, row.values()), '')} has no {empty[0]}")
            continue
        label = row.get("split") or row.get("set") or row.get("subset") or row.get("partition", "")
        if label not in splits and not splits.setdefault(label, split_named(label)):
            raise InputError(f"{path}: {row['path']} has the split {label!r}; use {', '.join(SPLITS)}")
        entry, text = listed_path(row["path"], path), row.get("transcript") or row.get("text", "")
        language = language_of(row.get("language", ""), text, path) if text or row.get("language") else ""
        clip = Clip(entry, stem(entry), row.get("speaker", ""), language, text, splits[label])
        clip.part = row.get("corpus") or _top_folder(row["path"])
        if (first := clips.setdefault(entry, clip)) is not clip:
            if (first.speaker, first.split) != (clip.speaker, clip.split):
                raise InputError(f"{path}: {row['path']} is listed twice, with another speaker or split")
            corpus.leave_out(f"{path}: {row['path']} is listed twice")
    return list(clips.values())


def walk_splits(root: Path) -> list[tuple[str, list[str], str | None]]:
    """List (path, parts, split) of each audio file. If all top folders name splits, they give the split."""
    files = list(walk(root))
    splits = {top: split_named(top) for top in {parts[0] for _, parts in files if len(parts) > 1}}
    if not all(splits.values()):
        return [(path, parts, None) for path, parts in files]
    return [(path, parts[1:] or parts, splits.get(parts[0])) for path, parts in files]


def read_wav_scp(folder: Path) -> dict[str, str]:
    check_format(folder)
    return {
        key: entry if entry.endswith("|") else absolute(locate_entry(entry, folder))
        for key, entry in read_table(folder / "wav.scp").items()
    }


def _read_kaldi(folder: Path, corpus: Corpus, speakers: dict[str, str] | None) -> list[Clip]:
    if (folder / "segments").exists():
        raise InputError(f"{folder}: has segments; name whole recordings with turns in OWN_MEETINGS")
    texts, languages = optional_table(folder / "text"), optional_table(folder / "utt2lang")
    clips = []
    for key, entry in read_wav_scp(folder).items():
        speaker, text = (speakers or {}).get(key, ""), texts.get(key, "")
        if speakers is not None and not speaker:
            corpus.leave_out(f"{folder / 'utt2spk'}: has no speaker for {key}")
        else:
            clips.append(Clip(entry, key, speaker, language_of(languages.get(key, ""), text, folder), text))
    return clips


def _read_speaker_folders(root: Path, corpus: Corpus) -> list[Clip]:
    clips = []
    for path, (speaker, *below), split in walk_splits(root):
        if below:
            clips.append(Clip(path, "_".join((*below[:-1], stem(path))), speaker, split=split))
        else:
            corpus.leave_out(f"{path}: is not in a speaker's folder")
    return clips


def _add_word_times(clips: Sequence[Clip], path: Path) -> None:
    words = defaultdict(list)
    for name, value in table_rows(path):
        if name.startswith(";;"):
            continue
        if len(fields := value.split()) < 4:
            raise InputError(f"{path}: {name}: expected 'name channel start duration word'")
        start, duration = (to_number(cell, f"{path}: {name}") for cell in fields[1:3])
        words[name].append(Word(start, start + duration, fields[3]))
    counts = Counter(clip.name for clip in clips)
    for clip in clips:
        if clip.name in words:
            if counts[clip.name] > 1:
                raise InputError(f"{path}: {clip.name} is the name of several files; give each its own")
            clip.words = sorted(words[clip.name])


def own_corpus(name: str, contents: str, path: Path) -> Corpus:
    title = f"Demo {contents}" if name == "demo" else f"Own {contents} {name.removeprefix('own')}".strip()
    return Corpus(name, title, path.parent if path.is_file() else path)


def read_own_speech(path: Path, name: str) -> Corpus:
    corpus = own_corpus(name, "speech", path)
    if manifest := find_manifest(path):
        corpus.speech = read_manifest(manifest, corpus, ("path", "speaker"))
    elif (path / "wav.scp").exists():
        corpus.speech = _read_kaldi(path, corpus, read_table(path / "utt2spk"))
    else:
        corpus.speech = _read_speaker_folders(path, corpus)
    if (corpus.root / "words.ctm").exists():
        _add_word_times(corpus.speech, corpus.root / "words.ctm")
    return corpus


def _read_sounds(path: Path, corpus: Corpus) -> list[Clip]:
    if manifest := find_manifest(path):
        return [Clip(c.entry, c.name, split=c.split) for c in read_manifest(manifest, corpus, ("path",))]
    if (path / "wav.scp").exists():
        return _read_kaldi(path, corpus, None)
    return [
        Clip(file, "_".join((*parts[:-1], stem(file))), split=split)
        for file, parts, split in walk_splits(path)
    ]


def read_own_noise(path: Path, name: str) -> Corpus:
    corpus = own_corpus(name, "noise", path)
    corpus.noise = _read_sounds(path, corpus)
    return corpus


def read_own_rir(path: Path, name: str) -> Corpus:
    corpus = own_corpus(name, "room responses", path)
    corpus.rir = _read_sounds(path, corpus)
    return corpus
