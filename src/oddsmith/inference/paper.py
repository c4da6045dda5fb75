"""One table for a paper: crude and adjusted odds ratios, a row for each level."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.arrays import Array
from oddsmith.errors import OptionError, check_choice
from oddsmith.inference import contrasts, validity
from oddsmith.inference.refits import with_routine_profile
from oddsmith.inference.wald import interval_kind
from oddsmith.output import markup
from oddsmith.output.files import PathLike, file_name, write_bytes
from oddsmith.output.text import Grid, Shown, p_value, ratio
from oddsmith.pipeline.record import Record
from oddsmith.pipeline.training import Trained, train
from oddsmith.reading.values import quantiles
from oddsmith.tables.factors import Category, Numeric, labels_of

FORMATS = {".md": "markdown", ".html": "html", ".tex": "latex", ".csv": "csv", ".txt": "text"}
_FIGURES = {"odds_ratio": "or", "low": "low", "high": "high", "p_value": "p"}


class PaperTable(Shown):
    """Print it, show it in a notebook, or convert it."""

    def __init__(self, frame: pd.DataFrame, title: str, notes: list[str]) -> None:
        self._frame, self._title, self.notes = frame, title, notes

    def to_frame(self) -> pd.DataFrame:
        """The numbers, unrounded."""
        return self._frame.copy()

    def grids(self) -> list[Grid]:
        several = self._frame["class"].nunique() > 1
        header = ["Class"] * several + ["Variable", "Level", "Events/N"]
        header += ["Crude OR (95% CI)", "p", "Adjusted OR (95% CI)", "p"]
        rows, before = [], None
        for row in self._frame.to_dict("records"):
            names = [row["class"]] * several + [row["variable"]]
            cells = [*(names if names != before else [""] * len(names)), row["level"]]
            cells.append("" if np.isnan(row["n"]) else f"{row['events']:,.10g}/{row['n']:,.10g}")
            rows.append([*cells, *_cells(row, "crude"), *_cells(row, "adjusted")])
            before = names
        return [Grid(header, rows, self._title, left=2 + several)]

    def to_markdown(self) -> str:
        return markup.markdown(self.grids()[0], self.notes)

    def to_html(self) -> str:
        return self._repr_html_()

    def to_latex(self) -> str:
        """Needs the booktabs package."""
        return markup.latex(self.grids()[0], self.notes)

    def to_csv(self) -> str:
        return self._frame.map(markup.spreadsheet_safe).to_csv(index=False, lineterminator="\n")

    def render(self, form: str) -> str:
        check_choice("The format", form, list(FORMATS.values()))
        return self.text() + "\n" if form == "text" else getattr(self, f"to_{form}")()

    def encoded(self, path: PathLike, form: str | None = None) -> bytes:
        form = format_of(path, form)
        # The byte-order mark tells Excel and browsers that the file is UTF-8.
        return self.render(form).encode("utf-8-sig" if form in ("csv", "html") else "utf-8")

    def save(self, path: PathLike, form: str | None = None) -> None:
        """In the format that the file's ending names."""
        write_bytes(path, self.encoded(path, form))


def format_of(path: Any, form: str | None = None) -> str:
    """`form` if it is given, and otherwise the format that the file's ending names."""
    if form is not None:
        check_choice("The format", form, list(FORMATS.values()))
        return form
    if (ending := Path(file_name(path)).suffix.lower()) not in FORMATS:
        raise OptionError(
            f"Cannot write {path}: a table's file name must end in one of {', '.join(FORMATS)}."
        )
    return FORMATS[ending]


def _cells(row: Mapping[Any, Any], kind: str) -> list[str]:
    estimate, low, high, p = (row[f"{kind}_{name}"] for name in _FIGURES.values())
    if row["baseline"]:
        return ["1 (baseline)", ""]
    with np.errstate(divide="ignore"):
        texts = [ratio(np.log(value)) for value in (estimate, low, high) if not np.isnan(value)]
    if len(texts) < 3:
        return ["".join(texts[:1]), ""]
    return [f"{texts[0]} ({texts[1]} to {texts[2]})", p_value(p)]


def _crude(trained: Trained, term: tuple[int, ...]) -> Record:
    """The term's variables alone, on the same rows, unpenalised."""
    record, formula = trained.record, trained.dataset.formula
    own = set(record.encoding.factors[term[0]].expr.columns())
    terms = tuple(t for t in formula.terms if len(t) == 1 and set(t[0].expr.columns()) == own)
    kinds = {name: kind for name, kind in trained.dataset.kinds.items() if name in own}
    dataset = replace(
        trained.dataset, formula=replace(formula, terms=terms, intercept=True), kinds=kinds
    )
    method = "firth" if record.options.method == "firth" else "auto"
    options = replace(record.options.by_default_solver(), method=method, alpha=0.0, l1_ratio=0.0)
    return with_routine_profile(train(dataset, options)).record


def _ratios(
    record: Record, per: Mapping[str, float], pairs: list[contrasts.Pair]
) -> dict[Any, Any]:
    mine = {name: per[name] for name in per.keys() & {v.name for v in record.variables}}
    table = contrasts.odds_ratios(record, 0.95, mine, pairs, record.profile)
    return {(row["class"], row["term"]): row for row in table.to_dict("records")}


