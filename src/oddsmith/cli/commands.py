"""The commands and their flags."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import oddsmith
from oddsmith.cli import flags
from oddsmith.cli.console import note, say, show, write_out
from oddsmith.cli.flags import BySubject, Keywords, flag, output_flag, with_flags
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


@app.command(cls=BySubject)
@with_flags(keywords=flags.FIT, reader=flags.READ)
def fit(
    context: typer.Context,
    file: flags.DataFile,
    keywords: Keywords,
    reader: Keywords,
    target: Annotated[
        str | None, flag("Predict this from all others.", subject="The model", metavar="COLUMN")
    ] = None,
    formula: Annotated[str | None, flag("Such as 'y ~ x + C(g)'.", subject="The model")] = None,
    output: Annotated[Path | None, output_flag("Save the model here.", "--output", "-o")] = None,
    table: Annotated[Path | None, output_flag("For a paper: .md, .html, .tex or .csv.")] = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
    full: Annotated[
        bool, flag("Add profile intervals, tests and marginal effects.", "--full", subject="Output")
    ] = False,
    scheduler: flags.Scheduler = None,
) -> None:
    """Fit a model to a table and print its odds ratios."""
    if (target is None) == (formula is None):
        raise OptionError("Give either --target COLUMN or --formula 'y ~ x + z'.")
    from oddsmith.present.paper_table import format_of

    check_outputs([output, table, report], [file])
    check_report_name(report)
    form = None if table is None else format_of(table)
    data = flags.open_data(context, file, scheduler, reader)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OddsmithWarning)  # each is also a note of the model
        outcome = str(target)
        formula = formula or (outcome if isinstance(data, Path) else data.find(outcome))
        model = oddsmith.fit(formula, data, **keywords)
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


@app.command(cls=BySubject)
def pool(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODELS", help="One saved fit for each imputed table.")
    ],
    output: Annotated[Path | None, output_flag("Save the model here.", "--output", "-o")] = None,
    as_json: flags.Json = False,
) -> None:
    """Pool fits to imputed tables by Rubin's rules."""
    check_outputs([output], models)
    model = oddsmith.pool(map(oddsmith.load, models))
    with together():
        if output is not None:
            model.save(output)
        show(model.summary(), as_json)


@app.command(cls=BySubject)
@with_flags(reader=flags.READ)
def predict(
    model: flags.ModelFile,
    file: flags.DataFile,
    reader: Keywords,
    output: Annotated[
        Path | None, output_flag("A .csv, .parquet or .xlsx, not the screen.", "--output", "-o")
    ] = None,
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


@app.command("table", cls=BySubject)
@with_flags(reader=flags.READ)
def paper_table(
    model: flags.ModelFile,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The data that it was fitted to.")],
    reader: Keywords,
    to: Annotated[
        str | None,
        flag("Default: by -o's ending.", subject="Output", metavar="text|markdown|html|latex|csv"),
    ] = None,
    per: Annotated[
        list[str] | None,
        flag("Such as weight=10. Repeatable.", subject="Output", metavar="COLUMN=UNITS"),
    ] = None,
    output: Annotated[Path | None, output_flag("Default: the screen.", "--output", "-o")] = None,
) -> None:
    """A table for a paper: crude and adjusted odds ratios, a row for each level."""
    from oddsmith.present.paper_table import format_of

    check_outputs([output], [model, file])
    form = (to or "text") if output is None else format_of(output, to)
    units: dict[str, Any] = {}  # Model.table refuses an amount that is a word
    for given in per or []:
        name, equals, amount = given.rpartition("=")
        if not equals:
            raise OptionError(f"--per takes COLUMN=UNITS, such as weight=10, not {given!r}.")
        units[name] = flags.number_or_word(amount)
    result = oddsmith.load(model).table(per=units, data=oddsmith.read(file, **reader))
    if output is None:
        say(result.render(form).removesuffix("\n"))
    else:
        result.save(output, form)


@app.command(cls=BySubject)
@with_flags(keywords=flags.EVALUATE, reader=flags.READ)
def evaluate(
    context: typer.Context,
    model: flags.ModelFile,
    file: flags.DataFile,
    keywords: Keywords,
    reader: Keywords,
    report: flags.Report = None,
    as_json: flags.Json = False,
    scheduler: flags.Scheduler = None,
) -> None:
    """Judge a model on test data or, given the data that it was fitted to, by refitting."""
    check_outputs([report], [model, file])
    check_report_name(report)
    loaded = oddsmith.load(model)
    table = flags.open_data(context, file, scheduler, reader)
    result = loaded.evaluate(table, **keywords)
    with together():
        if report is not None:
            refitted = result.source not in ("test", "in-sample")
            loaded.report(report, result, data=table if refitted else None)
        show(result, as_json)


@app.command()
def export(
    model: flags.ModelFile,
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
