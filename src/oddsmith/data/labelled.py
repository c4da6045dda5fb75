"""SPSS, Stata and SAS files, whose codes may have value labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from oddsmith.data.formats import STATISTICAL
from oddsmith.data.frames import column_of
from oddsmith.data.numbers import numbers_among, tidy
from oddsmith.data.settings import Context
from oddsmith.data.values import MISSING, Labels, Written, label_of
from oddsmith.errors import DataError, listing, needing
from oddsmith.language import later
from oddsmith.runtime.arrays import FloatArray, IndexArray


@dataclass(frozen=True, slots=True, eq=False)
class Labelled:
    """Both faces of a column, so that a new file can be read as the model read its own."""

    places: IndexArray  # (n,) each row's place among the codes, or MISSING
    codes: list[float | str]  # the distinct ones, sorted
    names: list[str]  # the label of each or, if it has none, the code
    is_category: bool
    is_numeric: bool  # whether the codes are numbers

    def without(self, marks: Sequence[str]) -> "Labelled":
        """Make the rows missing whose code or label is one of the marks."""
        marked = {*marks, *numbers_among(marks)}
        gone = [
            i for i, pair in enumerate(zip(self.codes, self.names, strict=True)) if marked & {*pair}
        ]
        return replace(self, places=np.where(np.isin(self.places, gone), MISSING, self.places))

    def numbers(self) -> FloatArray:
        return np.array([*self.codes, np.nan], np.float64).take(self.places)

    def labels(self, role: str) -> Labels:
        """In the order of the codes. `role` is as for Table.labels."""
        codes = list(map(label_of, self.codes))
        names: list[str] = self.names if self.is_category else codes
        if role == "new":
            names = list(map(Written, self.names, codes))
        return Labels.merged(self.places, names, list(dict.fromkeys(names)))


def read_statistical(path: Path, context: Context) -> pa.Table:
    """The cells as their program shows them. `context.labelled` gets the columns with labels."""
    frame, value_labels = _read(path, context)
    columns = {}
    for key, series in frame.items():
        name = tidy(str(key))
        known = {code: tidy(text) for code, text in value_labels.get(key, {}).items() if tidy(text)}
        is_text = pd.api.types.infer_dtype(series) == "string"
        if known and (is_text or pd.api.types.is_numeric_dtype(series)):
            context.labelled[name] = _labelled(name, series, known, context, is_text=is_text)
            if context.labelled[name].is_category:
                series = series.map(known).fillna(series.map(label_of, na_action="ignore"))
        columns[name] = column_of(series)
    return pa.table(columns)


def _read(path: Path, context: Context) -> tuple[pd.DataFrame, dict[str, dict[float | str, str]]]:
    """Codes that the file declares missing come as NaN."""
    with needing("statfiles"):
        import pyreadstat

    form = STATISTICAL[path.suffix.lower()]
    options: dict[str, str | None] = (
        {} if form == "por" else {"encoding": context.settings.encoding}
    )
    try:
        frame, meta = getattr(pyreadstat, f"read_{form}")(str(path), **options)
        labels = meta.variable_value_labels
        if form == "sas7bdat" and (catalog := path.with_suffix(".sas7bcat")).exists():
            formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            format_names = meta.variable_to_label
            labels = {name: formats[key] for name, key in format_names.items() if key in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"Cannot read {path.name} as a {path.suffix} file: {error}.") from error
    for name, label in meta.column_names_to_labels.items():
        if tidy(label or ""):
            context.variable_labels[tidy(str(name))] = tidy(label)
    return frame, labels


def _labelled(
    name: str,
    series: pd.Series,
    known: Mapping[float | str, str],
    context: Context,
    *,
    is_text: bool,
) -> Labelled:
    """A category if most of its codes have labels. Otherwise the labels only annotate a scale."""
    marks = context.settings.na_for(name) or ()
    gone = ["", *marks, *numbers_among(marks), *(code for code in known if known[code] in marks)]
    places, found = pd.factorize(series.mask(series.isin(gone)), sort=True)
    codes = list(found)
    names = [known.get(code, label_of(code)) for code in codes]
    bare = [label_of(code) for code in codes if code not in known]
    is_category = is_text or 2 * len(bare) < len(codes)
    if is_category and bare:
        context.note(
            later(
                "In {name!r}, a code with no label is a level of its own: {bare}.",
                name=name,
                bare=listing(bare),
            )
        )
    if is_category and len(set(names)) < len(names):
        context.note(later("In {name!r}, codes that have the same label are one level.", name=name))
    used = [code for code in codes if code in known]
    if not is_category and used and len(codes) > 2:
        shown = "; ".join(f"{label_of(code)} = {known[code]}" for code in used[:4])
        context.note(
            later(
                "Few values of {name!r} have labels ({shown}), so its codes were read as numbers. If "
                "one means missing, give --na {name}={used}.",
                name=name,
                shown=shown,
                used=label_of(used[-1]),
            )
        )
    return Labelled(places, codes, names, is_category, is_numeric=not is_text)