def _lines(
    trained: Trained, term: tuple[int, ...], per: Mapping[str, float]
) -> Iterator[tuple[str, Any, Array | None]]:
    """Each line's level; its column's name, None for a baseline, or two values; and its rows."""
    encoding, frame = trained.record.encoding, trained.frame
    factor, columns = encoding.factors[term[0]], encoding.terms[term]
    everyone = np.ones(frame.n_rows, dtype=bool)
    if len(term) > 1:
        labels = contrasts.units(trained.record, per)[1]
        yield from ((labels[j], encoding.names[j], None) for j in columns)
    elif isinstance(factor, Category):
        codes, reduced = factor.codes(frame), len(columns) < len(factor.levels)
        if reduced:
            yield factor.levels[factor.baseline], None, codes == factor.baseline
        for i, j in zip(factor.coded(reduced), columns, strict=True):
            yield factor.levels[i], encoding.names[j], codes == i
    elif not isinstance(factor, Numeric):
        return
    elif len(columns) > 1 and factor.expr.op == "column":  # a curve's own coefficients mean nothing
        x = np.asarray(frame.columns[factor.expr.name])
        ends = tuple(quantiles(x, trained.rows.weights, np.array([0.75, 0.25])).tolist())
        yield f"{ends[0]:.6g} vs {ends[1]:.6g} (quartiles)", ends, everyone
    elif len(columns) > 1:
        yield from ((encoding.labels[j], encoding.names[j], everyone) for j in columns)
    elif factor.basis is None and np.isin(factor.columns(frame, False), (0, 1)).all():
        values = labels_of(factor.expr, frame)
        for i, level in enumerate(values.levels):
            yield level, factor.name if i else None, values.codes == i
    else:
        unit = "SD" if factor.transform == "scale" else f"{per.get(factor.name, 1):g}"
        yield f"per {unit}", encoding.names[columns[0]], everyone


def paper_table(trained: Trained, per: Mapping[str, float]) -> PaperTable:
    record, encoding = trained.record, trained.record.encoding
    contrasts.units(record, per)
    baseline = record.outcome.classes[record.outcome.baseline]
    pairs = contrasts.class_pairs(record, None, None)
    adjusted, lines, firth = _ratios(record, per, pairs), [], []
    for term in encoding.terms:
        plain = len(term) == 1 and isinstance(encoding.factors[term[0]], Numeric | Category)
        alone = _crude(trained, term) if plain else None
        crude = _ratios(alone, per, pairs) if alone else {}
        firth += [encoding.term_label(term)] if alone and alone.separated else []
        for level, column, rows in _lines(trained, term, per):
            for pair in pairs:
                name = record.outcome.classes[pair[0]]
                line: dict[str, Any] = {
                    "class": name,
                    "variable": encoding.term_label(term),
                    "level": level,
                }
                line |= _counts(trained, rows, pair[0]) | {"baseline": column is None}
                for kind, source, found in (
                    ("crude", alone, crude),
                    ("adjusted", record, adjusted),
                ):
                    figures = (
                        {"odds_ratio": 1.0} if column is None else found.get((name, column), {})
                    )
                    if isinstance(column, tuple) and source is not None:
                        figures = _between(
                            source, encoding.factors[term[0]].expr.name, column, pair
                        )
                    line |= {
                        f"{kind}_{short}": figures.get(key, np.nan)
                        for key, short in _FIGURES.items()
                    }
                lines.append(line)
    if not lines:
        raise OptionError("This model has no terms to put in a table of odds ratios.")
    frame = pd.DataFrame(lines)
    frame = pd.concat([part for _, part in frame.groupby("class", sort=False)], ignore_index=True)
    subject = (
        f"{record.outcome.name} = {lines[0]['class']}"
        if len(pairs) == 1
        else f"each class of {record.outcome.name}"
    )
    against = "the rest" if record.family.one_vs_rest else baseline
    return PaperTable(frame, f"Odds of {subject} rather than {against}", _notes(record, firth))


def _between(record: Record, name: str, ends: Any, pair: contrasts.Pair) -> dict[str, Any]:
    at = {v.name: contrasts.baseline_value(record, v.name) for v in record.variables}
    return contrasts.odds_ratio(record, name, ends, at, [pair], 0.95).iloc[0].to_dict()


def _counts(trained: Trained, rows: Array | None, event: int) -> dict[str, Any]:
    if rows is None:
        return {"events": np.nan, "n": np.nan}
    mass = trained.rows.weighted(rows * 1.0)
    return {"events": mass[trained.rows.y == event].sum(), "n": mass.sum()}


def _notes(record: Record, firth: list[str]) -> list[str]:
    notes = [
        f"OR, odds ratio; CI, confidence interval. Both columns use the same {record.n:,.10g} observations."
    ]
    notes.append(
        validity.why_no_errors(record)
        or f"Adjusted for every term shown. Intervals: {interval_kind(record)}."
    )
    if record.method == "firth":
        notes.append("Adjusted estimates are by Firth's method.")
    if firth:
        notes.append(
            f"Crude estimates are by Firth's method, owing to separation, for: {', '.join(firth)}."
        )
    if any(len(term) > 1 for term in record.encoding.terms):
        notes.append(
            "A variable in an interaction has its adjusted OR where the other is at its baseline "
            "or zero (for a curve, at its median). An interaction's row is a ratio of odds ratios."
        )
    if record.aliased:
        notes.append("An empty adjusted OR is that of a redundant column.")
    return notes
