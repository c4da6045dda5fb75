"""The graph as one SELECT. A value that is used twice gets a name in a common table expression."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel, SqlglotError

from oddsmith.errors import NotValidError, OptionError
from oddsmith.export.graph import Node, in_order
from oddsmith.export.scoring import build
from oddsmith.pipeline.record import Record

_BINARY: dict[str, Any] = {
    "+": exp.Add,
    "-": exp.Sub,
    "*": exp.Mul,
    "/": exp.Div,
    "<": exp.LT,
    "<=": exp.LTE,
    "=": exp.EQ,
}
_FUNCTIONS: dict[str, Any] = {
    "ln": exp.Ln,
    "exp": exp.Exp,
    "sqrt": exp.Sqrt,
    "abs": exp.Abs,
    "sin": exp.Sin,
    "cos": exp.Cos,
    "floor": exp.Floor,
    "ceil": exp.Ceil,
}
_CONDITIONS = ("<", "<=", "=", "undefined")
_HAVE_NAN = ("postgres", "duckdb", "snowflake", "spark", "databricks", "redshift")


def _cast(value: Any, kind: str = "DOUBLE") -> Any:
    return exp.Cast(this=value, to=exp.DataType.build(kind))


def _case(subject: Any, branches: Sequence[tuple[Any, Any]], otherwise: Any = None) -> Any:
    return exp.Case(
        this=subject, ifs=[exp.If(this=a, true=b) for a, b in branches], default=otherwise
    )


class _Writer:
    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.names: dict[Node, str] = {}

    def number(self, value: float) -> Any:
        if math.isnan(value):
            return exp.Null()
        # With an exponent, no engine but PostgreSQL takes it for a decimal or an integer.
        literal: Any = exp.Literal.number(repr(abs(value)) + "e0" * ("e" not in repr(value)))
        literal = exp.Paren(this=exp.Neg(this=literal)) if value < 0 else literal
        return _cast(literal) if self.dialect == "postgres" else literal

    def column(self, name: str) -> Any:
        # Unqualified, SQLite would take the name of a column that is not there for a string.
        return exp.column(name, "t", quoted=True)

    def input(self, name: str, kind: str) -> Any:
        column = self.column(name)
        if kind == "date":
            seconds: Any = exp.TimeToUnix(this=column)
            if self.dialect == "sqlite":
                seconds = exp.Anonymous(
                    this="STRFTIME", expressions=[exp.Literal.string("%s"), column]
                )
            return exp.Div(this=_cast(seconds), expression=self.number(86_400.0), typed=True)
        value = _cast(_cast(column, "INT") if kind == "boolean" else column)
        if self.dialect == "sqlite":  # its CAST makes zero of any text
            return _case(None, [(exp.EQ(this=value, expression=column.copy()), value.copy())])
        if self.dialect == "bigquery":
            return _case(None, [(exp.Not(this=exp.IsNan(this=value)), value.copy())])
        nan = _cast(exp.Literal.string("NaN"))
        return exp.Nullif(this=value, expression=nan) if self.dialect in _HAVE_NAN else value

    def level(self, name: str, levels: Sequence[str]) -> Any:
        """A level as it is or, where only one fits, in any case and padding."""
        text, count = _cast(self.column(name), "TEXT"), len(levels)
        loose = Counter(level.strip().lower() for level in levels)
        near = [
            (key, i) for i, level in enumerate(levels) if loose[key := level.strip().lower()] == 1
        ]

        def branches(pairs: list[tuple[str, int]]) -> list[tuple[Any, Any]]:
            return [(exp.Literal.string(key), exp.Literal.number(i)) for key, i in pairs]

        folded = exp.Lower(
            this=exp.Trim(this=exp.Coalesce(this=text.copy(), expressions=[exp.Literal.string("")]))
        )
        otherwise = _case(folded, branches([("", count + 1), *near]), exp.Literal.number(count))
        return _case(text, branches([(level, i) for i, level in enumerate(levels)]), otherwise)

    def use(self, node: Node) -> Any:
        return exp.column(self.names[node]) if node in self.names else self.define(node)

    def define(self, node: Node) -> Any:
        op, args = node.op, [self.use(arg) for arg in node.args]
        if op == "constant":
            return self.number(node.value)
        if op in ("input", "level"):
            return getattr(self, op)(*node.value)
        if op == "lookup":
            return _case(
                args[0],
                [
                    (exp.Literal.number(i), self.number(v))
                    for i, v in enumerate(node.value)
                    if v == v
                ],
            )
        if op == "case":
            otherwise = None if isinstance(args[-1], exp.Null) else args[-1]
            return _case(None, list(zip(args[:-1:2], args[1::2], strict=True)), otherwise)
        if op == "undefined":
            return exp.Is(this=args[0], expression=exp.Null())
        if op == "pow":
            return exp.Anonymous(this="POWER", expressions=args)
        if op in _FUNCTIONS:
            return _FUNCTIONS[op](this=args[0])
        result = _BINARY[op](
            this=args[0], expression=args[1], **({"typed": True} if op == "/" else {})
        )
        return result if op in _CONDITIONS else exp.Paren(this=result)


def _stages(outputs: list[Node]) -> tuple[dict[Node, int], dict[Node, int]]:
    """For each value that gets a name: the stage that defines it, and the last that uses it."""
    nodes = list(in_order(outputs))
    uses = Counter([*outputs, *(arg for node in nodes for arg in node.args)])
    for node in nodes:  # a condition cannot be a column everywhere, so its sides are named instead
        if node.op in _CONDITIONS and uses[node] > 1:
            uses.update(node.args)
    born: dict[Node, int] = {}
    needs: dict[Node, set[Node]] = {}
    last: dict[Node, int] = {}
    for node in nodes:
        needs[node] = {need for arg in node.args for need in ([arg] if arg in born else needs[arg])}
        shared = uses[node] > 1 and node.op not in ("constant", *_CONDITIONS)
        if shared or node.op in ("input", "level"):
            born[node] = 1 + max((born[need] for need in needs[node]), default=0)
            last |= {need: max(last.get(need, 0), born[node]) for need in needs[node]}
    for output in outputs:
        last |= dict.fromkeys([output] if output in born else needs[output], len(nodes))
    return born, last


def to_sql(record: Record, dialect: str, table: str | Sequence[str], keep: Sequence[str]) -> str:
    dialect = {"postgresql": "postgres"}.get(str(dialect).lower(), str(dialect).lower())
    try:
        Dialect.get_or_raise(dialect or "?")
    except ValueError:
        raise OptionError(
            f"There is no dialect {dialect!r}. Try duckdb, postgres, sqlite or snowflake."
        ) from None
    parts = table.split(".") if isinstance(table, str) else list(table)
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise OptionError("table must be a name, as in 'applicants' or 'schema.applicants'.")
    chance, chosen = build(record, "SQL")
    born, last = _stages([*chance, chosen])
    writer, stages = _Writer(dialect), max(born.values(), default=0)
    name, schema, catalog = [*reversed(parts), "", ""][:3]
    source = exp.table_(
        name,
        schema or None,
        catalog or None,
        quoted=True,
        alias=exp.to_identifier("t", quoted=True),
    )
    kept = [writer.column(name) for name in keep]
    common = []
    for stage in range(1, stages + 1):
        carried = [exp.column(name) for node, name in writer.names.items() if last[node] > stage]
        new = {
            node: f"v{len(writer.names) + i}"
            for i, node in enumerate(n for n in born if born[n] == stage)
        }
        defined = [exp.alias_(writer.define(node), name, copy=False) for node, name in new.items()]
        passed = [
            exp.alias_(column, f"k{i}") if stage == 1 else column for i, column in enumerate(kept)
        ]
        select = exp.Select(expressions=[*passed, *carried, *defined]).from_(source, copy=False)
        # Without this fence these two paste each definition into every use, stage upon stage.
        common.append(select.offset(0, copy=False) if dialect in ("postgres", "sqlite") else select)
        writer.names |= new
        source, kept = (
            exp.table_(f"oddsmith_{stage}"),
            [exp.column(f"k{i}") for i in range(len(keep))],
        )
    labels = [
        (exp.Literal.number(c), exp.convert(value)) for c, value in enumerate(record.outcome.values)
    ]
    results = [*kept, *map(writer.use, chance), _case(writer.use(chosen), labels)]
    names = [*keep, *(f"p_{name}" for name in record.outcome.classes), "predicted"]
    final = [
        exp.alias_(result, name, quoted=True, copy=False)
        for result, name in zip(results, names, strict=True)
    ]
    query = exp.Select(expressions=final).from_(source, copy=False)
    for stage, select in enumerate(common, 1):
        query = query.with_(f"oddsmith_{stage}", select, copy=False)
    try:
        return query.sql(dialect, pretty=True, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise NotValidError(f"The dialect {dialect} cannot express this model: {error}") from None
