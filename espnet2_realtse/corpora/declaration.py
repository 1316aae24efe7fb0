"""What stage 1 used and what it left out, for the user and for a challenge entry."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from espnet2_realtse.corpora.records import SPLITS, Corpus
from espnet2_realtse.files import write_text

logger = logging.getLogger(__name__)

_INTRODUCTION = """\
# Data used

An entry to the REAL-TSE Challenge must declare all its data. Declare also each pretrained model that the
config names, such as a speaker encoder or an enhancer. `train` is trained on, `dev` validates, and `test`
is only scored. These are the recipe's splits, which need not be a corpus's own.

| Corpus | Folder | Split | Contents | Hours |
|---|---|---|---|---|"""


def _code(text: object) -> str:
    return "`" + " ".join(str(text).replace("`", "'").replace("|", "\\|").split()) + "`"


def _contents(corpus: Corpus, split: str) -> Iterator[tuple[str, float]]:
    """Yield (description, hours)."""
    for clips, noun in zip(corpus.clip_lists, ("utterances", "noises", "room responses"), strict=True):
        if chosen := [clip for clip in clips if clip.split == split]:
            speakers = f" of {len({clip.speaker for clip in chosen})} speakers" if chosen[0].speaker else ""
            yield f"{len(chosen)} {noun}{speakers}", sum(clip.seconds for clip in chosen) / 3600
    if lengths := [max(meeting.seconds.values()) for meeting in corpus.meetings if meeting.split == split]:
        yield f"{len(lengths)} meeting{'s' * (len(lengths) > 1)}", sum(lengths) / 3600


def write_declaration(corpora: Sequence[Corpus], test_sets: Mapping[str, Path], path: Path) -> None:
    rows, meetings = [], []
    for corpus in corpora:
        summary = []
        for split in SPLITS:
            for contents, hours in _contents(corpus, split):
                rows.append(f"| {corpus.title} | {_code(corpus.root)} | {split} | {contents} | {hours:.2f} |")
                summary.append(f"{split} {contents}")
            if names := sorted(meeting.name for meeting in corpus.meetings if meeting.split == split):
                meetings.append(f"- {corpus.title}, {split}: {', '.join(map(_code, names))}")
        logger.info("%s: %s", corpus.title, ", ".join(summary) or "nothing is left")
    lines = [_INTRODUCTION, *rows]
    sets = [f"- {_code(name)}: {_code(folder)}" for name, folder in test_sets.items()]
    for heading, items in (("Meetings", meetings), ("Test sets", sets)):
        lines += ["", f"## {heading}", "", *items] if items else []
    write_text(path, "\n".join(lines) + "\n")


def write_left_out(corpora: Sequence[Corpus], path: Path) -> None:
    lines = [f"{kind}: {' '.join(message.split())}\n" for c in corpora for kind, message in c.left_out]
    write_text(path, "".join(lines))
    for corpus in corpora:
        for kind, count in Counter(kind for kind, _ in corpus.left_out).items():
            first = next(message for other, message in corpus.left_out if other == kind)
            logger.warning("%s: %d left out as %s, such as %s", corpus.title, count, kind, first)
    if lines:
        logger.warning("%s lists all that was left out", path)
