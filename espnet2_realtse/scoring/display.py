"""Tables for people. The terminal, RESULTS.md and the HTML report show the same ones."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    detail: str = ""  # in smaller type, where there is such


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1  # how many columns on the left hold names rather than figures

    def markdown(self) -> str:
        """Padded, so that it also reads well as plain text.

        >>> print(Table("", ["System", "F1"], [cells("a|b", "0.5")]).markdown())
        | System |  F1 |
        |:-------|----:|
        | a\\|b   | 0.5 |
        """
        lines = [[plain(name) for name in self.header]]
        lines += [[f"{plain(cell.text)} {cell.detail}".strip() for cell in row] for row in self.rows]
        widths = [max(2, *map(_width, column)) for column in zip(*lines, strict=True)]

        def padded(column: int, text: str) -> str:
            spaces = " " * (widths[column] - _width(text))
            return f" {text}{spaces} " if column < self.labels else f" {spaces}{text} "

        rule = [f":{'-' * (w + 1)}" if c < self.labels else f"{'-' * (w + 1)}:" for c, w in enumerate(widths)]
        head, *body = ([padded(*cell) for cell in enumerate(line)] for line in lines)
        return "\n".join(f"|{'|'.join(line)}|" for line in (head, rule, *body))


def cells(*texts: object) -> list[Cell]:
    return [Cell(str(text)) for text in texts]


def plain(text: str) -> str:
    """Keep a name from acting as Markdown or HTML."""
    return re.sub(r"([\\|<>\[\]*`])", r"\\\1", " ".join(text.split()))


def paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(parts) + "\n"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
