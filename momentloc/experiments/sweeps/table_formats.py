"""Writes a table of results as plain cells, CSV, Markdown or LaTeX."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

from momentloc import outputs
from momentloc.errors import require
from momentloc.exports import protection
from momentloc.results import Cell, Table, TableRow

LEADING_COLUMNS = 2  # The name and the number of seeds come before the metrics.
LATEX_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
}


def writer(path: Path) -> Callable[[Table], None]:
    """Return a function that writes a table to `path`. A bad name is refused now, before any run is scored."""
    suffix = path.suffix.lower()
    require(suffix in FORMATS, f"Cannot export to {path}. End its name in {', '.join(FORMATS)}.")
    protection.check_text_output(path, [])
    render = FORMATS[suffix]
    return lambda table: outputs.write_text(path, render(table))


def grid(table: Table, escape: Callable[[str], str] = str) -> list[list[str]]:
    """Return the text of each cell, header first. With several query sets, each metric carries its set's title."""
    if len(table["columns"]) > 1:
        corner = ""
        headings = [f"{title}: {metric}" for title, metric in _columns(table)]
    else:
        corner = escape(next(iter(table["columns"])))
        headings = [metric for _, metric in _columns(table)]
    lines = [[corner, "Seeds", *map(escape, headings)]]
    for row in table["rows"]:
        name = row["name"]
        if row["marks"]:
            name += f" [{','.join(row['marks'])}]"
        numbers = [_cell_text(cell, " ± ") for cell in _cells(table, row)]
        lines.append([escape(name), _seeds_text(row), *numbers])
    return lines


def markdown(table: Table) -> str:
    header, *rows = grid(table, _escape_markdown)
    rule = ["---"] * len(header)
    lines = [f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)]
    for note in table["notes"]:
        lines += ["", _escape_markdown(note)]
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", " ".join(text.split()))


def comma_separated(table: Table) -> str:
    """Write CSV, with one column for each mean and one for its standard deviation."""
    text = io.StringIO()
    csv_writer = csv.writer(text)
    headings = []
    for title, metric in _columns(table):
        headings += [f"{title}: {metric}", f"{title}: {metric} sd"]
    csv_writer.writerow(["name", "seeds", *map(outputs.as_text, headings), "notes"])
    note_of_mark = dict(note.split(" ", 1) for note in table["notes"])
    for row in table["rows"]:
        numbers: list[float | None] = []
        for cell in _cells(table, row):
            numbers += [cell["mean"], cell["spread"]] if cell else [None, None]
        notes = " ".join(note_of_mark[mark] for mark in row["marks"])
        csv_writer.writerow([outputs.as_text(row["name"]), row["seeds"], *numbers, notes])
    return text.getvalue()


def latex(table: Table) -> str:
    """Write a `tabular` for a document that uses booktabs."""
    column_count = LEADING_COLUMNS + len(_columns(table))
    alignment = "l" + "r" * (column_count - 1)
    lines = ["% Needs \\usepackage{booktabs}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines += _latex_header(table)
    for _, rows in groupby(table["rows"], _section):
        lines.append(r"\midrule")
        lines += [_latex_row(table, row) for row in rows]
    lines.append(r"\bottomrule")
    for note in table["notes"]:
        lines.append(_latex_line([rf"\multicolumn{{{column_count}}}{{l}}{{\footnotesize {_escape_latex(note)}}}"]))
    lines.append(r"\end{tabular}")
    return "\n".join(lines) + "\n"


def _latex_header(table: Table) -> list[str]:
    """Return a line of query sets, a rule under each of them, and a line of metrics."""
    titles = []
    rules = []
    last_column = LEADING_COLUMNS
    for title, metrics in table["columns"].items():
        if not metrics:
            continue
        first_column = last_column + 1
        last_column += len(metrics)
        titles.append(rf"\multicolumn{{{len(metrics)}}}{{c}}{{{_escape_latex(title)}}}")
        rules.append(rf"\cmidrule(lr){{{first_column}-{last_column}}}")
    headings = [_escape_latex(metric) for _, metric in _columns(table)]
    return [_latex_line(["", "", *titles]), " ".join(rules), _latex_line(["Model", "Seeds", *headings])]


def _section(row: TableRow) -> str:
    if row["seeds"]:
        return "runs"
    return "published" if row["marks"] else "baselines"


def _latex_row(table: Table, row: TableRow) -> str:
    name = "{" + _escape_latex(row["name"]) + "}"
    if row["marks"]:
        name += rf"\textsuperscript{{{','.join(row['marks'])}}}"
    numbers = [_cell_text(cell, r" $\pm$ ") for cell in _cells(table, row)]
    return _latex_line([name, _seeds_text(row), *numbers])


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape_latex(text: str) -> str:
    return "".join(LATEX_ESCAPES.get(letter, letter) for letter in " ".join(text.split()))


def _columns(table: Table) -> list[tuple[str, str]]:
    """Return the title of the query set, and the metric, of each column of numbers."""
    return [(title, metric) for title, metrics in table["columns"].items() for metric in metrics]


def _cells(table: Table, row: TableRow) -> list[Cell | None]:
    return [row["cells"].get(title, {}).get(metric) for title, metric in _columns(table)]


def _seeds_text(row: TableRow) -> str:
    return str(row["seeds"]) if row["seeds"] else ""


def _cell_text(cell: Cell | None, plus_minus: str) -> str:
    if not cell:
        return ""
    if cell["spread"] is None:
        return f"{cell['mean']:.1f}"
    return f"{cell['mean']:.1f}{plus_minus}{cell['spread']:.1f}"


FORMATS = {".csv": comma_separated, ".md": markdown, ".tex": latex}
