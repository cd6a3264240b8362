"""A table as text, CSV, Markdown or LaTeX."""

import csv
import io
import re
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from momentloc import outputs
from momentloc.errors import require
from momentloc.exports import protection
from momentloc.results import Cell, Table, TableRow

LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
}


def writer(path: Path) -> Callable[[Table], None]:
    """Refuses a bad name before any run is scored."""
    require(path.suffix.lower() in FORMATS, f"Cannot export to {path}. End its name in {', '.join(FORMATS)}.")
    protection.check_text_output(path, [])
    return lambda table: outputs.write_text(path, FORMATS[path.suffix.lower()](table))


def grid(table: Table, escape: Callable[[str], str] = str) -> list[list[str]]:
    """With a header. A metric carries its query set's title where there are several."""
    several = len(table["columns"]) > 1
    header = [f"{title}: {metric}" if several else metric for title, metric in _columns(table)]
    lines = [["" if several else escape(next(iter(table["columns"]))), "Seeds", *map(escape, header)]]
    for row in table["rows"]:
        name = escape(row["name"] + (f" [{','.join(row['marks'])}]" if row["marks"] else ""))
        lines.append([name, str(row["seeds"] or ""), *(_written(cell, " ± ") for cell in _cells(table, row))])
    return lines


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", " ".join(text.split()))

    header, *rows = grid(table, escape)
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, *(f"\n{escape(note)}" for note in table["notes"]), ""])


def comma_separated(table: Table) -> str:
    """A column for each mean, and one for its standard deviation."""
    rows = csv.writer(text := io.StringIO())
    notes = dict(note.split(" ", 1) for note in table["notes"])
    names = [f"{title}: {metric}{part}" for title, metric in _columns(table) for part in ("", " sd")]
    rows.writerow(["name", "seeds", *map(outputs.as_text, names), "notes"])
    for row in table["rows"]:
        numbers = [x for cell in _cells(table, row) for x in ((cell["mean"], cell["spread"]) if cell else ("", ""))]
        rows.writerow([outputs.as_text(row["name"]), row["seeds"], *numbers, " ".join(notes[m] for m in row["marks"])])
    return text.getvalue()


def latex(table: Table) -> str:
    """A `tabular` for a document that uses booktabs."""

    def escape(text: str) -> str:
        return "".join(LATEX.get(letter, letter) for letter in " ".join(text.split()))

    titles, rules, first = [], [], 3
    for title, metrics in table["columns"].items():
        if metrics:
            titles.append(rf"\multicolumn{{{len(metrics)}}}{{c}}{{{escape(title)}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{(first := first + len(metrics)) - 1}}}")
    lines = ["% Needs \\usepackage{booktabs}", rf"\begin{{tabular}}{{l{'r' * (first - 2)}}}", r"\toprule"]
    lines += [
        _line("", "", *titles),
        " ".join(rules),
        _line("Model", "Seeds", *(escape(m) for _, m in _columns(table))),
    ]
    for _, rows in groupby(table["rows"], lambda row: (bool(row["seeds"]), not row["seeds"] and bool(row["marks"]))):
        lines.append(r"\midrule")
        for row in rows:
            marks = rf"\textsuperscript{{{','.join(row['marks'])}}}" if row["marks"] else ""
            numbers = (_written(cell, r" $\pm$ ") for cell in _cells(table, row))
            lines.append(_line(f"{{{escape(row['name'])}}}{marks}", str(row["seeds"] or ""), *numbers))
    notes = [_line(rf"\multicolumn{{{first - 1}}}{{l}}{{\footnotesize {escape(note)}}}") for note in table["notes"]]
    return "\n".join([*lines, r"\bottomrule", *notes, r"\end{tabular}", ""])


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _columns(table: Table) -> list[tuple[str, str]]:
    return [(title, metric) for title, metrics in table["columns"].items() for metric in metrics]


def _cells(table: Table, row: TableRow) -> list[Cell | None]:
    return [row["cells"].get(title, {}).get(metric) for title, metric in _columns(table)]


def _written(cell: Cell | None, plus_minus: str) -> str:
    if not cell:
        return ""
    return f"{cell['mean']:.1f}" + ("" if cell["spread"] is None else f"{plus_minus}{cell['spread']:.1f}")


FORMATS = {".csv": comma_separated, ".md": markdown, ".tex": latex}
