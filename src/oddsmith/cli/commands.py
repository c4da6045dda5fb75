"""The commands and their flags."""

import warnings
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import oddsmith
from oddsmith.cli.console import note, say, show, write_out
from oddsmith.cli.flags import (
    DataFile,
    Json,
    ModelFile,
    Report,
    Scheduler,
    WeightType,
    flag,
    number_or_word,
    open_data,
    output_flag,
    read_costs,
    with_reader_flags,
)
from oddsmith.cli.guard import check_outputs, check_report_name
from oddsmith.errors import OddsmithWarning, OptionError, check_choice
from oddsmith.runtime.files import together, write_text

app = typer.Typer(
    help="Logistic regression that is right, fast and explained. Start with: oddsmith demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(asked: bool) -> None:
    if asked:
        say(f"oddsmith {oddsmith.__version__}")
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
@with_reader_flags
def fit(
    context: typer.Context,
    file: DataFile,
    target: Annotated[
        str | None, flag("Predict this from all other columns.", metavar="COLUMN")
    ] = None,
    formula: Annotated[str | None, flag("Such as 'low ~ age + C(race)'.")] = None,
    output: Annotated[Path | None, output_flag("Save the model here.", "--output", "-o")] = None,
    table: Annotated[
        Path | None, output_flag("Write a table for a paper: .md, .html, .tex or .csv.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    full: Annotated[
        bool, flag("Add profile intervals, term tests and marginal effects.", "--full")
    ] = False,
    method: Annotated[
        str | None, flag("Default: ml, or firth if separated.", metavar="ml|firth")
    ] = None,
    event: Annotated[
        str | None, flag("The class whose odds are modelled.", metavar="CLASS")
    ] = None,
    reference: Annotated[str | None, flag("The baseline class.", metavar="CLASS")] = None,
    weights: Annotated[str | None, flag("Weights of the rows.", metavar="COLUMN")] = None,
    weight_type: WeightType = None,
    offset: Annotated[str | None, flag("Added to the log-odds.", metavar="COLUMN")] = None,
    trials: Annotated[
        str | None, flag("The outcome counts events out of these.", metavar="COLUMN")
    ] = None,
    cov: Annotated[str | None, flag("Robust standard errors.", metavar="HC0|HC1|cluster")] = None,
    cluster: Annotated[str | None, flag("Cluster names.", metavar="COLUMN")] = None,
    missing: Annotated[
        str, flag("Incomplete rows. Default: drop.", metavar="drop|impute")
    ] = "drop",
    multiclass: Annotated[
        str, flag("For three or more classes.", metavar="softmax|ovr")
    ] = "softmax",
    alpha: Annotated[
        str | None, flag("Strength of the penalty. Default: none.", metavar="NUMBER|cv|cv1se")
    ] = None,
    l1_ratio: Annotated[float, flag("0 is ridge, 1 is lasso.", "--l1-ratio", "--l1_ratio")] = 0.0,
    standardize: Annotated[
        bool | None, flag("Penalise standardised columns. Default: numbers only.")
    ] = None,
    folds: Annotated[int, flag("For cross-validation. Default: 5.")] = 5,
    groups: Annotated[str | None, flag("Keep these together in folds.", metavar="COLUMN")] = None,
    solver: Annotated[str, flag("gd and sgd are for teaching.", metavar="auto|gd|sgd")] = "auto",
    learning_rate: Annotated[
        float | None, flag("For gd and sgd.", "--learning-rate", "--learning_rate")
    ] = None,
    epochs: Annotated[int | None, flag("For gd and sgd.")] = None,
    batch_size: Annotated[int | None, flag("For sgd.", "--batch-size", "--batch_size")] = None,
    threshold: Annotated[str | None, flag("A number, f1, youden, or such as recall=0.9.")] = None,
    costs: Annotated[
        str | None, flag("fp=1,fn=5, or a matrix such as '0,1,2;1,0,1;9,3,0'.")
    ] = None,
    scheduler: Scheduler = None,
    **reader: Any,
) -> None:
    """Fit a model to a table and print its odds ratios."""
    if (target is None) == (formula is None):
        raise OptionError("Give either --target COLUMN or --formula 'y ~ x + z'.")
    from oddsmith.present.paper_table import format_of

    check_outputs([output, table, report], [file])
    check_report_name(report)
    form = None if table is None else format_of(table)
    data = open_data(context, file, scheduler, reader)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OddsmithWarning)  # each is also a note of the model
        model = oddsmith.fit(
            formula or (str(target) if isinstance(data, Path) else data.find(target)),
            data,
            method=cast(Any, method),
            event=event,
            reference=reference,
            weights=weights,
            weight_type=weight_type,
            offset=offset,
            trials=trials,
            cov=cov,
            cluster=cluster,
            missing=missing,
            multiclass=multiclass,
            alpha=number_or_word(alpha),
            l1_ratio=l1_ratio,
            standardize=standardize,
            folds=folds,
            groups=groups,
            solver=solver,
            learning_rate=learning_rate,
            epochs=epochs,
            batch_size=batch_size,
            threshold=number_or_word(threshold),
            costs=read_costs(costs),
        )
    summary = model.summary(full)
    as_printed = model if summary.full is None else model._with(profile=summary.full.profile)
    with together():
        if output is not None:
            model.save(output)
        if table is not None:
            as_printed.table().save(table, form)
        if report is not None:
            as_printed.report(report)
        show(summary, as_json)


@app.command()
@with_reader_flags
def predict(
    model: ModelFile,
    file: DataFile,
    output: Annotated[
        Path | None,
        output_flag("Write .csv, .parquet or .xlsx, not to the screen.", "--output", "-o"),
    ] = None,
    **reader: Any,
) -> None:
    """Score rows: the input columns, then p_<class>, predicted and note."""
    from oddsmith.data.files import Source, settings_from
    from oddsmith.data.writing import csv_chunks, write_table
    from oddsmith.export import model_file
    from oddsmith.training.streaming import scored_batches

    check_outputs([output], [model, file])
    batches = scored_batches(model_file.read(model), Source(file, settings_from(**reader)), note)
    if output is not None:
        write_table(batches, output)
    else:
        write_out(csv_chunks(batches))


@app.command("table")
@with_reader_flags
def paper_table(
    model: ModelFile,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The data that it was fitted to.")],
    to: Annotated[
        str | None, flag("Default: by -o's ending.", metavar="text|markdown|html|latex|csv")
    ] = None,
    per: Annotated[
        list[str] | None, flag("Such as weight=10. Repeatable.", metavar="COLUMN=UNITS")
    ] = None,
    output: Annotated[
        Path | None, output_flag("Write here, not to the screen.", "--output", "-o")
    ] = None,
    **reader: Any,
) -> None:
    """A table for a paper: crude and adjusted odds ratios, a row for each level."""
    from oddsmith.present.paper_table import format_of

    check_outputs([output], [model, file])
    form = "text" if output is None and to is None else format_of(output, to)
    if wrong := [given for given in per or [] if "=" not in given]:
        raise OptionError(f"--per takes COLUMN=UNITS, such as weight=10, not {wrong[0]!r}.")
    units: Any = {
        name: number_or_word(amount) for name, _, amount in (p.rpartition("=") for p in per or [])
    }
    result = oddsmith.load(model).table(per=units, data=oddsmith.read(file, **reader))
    if output is None:
        say(result.render(form).removesuffix("\n"))
    else:
        result.save(output, form)


@app.command()
@with_reader_flags
def evaluate(
    context: typer.Context,
    model: ModelFile,
    file: DataFile,
    report: Report = None,
    as_json: Json = False,
    weights: Annotated[
        str | None, flag("Weights of the rows. Default: the model's.", metavar="COLUMN")
    ] = None,
    weight_type: WeightType = None,
    folds: Annotated[int | None, flag("Cross-validate in this many folds.")] = None,
    groups: Annotated[str | None, flag("Keep these together.", metavar="COLUMN")] = None,
    time: Annotated[
        str | None, flag("Test on later rows than those fitted.", metavar="COLUMN")
    ] = None,
    bootstrap: Annotated[int | None, flag("Correct for optimism by this many refits.")] = None,
    scheduler: Scheduler = None,
    **reader: Any,
) -> None:
    """Judge a model on test data or, given the data that it was fitted to, by refitting."""
    check_outputs([report], [model, file])
    check_report_name(report)
    loaded, table = oddsmith.load(model), open_data(context, file, scheduler, reader)
    result = loaded.evaluate(
        table,
        weights=weights,
        weight_type=weight_type,
        folds=folds,
        groups=groups,
        time=time,
        bootstrap=bootstrap,
    )
    with together():
        if report is not None:
            refitted = result.source not in ("test", "in-sample")
            loaded.report(report, result, data=table if refitted else None)
        show(result, as_json)


@app.command()
def export(
    model: ModelFile,
    to: Annotated[str, flag("The format.", "--to", metavar="sql|onnx")],
    output: Annotated[
        Path | None,
        output_flag("Default: the screen for SQL, MODEL.onnx for ONNX.", "--output", "-o"),
    ] = None,
    dialect: Annotated[str, flag("Such as postgres or sqlite. Default: duckdb.")] = "duckdb",
    table: Annotated[str, flag("The table to score. Default: data.")] = "data",
    keep: Annotated[
        list[str] | None, flag("Also select this. Repeatable.", metavar="COLUMN")
    ] = None,
) -> None:
    """Write a model as one SQL query, or for ONNX Runtime."""
    check_choice("--to", to, ("sql", "onnx"))
    output = output or (model.parent / f"{model.stem}.onnx" if to == "onnx" else None)
    check_outputs([output], [model])
    if to == "onnx":
        with together():
            oddsmith.load(model).to_onnx(output)
            note(f"Wrote {output}.")
        return
    query = oddsmith.load(model).to_sql(dialect, table, keep=keep or ()) + "\n"
    if output is None:
        write_out([query])
    else:
        write_text(output, query)
