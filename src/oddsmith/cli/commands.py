"""The commands and their flags."""

import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import oddsmith
from oddsmith.cli.console import check_outputs, show
from oddsmith.errors import OddsmithWarning, OptionError
from oddsmith.output.files import write_bytes

app = typer.Typer(
    help="Logistic regression that is right, fast and explained. Start with: oddsmith demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _flag(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


DataFile = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV or Parquet file.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by fit -o.")]
Report = Annotated[Path | None, _flag("Write an HTML report here.")]
Json = Annotated[bool, _flag("Print JSON.", "--json")]


def _number_or_word(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _costs(text: str | None) -> Any:
    if text is None:
        return None
    try:
        if "=" in text:
            return {
                key.strip(): float(cost) for key, cost in (p.split("=") for p in text.split(","))
            }
        if text.lstrip().startswith(("[", "{")):
            return json.loads(text)
        rows = [[float(cost) for cost in row.split(",")] for row in text.split(";")]
    except (ValueError, RecursionError):
        raise OptionError(
            "--costs takes fp=1,fn=5, or the rows of a matrix, as in '0,1;5,0'."
        ) from None
    return rows if len(rows) > 1 else rows[0]


def _version(asked: bool) -> None:
    if asked:
        print(f"oddsmith {oddsmith.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def demo() -> None:
    """Fit a model of breast tumours, offline, and show what to try next."""
    from oddsmith.cli.demo import run_demo

    run_demo()


@app.command()
def fit(
    file: DataFile,
    target: Annotated[
        str | None, _flag("Predict this from all other columns.", metavar="COLUMN")
    ] = None,
    formula: Annotated[str | None, _flag("Such as 'low ~ age + C(race)'.")] = None,
    output: Annotated[Path | None, _flag("Save the model here.", "--output", "-o")] = None,
    table: Annotated[
        Path | None, _flag("Write a table for a paper: .md, .html, .tex or .csv.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    full: Annotated[
        bool, _flag("Add profile intervals, term tests and marginal effects.", "--full")
    ] = False,
    method: Annotated[
        str | None, _flag("Default: ml, or firth if separated.", metavar="ml|firth")
    ] = None,
    event: Annotated[
        str | None, _flag("The class whose odds are modelled.", metavar="CLASS")
    ] = None,
    reference: Annotated[str | None, _flag("The baseline class.", metavar="CLASS")] = None,
    weights: Annotated[str | None, _flag("Frequency weights.", metavar="COLUMN")] = None,
    offset: Annotated[str | None, _flag("Added to the log-odds.", metavar="COLUMN")] = None,
    trials: Annotated[
        str | None, _flag("The outcome counts events out of these.", metavar="COLUMN")
    ] = None,
    cov: Annotated[str | None, _flag("Robust standard errors.", metavar="HC0|HC1|cluster")] = None,
    cluster: Annotated[str | None, _flag("Cluster names.", metavar="COLUMN")] = None,
    missing: Annotated[
        str, _flag("Incomplete rows. Default: drop.", metavar="drop|impute")
    ] = "drop",
    multiclass: Annotated[
        str, _flag("For three or more classes.", metavar="softmax|ovr")
    ] = "softmax",
    alpha: Annotated[
        str | None, _flag("Strength of the penalty. Default: none.", metavar="NUMBER|cv|cv1se")
    ] = None,
    l1_ratio: Annotated[float, _flag("0 is ridge, 1 is lasso.", "--l1-ratio", "--l1_ratio")] = 0.0,
    standardize: Annotated[bool, _flag("Penalise standardised columns. Default: on.")] = True,
    folds: Annotated[int, _flag("For cross-validation. Default: 5.")] = 5,
    groups: Annotated[str | None, _flag("Keep these together in folds.", metavar="COLUMN")] = None,
    solver: Annotated[str, _flag("gd and sgd are for teaching.", metavar="auto|gd|sgd")] = "auto",
    learning_rate: Annotated[
        float | None, _flag("For gd and sgd.", "--learning-rate", "--learning_rate")
    ] = None,
    epochs: Annotated[int | None, _flag("For gd and sgd.")] = None,
    batch_size: Annotated[int | None, _flag("For sgd.", "--batch-size", "--batch_size")] = None,
    threshold: Annotated[str | None, _flag("A number, f1, youden, or such as recall=0.9.")] = None,
    costs: Annotated[
        str | None, _flag("fp=1,fn=5, or a matrix such as '0,1,2;1,0,1;9,3,0'.")
    ] = None,
) -> None:
    """Fit a model to a table and print its odds ratios."""
    if (target is None) == (formula is None):
        raise OptionError("Give either --target COLUMN or --formula 'y ~ x + z'.")
    check_outputs([output, table, report], [file])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OddsmithWarning)  # each is also a note of the model
        model = oddsmith.fit(
            formula or f"`{target}` ~ .",
            file,
            method=method,
            event=event,
            reference=reference,
            weights=weights,
            offset=offset,
            trials=trials,
            cov=cov,
            cluster=cluster,
            missing=missing,
            multiclass=multiclass,
            alpha=_number_or_word(alpha),
            l1_ratio=l1_ratio,
            standardize=standardize,
            folds=folds,
            groups=groups,
            solver=solver,
            learning_rate=learning_rate,
            epochs=epochs,
            batch_size=batch_size,
            threshold=_number_or_word(threshold),
            costs=_costs(costs),
        )
    summary = model.summary(full)
    # All that can fail comes before any file is written.
    written = {} if table is None else {table: model.table().encoded(table)}
    written |= {} if report is None else {report: model.report_html().encode()}
    for path, content in written.items():
        write_bytes(path, content)
    if output is not None:
        model.save(output)
    show(summary, as_json)


@app.command()
def predict(
    model: ModelFile,
    file: DataFile,
    output: Annotated[
        Path | None, _flag("Write here, not to the screen.", "--output", "-o")
    ] = None,
) -> None:
    """Score rows: the input columns, then p_<class>, predicted and note."""
    import pandas as pd

    from oddsmith.output.files import write_text

    check_outputs([output], [model, file])
    scored = oddsmith.load(model).score_rows(file)
    parquet = file.suffix.lower() == ".parquet"
    cells = pd.read_parquet(file) if parquet else pd.read_csv(file, dtype=str, na_filter=False)
    text = pd.concat([cells.reset_index(drop=True), scored], axis=1).to_csv(index=False)
    sys.stdout.write(text) if output is None else write_text(output, text)


@app.command("table")
def paper_table(
    model: ModelFile,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The data that it was fitted to.")],
    to: Annotated[
        str | None, _flag("Default: by -o's ending.", metavar="text|markdown|html|latex|csv")
    ] = None,
    per: Annotated[
        list[str] | None, _flag("Such as weight=10. Repeatable.", metavar="COLUMN=UNITS")
    ] = None,
    output: Annotated[
        Path | None, _flag("Write here, not to the screen.", "--output", "-o")
    ] = None,
) -> None:
    """A table for a paper: crude and adjusted odds ratios, a row for each level."""
    check_outputs([output], [model, file])
    units: Any = {
        name: _number_or_word(amount) for name, _, amount in (p.rpartition("=") for p in per or [])
    }
    result = oddsmith.load(model).table(per=units, data=file)
    if output is None:
        sys.stdout.write(result.render(to or "text"))
    else:
        result.save(output, to)


@app.command()
def evaluate(
    model: ModelFile,
    file: DataFile,
    report: Report = None,
    as_json: Json = False,
    weights: Annotated[
        str | None, _flag("Frequency weights. Default: the model's.", metavar="COLUMN")
    ] = None,
    folds: Annotated[int | None, _flag("Cross-validate in this many folds.")] = None,
    groups: Annotated[str | None, _flag("Keep these together.", metavar="COLUMN")] = None,
    time: Annotated[
        str | None, _flag("Test on later rows than those fitted.", metavar="COLUMN")
    ] = None,
    bootstrap: Annotated[int | None, _flag("Correct for optimism by this many refits.")] = None,
) -> None:
    """Judge a model on test data or, given the data that it was fitted to, by refitting."""
    from oddsmith.tables.table import as_table

    check_outputs([report], [model, file])
    loaded, table = oddsmith.load(model), as_table(file)
    result = loaded.evaluate(
        table, weights=weights, folds=folds, groups=groups, time=time, bootstrap=bootstrap
    )
    if report is not None:
        loaded.report(report, result, data=None if result.source == "test" else table)
    show(result, as_json)
