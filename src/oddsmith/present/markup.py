"""A Grid as Markdown or LaTeX, and cells that a spreadsheet will not run."""

import re
from collections.abc import Sequence

from oddsmith.data.values import FORMULA_START, PLAIN_NUMBER
from oddsmith.present.text import Grid, inert

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "×": r"$\times$",
}


def spreadsheet_safe(cell: object) -> object:
    if isinstance(cell, str) and re.match(FORMULA_START, cell) and not re.match(PLAIN_NUMBER, cell):
        return "'" + cell
    return cell


def markdown(grid: Grid, notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", inert(text))

    rule = [":---" if i < grid.left else "---:" for i in range(len(grid.header))]
    lines = [list(map(escaped, grid.header)), rule, *(list(map(escaped, row)) for row in grid.rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{escaped(grid.title)}\n\n{table}\n\n{escaped(' '.join(notes))}\n"


def latex(grid: Grid, notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in inert(text))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    columns = "l" * grid.left + "r" * (len(grid.header) - grid.left)
    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{escaped(grid.title)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            line(grid.header),
            r"\midrule",
            *map(line, grid.rows),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\par\footnotesize {escaped(' '.join(notes))}",
            "\\end{table}\n",
        ]
    )
