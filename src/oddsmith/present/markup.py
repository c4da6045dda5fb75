"""Grids as Markdown, LaTeX or CSV, and cells that a spreadsheet will not run."""

import csv
import io
import re
import unicodedata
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
}
# pdfLaTeX stops at these, unless they are written as mathematics.
_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOL_NAMES = "times le ge le ge ne approx sim infty surd Delta sum cdot cdot leftrightarrow in"
_COMMANDS = {
    **dict(zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True)),
    **dict(zip("×≤≥≦≧≠≈∼∞√∆∑⋅∙↔∈", _SYMBOL_NAMES.split(), strict=True)),
}
_LATEX |= {character: f"$\\{name}$" for character, name in _COMMANDS.items()}
_LATEX |= {"−": "$-$", "′": "$'$", "∕": "/", "⁄": "/", "°": r"\textdegree{}"}
_LATEX |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))  # Greek that looks Latin
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def spreadsheet_safe(cell: object) -> object:
    if isinstance(cell, str) and re.match(FORMULA_START, cell) and not re.match(PLAIN_NUMBER, cell):
        return "'" + cell
    return cell


def csv_text(grids: Sequence[Grid]) -> str:
    out = io.StringIO()
    lines = (line for grid in grids for line in ([grid.title], grid.header, *grid.rows) if line)
    csv.writer(out, lineterminator="\n").writerows(map(spreadsheet_safe, line) for line in lines)
    return out.getvalue()


def markdown(grids: Sequence[Grid], notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", inert(text))

    parts = []
    for grid in grids:
        rule = [":---" if i < grid.left else "---:" for i in range(grid.width)]
        header, *rows = (
            list(map(escaped, row)) for row in (grid.header or [""] * grid.width, *grid.rows)
        )
        lines = (f"| {' | '.join(line)} |" for line in (header, rule, *rows))
        parts += [escaped(grid.title), "\n".join(lines)]
    return "\n\n".join([*parts, escaped(" ".join(notes))]) + "\n"


def _latex_character(character: str) -> str:
    """Spell a character that stands for others, such as ₂, ㎎, Ⅱ or the micro sign, as those."""
    if character in _LATEX:
        return _LATEX[character]
    parts = unicodedata.normalize("NFKC", character)
    spelled = "".join(_LATEX.get(part, part) for part in parts)
    if not spelled.isascii():
        return character
    command = _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0])
    return f"{command}{{{spelled}}}" if command else spelled


def latex_text(text: str) -> str:
    return "".join(map(_latex_character, unicodedata.normalize("NFC", inert(text))))


def latex(grids: Sequence[Grid], notes: Sequence[str]) -> str:
    """A table that is wider than the page is shrunk to it."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    lines = []
    for grid in grids:
        columns = "l" * grid.left + "r" * (grid.width - grid.left)
        lines += [
            r"\begin{table}",
            rf"\caption{{{latex_text(grid.title)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            *([line(grid.header), r"\midrule"] if grid.header else []),
            *map(line, grid.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    lines.insert(-1, rf"\par\smallskip\footnotesize {latex_text(' '.join(notes))}")
    return "\n".join(lines) + "\n"
