"""Rows under a header, from delimited text or a spreadsheet."""

import csv
import datetime
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from momentloc import files
from momentloc.datasets import parsing
from momentloc.errors import BlankFile, MomentlocError, first_line, require
from momentloc.progress import abridged

MAX_TITLE_ROWS = 20
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_SECONDS_UNIT = re.compile(r"(_(s|(in_)?sec(ond)?s?|time|timecode|tc|h+|mm|ss))+$")

Row = tuple[str, dict[str, str]]  # its place in the file, and its cells by column


@dataclass(frozen=True)
class Columns:
    required: tuple[str, ...]
    headings: Mapping[str, tuple[str, ...]]  # that each column may go by
    # Count only where none of a column's `headings` is present: `label` beside `sentence` is something else.
    loose_headings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def of(self, cells: Sequence[str]) -> list[str]:
        """The column that each heading names, or ""."""
        headings = [_heading(cell) for cell in cells]
        plain = [_column(heading, self.headings) for heading in headings]
        loose = [
            _column(bare, self.headings) or _column(bare, self.loose_headings)
            for bare in (_SECONDS_UNIT.sub("", heading) for heading in headings)
        ]
        return [first or ("" if second in plain else second) for first, second in zip(plain, loose, strict=True)]

    def missing(self, cells: Sequence[str]) -> list[str]:
        present = self.of(cells)
        return [column for column in self.required if column not in present]


def _heading(cell: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", cell.lower()))


def _column(heading: str, table: Mapping[str, tuple[str, ...]]) -> str:
    return next((column for column, headings in table.items() if heading in headings), "")


def read(path: Path, columns: Columns) -> Iterator[Row]:
    """The rows under the first one that names the required columns."""
    records = _sheet(path, columns) if path.suffix.lower() in SPREADSHEETS else _delimited(path, columns)
    _, headings = next(records)
    header, repeated = columns.of(headings), [_heading(cell) for cell in headings]
    for column in filter(None, header):
        same = [cell.strip() for cell, named in zip(headings, header, strict=True) if named == column]
        require(len(same) == 1, f"{path} has two columns for '{column}' ({abridged(same)}). Remove or rename one.")
    for place, cells in records:
        if "".join(cells).strip() and [_heading(cell) for cell in cells] != repeated:
            yield place, {column: cell.strip() for column, cell in zip(header, cells, strict=False) if column}


def _require_filled(path: Path, cells: Iterable[str]) -> None:
    """A spreadsheet saves cleared rows as bare separators."""
    if not any(re.search(r"[^\s,;|]", cell) for cell in cells):
        raise BlankFile(f"{path} is blank, with no header row. Check the file.")


def _choose_header(path: Path, candidates: Sequence[Sequence[str]], columns: Columns) -> int:
    missing = [columns.missing(cells) for cells in candidates]
    best = min(range(len(missing)), key=lambda index: len(missing[index]))
    if len(missing[best]) == len(columns.required):
        first = max(candidates[:4], key=len, default=[])
        wanted = ", ".join(columns.required)
        raise MomentlocError(f"{path} has no header row with the columns {wanted}; it begins {_listed(first)}.")
    require(
        not missing[best],
        f"{path} has no column for {_listed(missing[best])}. Its headings are {_listed(candidates[best])}.",
    )
    return best


def _listed(cells: Sequence[str]) -> str:
    return abridged([f"'{' '.join(cell.split())[:30]}'" for cell in cells if cell.strip()], 12) or "blank"


def _delimited(path: Path, columns: Columns) -> Iterator[tuple[str, list[str]]]:
    text = files.read_text(path)
    _require_filled(path, [text])
    lines = [f"{line}\n" for line in text.split("\n")]
    options = [(number, separator) for number in range(min(len(lines), MAX_TITLE_ROWS)) for separator in ",;\t|"]
    first, separator = options[_choose_header(path, [lines[n].split(mark) for n, mark in options], columns)]
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    header: list[str] = []
    start = first
    try:
        for cells in reader:
            end = first + reader.line_num
            header = header or columns.of(cells)
            with parsing.at(path, f"line {start + 1}"):
                if _swallows_rows(lines[start:end], cells, separator, header):
                    raise ValueError('a quote (") that opens here is never closed')
                if "".join(cells[len(header) :]).strip():
                    raise ValueError(f"more cells than headings; quote any text that holds {separator!r}")
            yield f"line {start + 1}", cells
            start = end
    except csv.Error as error:
        raise MomentlocError(f"{path}, line {start + 1}: {error}. Check that each quote is closed.") from error


def _swallows_rows(lines: Sequence[str], cells: Sequence[str], separator: str, header: Sequence[str]) -> bool:
    """A cell may rightly hold line breaks. It may not end with the file, or at another row's quote."""
    if not any("\n" in cell for cell in cells):
        return False
    try:
        list(
            csv.reader(
                [line.rstrip() + "\n" for line in lines], delimiter=separator, skipinitialspace=True, strict=True
            )
        )
    except csv.Error:
        return True
    times = [position for position, column in enumerate(header) if column in ("start", "end")]
    later = [line.split(separator) for line in lines[1:]]
    return bool(times) and any(all(_is_time(row, position) for position in times) for row in later)


def _is_time(cells: Sequence[str], position: int) -> bool:
    return position < len(cells) and bool(re.fullmatch(r"[\d:;.,]+", cells[position].strip()))


def _sheet(path: Path, columns: Columns) -> Iterator[tuple[str, list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise MomentlocError(f"Cannot read {path} as a spreadsheet: {first_line(error)}. Save it again.") from error
    _require_filled(path, (_text(cell) for rows in sheets.values() for row in rows for cell in row))
    tops = [
        (name, n, [*map(_text, row)]) for name, rows in sheets.items() for n, row in enumerate(rows[:MAX_TITLE_ROWS])
    ]
    labelled = list(dict.fromkeys(name for name, _, cells in tops if not columns.missing(cells)))
    require(len(labelled) < 2, f"{path} has labels on several sheets ({abridged(labelled)}). Put them on one.")
    name, first, _ = tops[_choose_header(path, [cells for *_, cells in tops], columns)]
    for number, row in enumerate(sheets[name][first:], first + 1):
        yield f"row {number}", [_text(cell) for cell in row]


def _text(cell: object) -> str:
    """A cell typed as a time becomes seconds; a whole number loses the ".0" that the spreadsheet never showed."""
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta):
        cell = round(cell.total_seconds(), 3)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
