"""A formula from the name of the outcome alone."""

import keyword
import re

import numpy as np
import pyarrow.compute as pc

from oddsmith.errors import DataError, listing
from oddsmith.reading.table import Table

_NAMED_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|no|nr|index|idx|row|rowid|rownames|rownum)\.?$|^(id[\W_]|unnamed|column1$|#$))"
    r"|[a-z](ID|Id)$|(번호|순번|연번|아이디|학번|사번)$"
)


def _role(table: Table, name: str) -> str:
    """'text', 'identifier', 'empty' or 'term'."""
    kind, named, cells = table.kind(name), bool(_NAMED_ID.search(name)), table.cells(name)
    if kind != "category":
        values = table.numbers(name, kind)
        values = values[~np.isnan(values)]
        if len(values) == 0:
            return "empty"
        if kind != "number" or (values != values.round()).any():
            return "term"
        distinct = len(np.unique(values))
        counter = distinct == table.n_rows >= 20 and np.ptp(values) == distinct - 1
        return (
            "identifier" if counter or (named and distinct > max(4, 0.9 * len(values))) else "term"
        )
    if cells is None:
        return "term"
    texts, counts = cells.coded[0], cells.counts
    given = (counts > 0) & (pc.utf8_length(texts).to_numpy() > 0)
    if not given.any():
        return "empty"
    distinct, n = int(given.sum()), counts[given].sum()
    sample = texts.filter(given)[:2000].to_pylist()
    words = np.mean([len(text.split()) for text in sample])
    unspaced = np.mean(
        [len(re.findall("[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3]", text)) for text in sample]
    )
    if (
        (words >= 3 or unspaced >= 10)
        and not named
        and distinct > min(50, max(5, n / 2))
        and distinct > n / 50
    ):
        return "text"
    return "identifier" if distinct > max(5, (0.5 if named else 0.9) * n) else "term"


def _quoted(name: str) -> str:
    if "`" in name or "\\" in name:
        raise DataError(
            f"A formula cannot name the column {name!r}. Take ` and \\ out of its name."
        )
    return (
        name
        if re.fullmatch(r"[^\W\d]\w*", name) and name.isidentifier() and not keyword.iskeyword(name)
        else f"`{name}`"
    )


def formula_for(target: str, table: Table, taken: list[str]) -> str:
    """Every other column: free text as text(), and without identifiers, of which a note tells."""
    target = table.find(target)
    spoken_for = {target, *map(table.find, taken)}
    table.prepare(table.names)
    roles = {name: _role(table, name) for name in table.names if name not in spoken_for}
    for role, what in (("identifier", "identifying rows"), ("empty", "empty")):
        if names := [name for name in roles if roles[name] == role]:
            table.context.note(
                f"Left out as {what}: {listing(names)}. To choose the columns, give a formula."
            )
    texts = [f"text({_quoted(name)})" for name in roles if roles[name] == "text"]
    terms = [name for name in roles if roles[name] == "term"]
    if not terms and not texts:
        raise DataError(f"There is no column to predict {target!r} from. {' '.join(table.notes)}")
    if len(terms) <= 12 and not any("`" in name or "\\" in name for name in terms):
        return f"{_quoted(target)} ~ {' + '.join([*map(_quoted, terms), *texts])}"
    gone = [f" - {_quoted(name)}" for name in roles if roles[name] in ("identifier", "empty")]
    return f"{_quoted(target)} ~ {' + '.join(['.', *texts])}{''.join(gone)}"
