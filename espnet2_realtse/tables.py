"""CSV and TSV files, as people and spreadsheets save them. Every cell is read as text."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import PathLike, read_text, write_text

SEPARATORS = "\t,;|"
TITLE_LINES = 20  # the header is looked for this far down

# A spreadsheet would run a cell that starts so. An apostrophe in front keeps it text.
_FORMULA = r"[=+\-@]"
# Most TSV files have no quoting, so a quotation mark that opens a transcript is part of it. A cell is quoted
# only if the marks enclose all of it, and no tab. It may then hold line breaks.
_QUOTED = r'"(?:[^"\t]|"")*+"'
_TSV_CELL = rf"(?:{_QUOTED}(?![^\t\n])|[^\t\n]*+)"
_TSV_RECORD = re.compile(rf"{_TSV_CELL}(?:\t{_TSV_CELL})*+\n?")


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, cell) else cell


def _records(lines: Sequence[str], separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield (last line number, cells)."""
    if separator == "\t":
        number = 0
        for record in _TSV_RECORD.findall("".join(lines)):
            number += record.count("\n", 0, -1) + 1
            yield number, [_unquote(cell) for cell in record.rstrip("\n").split("\t")]
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        for cells in reader:
            yield reader.line_num, cells


def _find_header(lines: Sequence[str], required: Sequence[str], path: PathLike) -> tuple[int, str, list[str]]:
    """The line number, separator and column names of the first line that has all `required` columns."""
    candidates = [
        (number, separator, [_column_name(cell) for cell in cells])
        for number, line in enumerate(lines[:TITLE_LINES], 1)
        for separator in SEPARATORS
        for _, cells in _records([line[: csv.field_size_limit()]], separator)
        if any(map(str.strip, cells))
    ]
    if not candidates:
        raise InputError(f"{path}: is empty")
    best = max(
        candidates, key=lambda header: (len(set(required) & set(header[2])), -header[0], len(header[2]))
    )
    if missing := [name for name in required if name not in best[2]]:
        raise InputError(f"{path}: the header lacks the column {', '.join(map(repr, missing))}")
    if repeated := [name for name, count in Counter(best[2]).items() if name and count > 1]:
        raise InputError(f"{path}:{best[0]}: the column {repeated[0]!r} appears twice")
    return best


def read_rows(path: PathLike, required: Sequence[str] = ()) -> list[dict[str, str]]:
    """Read the rows under the header that has the `required` columns.

    Column names come back in lower case, with `_` for spaces. Title lines and empty rows are left out.
    """
    lines = io.StringIO(read_text(path)).readlines()
    header_line, separator, columns = _find_header(lines, required, path)
    rows, number = [], 0
    try:
        for number, cells in _records(lines[header_line:], separator, strict=True):
            cells = [re.sub(f"^'(?={_FORMULA})", "", cell.strip()) for cell in cells]
            if any(cells[len(columns) :]):
                fix = f"put quotes around text that holds {separator!r}"
                fix = "remove any tab from the text" if separator == "\t" else fix
                raise InputError(f"{path}:{header_line + number}: has more cells than the header; {fix}")
            if any(cells) and [_column_name(cell) for cell in cells] != columns:
                cells += [""] * (len(columns) - len(cells))
                rows.append({name: cell for name, cell in zip(columns, cells, strict=False) if name})
    except csv.Error as error:
        raise InputError(f"{path}:{header_line + number + 1}: not valid CSV: {error}") from error
    return rows


def to_number(cell: str, source: object) -> float:
    """Read a measurement, which has no thousands separators, so that a comma is a decimal mark.

    >>> to_number("0,25", "f"), to_number("25 %", "f"), to_number("-1e-3", "f")
    (0.25, 0.25, -0.001)
    """
    try:
        number = float(cell.removesuffix("%").replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{source}: {cell!r} is not a number")
    return number / 100 if cell.endswith("%") else number


def write_rows(path: PathLike, rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> None:
    write_text(path, format_rows(rows, columns))


def format_rows(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    """CSV text in which a spreadsheet finds no formula. An absent or None value is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        cells = map(row.get, columns)
        writer.writerow(
            f"'{c}" if isinstance(c, str) and re.match(rf"\s*{_FORMULA}", c) else c for c in cells
        )
    return text.getvalue()
