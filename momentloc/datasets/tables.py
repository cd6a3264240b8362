"""Reads the rows under a header, from delimited text or from a spreadsheet."""

import csv
import datetime
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from momentloc import files
from momentloc.datasets import parsing
from momentloc.errors import BlankFile, MomentlocError, first_line, require
from momentloc.progress import abridged

MAX_TITLE_ROWS = 20  # The header is looked for in this many rows, since titles and notes may come before it.
SEPARATORS = ",;\t|"
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_TIME_UNIT = re.compile(r"(_(s|(in_)?sec(ond)?s?|time|timecode|tc|h+|mm|ss))+$")  # As in "Start (hh:mm:ss)".

Row = tuple[str, dict[str, str]]  # Its place in the file, and its cells by column.
_RawRow = tuple[str, list[str]]  # Its place in the file, and its cells in order.


@dataclass(frozen=True)
class Columns:
    """The columns that a reader wants, and the headings that each may have in a file."""

    required: tuple[str, ...]
    headings: Mapping[str, tuple[str, ...]]
    # These count only if the column has none of its `headings`: beside `sentence`, `label` means something else.
    loose_headings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def of(self, cells: Sequence[str]) -> list[str]:
        """Return the column that each cell of a header names, or "" for a cell that names none."""
        headings = [_heading(cell) for cell in cells]
        exact = [_column(heading, self.headings) for heading in headings]
        columns = []
        for heading, column in zip(headings, exact, strict=True):
            if column:
                columns.append(column)
            else:
                guess = self._guess(heading)
                columns.append("" if guess in exact else guess)
        return columns

    def missing(self, cells: Sequence[str]) -> list[str]:
        """Return the required columns that a header lacks."""
        present = self.of(cells)
        return [column for column in self.required if column not in present]

    def _guess(self, heading: str) -> str:
        without_unit = _TIME_UNIT.sub("", heading)
        return _column(without_unit, self.headings) or _column(without_unit, self.loose_headings)


def _heading(cell: str) -> str:
    """Normalise a heading, so that "Start Time" becomes "start_time"."""
    return "_".join(re.findall(r"[a-z0-9]+", cell.lower()))


def _column(heading: str, table: Mapping[str, tuple[str, ...]]) -> str:
    return next((column for column, headings in table.items() if heading in headings), "")


def read(path: Path, columns: Columns) -> Iterator[Row]:
    """Yield the rows under the first one that names the required columns. Blanks and repeated headers are skipped."""
    is_spreadsheet = path.suffix.lower() in SPREADSHEETS
    rows = _spreadsheet_rows(path, columns) if is_spreadsheet else _delimited_rows(path, columns)
    _, header = next(rows)
    names = columns.of(header)
    _require_distinct(path, header, names)
    headings = [_heading(cell) for cell in header]
    for place, cells in rows:
        if _is_blank(cells) or [_heading(cell) for cell in cells] == headings:
            continue
        yield place, {name: cell.strip() for name, cell in zip(names, cells, strict=False) if name}


def _is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def _require_distinct(path: Path, header: Sequence[str], names: Sequence[str]) -> None:
    for column in filter(None, names):
        same = [cell.strip() for cell, name in zip(header, names, strict=True) if name == column]
        require(len(same) == 1, f"{path} has two columns for '{column}' ({abridged(same)}). Remove or rename one.")


def _require_filled(path: Path, cells: Iterable[str]) -> None:
    """Refuse a file with no content. Separators do not count, because a spreadsheet saves them for cleared rows."""
    if not any(re.search(r"[^\s,;|]", cell) for cell in cells):
        raise BlankFile(f"{path} is blank, with no header row. Check the file.")


def _choose_header(path: Path, candidates: Sequence[Sequence[str]], columns: Columns) -> int:
    """Return the index of the first candidate with every required column, or explain what the nearest one lacks."""
    missing = [columns.missing(cells) for cells in candidates]
    best = min(range(len(missing)), key=lambda index: len(missing[index]))
    if len(missing[best]) == len(columns.required):
        # In delimited text, the first few candidates are the first line, split at each separator.
        beginning = max(candidates[: len(SEPARATORS)], key=len, default=[])
        wanted = ", ".join(columns.required)
        raise MomentlocError(f"{path} has no header row with the columns {wanted}; it begins {_listed(beginning)}.")
    require(
        not missing[best],
        f"{path} has no column for {_listed(missing[best])}. Its headings are {_listed(candidates[best])}.",
    )
    return best


