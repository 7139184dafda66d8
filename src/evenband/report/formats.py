"""A table as Markdown or LaTeX, in which users' text stays text."""

import re

from evenband.report.page import Cell, Table

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|~$&]|:(?=//)")
_LATEX = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "{}$&#_%"},
        # After a row's end, LaTeX would read these as the start of an option.
        **{letter: f"{{{letter}}}" for letter in "[]*("},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"\textpm{}",
        "×": r"\texttimes{}",
        "†": r"\textdagger{}",
        "−": r"\textminus{}",
        "–": "--",
    }
)


def markdown_text(text: str | Cell) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def markdown(table: Table) -> str:
    def text(cell: str | Cell) -> str:
        return f"**{markdown_text(cell)}**" if _is_strong(cell) else markdown_text(cell)

    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    rows = [map(text, table.header), rule, *(map(text, row) for row in table.rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{text(table.caption)}\n"


def latex(table: Table) -> str:
    """Needs the package `booktabs`."""

    def text(cell: str | Cell) -> str:
        escaped = _one_line(cell).translate(_LATEX)
        return rf"\textbf{{{escaped}}}" if _is_strong(cell) else escaped

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{text(table.caption)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _one_line(cell: str | Cell) -> str:
    return " ".join(str(cell).split())


def _is_strong(cell: str | Cell) -> bool:
    return isinstance(cell, Cell) and cell.strong