def _listed(cells: Sequence[str]) -> str:
    texts = [" ".join(cell.split()) for cell in cells]
    quoted = [f"'{text[:30]}'" for text in texts if text]
    return abridged(quoted, 12) or "blank"


def _delimited_rows(path: Path, columns: Columns) -> Iterator[_RawRow]:
    """Yield the header of a text file, and then every row under it."""
    text = files.read_text(path)
    _require_filled(path, [text])
    lines = [f"{line}\n" for line in text.split("\n")]
    header_index, separator = _find_delimited_header(path, lines, columns)
    reader = csv.reader(lines[header_index:], delimiter=separator, skipinitialspace=True)
    names: list[str] = []
    start = header_index  # A row takes up lines[start:end], since a quoted cell may hold line breaks.
    try:
        for cells in reader:
            end = header_index + reader.line_num
            place = f"line {start + 1}"
            if not names:
                names = columns.of(cells)
            with parsing.at(path, place):
                if _has_unclosed_quote(lines[start:end], cells, separator, names):
                    raise ValueError('a quote (") that opens here is never closed')
                if not _is_blank(cells[len(names) :]):
                    raise ValueError(f"more cells than headings; quote any text that holds {separator!r}")
            yield place, cells
            start = end
    except csv.Error as error:
        raise MomentlocError(f"{path}, line {start + 1}: {error}. Check that each quote is closed.") from error


def _find_delimited_header(path: Path, lines: Sequence[str], columns: Columns) -> tuple[int, str]:
    """Return the index of the header's line, and the separator that it uses."""
    line_indices = range(min(len(lines), MAX_TITLE_ROWS))
    options = list(product(line_indices, SEPARATORS))
    candidates = [lines[index].split(separator) for index, separator in options]
    return options[_choose_header(path, candidates, columns)]


def _has_unclosed_quote(lines: Sequence[str], cells: Sequence[str], separator: str, names: Sequence[str]) -> bool:
    """Whether a row spans several lines only because a stray quote ran on to the file's end or to another row."""
    if not any("\n" in cell for cell in cells):
        return False
    trimmed = [line.rstrip() + "\n" for line in lines]
    try:
        list(csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # The quotes are balanced. But a later line with times in the time columns is a row of its own.
    time_positions = [position for position, name in enumerate(names) if name in ("start", "end")]
    if not time_positions:
        return False
    for line in lines[1:]:
        later_cells = line.split(separator)
        if all(_is_time(later_cells, position) for position in time_positions):
            return True
    return False


def _is_time(cells: Sequence[str], position: int) -> bool:
    return position < len(cells) and bool(re.fullmatch(r"[\d:;.,]+", cells[position].strip()))


@dataclass(frozen=True)
class _SheetRow:
    sheet: str
    index: int
    cells: list[str]


def _spreadsheet_rows(path: Path, columns: Columns) -> Iterator[_RawRow]:
    """Yield the header of the one sheet that has the columns, and then every row under it."""
    sheets = _read_sheets(path)
    _require_filled(path, _every_cell(sheets))
    top_rows = []
    for sheet, rows in sheets.items():
        for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
            top_rows.append(_SheetRow(sheet, index, [_text(cell) for cell in row]))
    headers = [row for row in top_rows if not columns.missing(row.cells)]
    labelled = list(dict.fromkeys(row.sheet for row in headers))
    require(len(labelled) < 2, f"{path} has labels on several sheets ({abridged(labelled)}). Put them on one.")
    header = top_rows[_choose_header(path, [row.cells for row in top_rows], columns)]
    for number, row in enumerate(sheets[header.sheet][header.index :], header.index + 1):
        yield f"row {number}", [_text(cell) for cell in row]


def _read_sheets(path: Path) -> Mapping[str, Sequence[Sequence[object]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
            return {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise MomentlocError(f"Cannot read {path} as a spreadsheet: {first_line(error)}. Save it again.") from error


def _every_cell(sheets: Mapping[str, Sequence[Sequence[object]]]) -> Iterator[str]:
    for rows in sheets.values():
        for row in rows:
            yield from map(_text, row)


def _text(cell: object) -> str:
    """Write a cell as text. A time becomes seconds, and a whole number loses the ".0" that the user never saw."""
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta):
        cell = round(cell.total_seconds(), 3)
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return str(cell)
