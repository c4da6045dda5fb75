"""The commands that make a table from a saved model."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import oddsmith
from oddsmith.cli import flags
from oddsmith.cli.console import say, show
from oddsmith.cli.flags import Keywords, flag, with_flags
from oddsmith.cli.guard import check_outputs
from oddsmith.language import speaking

Form = Annotated[
    str | None,
    flag("Default: by -o's ending.", subject="Output", metavar="text|markdown|html|latex|csv"),
]
Digits = Annotated[int | None, flag("How many decimals.", subject="Output", metavar="COUNT")]
Variable = Annotated[str, typer.Argument(metavar="VARIABLE", help="A column of the model.")]


def _deliver(
    make: Callable[[], Any],
    inputs: list[Path],
    output: Path | None,
    to: str | None,
    as_json: bool = False,
) -> None:
    """The output is checked before any work."""
    from oddsmith.present.shown import format_of

    check_outputs([output], inputs)
    if output is not None:
        form = format_of(output, to)
        make().save(output, form)
    elif as_json:
        show(make(), as_json)
    else:
        say(make().render(to or "text").removesuffix("\n"))


@with_flags(reader=flags.READ)
def table(
    model: flags.ModelFile,
    file: flags.FittedData,
    reader: Keywords,
    per: flags.Per = None,
    contrast: Annotated[
        list[str] | None,
        flag("Where to compare a curve, such as age=70:50,80:50.", metavar="COLUMN=A:B"),
    ] = None,
    beside: Annotated[
        list[Path] | None, flag("Another model. Repeatable.", metavar="MODEL")
    ] = None,
    names: Annotated[str | None, flag("Of all the models.", metavar="A,B")] = None,
    digits: Digits = None,
    output: flags.TableFile = None,
    to: Form = None,
    as_json: flags.Json = False,
    lang: flags.Lang = None,
) -> None:
    """A table for a paper: crude and adjusted odds ratios, a row for each level."""
    contrasts = {
        name: [pair.split(":") for pair in pairs.split(",")]
        for name, pairs in flags.read_pairs("contrast", contrast, "age=70:50").items()
    }
    units = flags.read_per(per)

    def make() -> Any:
        return oddsmith.load(model, lang=lang).table(
            per=units,
            contrasts=contrasts,
            digits=digits,
            beside=list(map(oddsmith.load, beside or ())),
            names=names and flags.read_order(names),
            data=flags.open_file(file, reader),
        )

    _deliver(make, [model, file, *(beside or ())], output, to, as_json)


@with_flags(reader=flags.READ)
def describe(
    model: flags.ModelFile,
    file: flags.DataFile,
    reader: Keywords,
    column: Annotated[
        list[str] | None, flag("Also this one. Repeatable.", metavar="COLUMN")
    ] = None,
    statistic: Annotated[
        str, flag("Of a number. Default: median.", metavar="median|mean")
    ] = "median",
    p_values: Annotated[bool, flag("Test each variable.", "--p-values")] = False,
    digits: Digits = None,
    output: flags.TableFile = None,
    to: Form = None,
    as_json: flags.Json = False,
    lang: flags.Lang = None,
) -> None:
    """Table 1: the model's variables by outcome, with their missing values."""

    def make() -> Any:
        loaded, data = oddsmith.load(model, lang=lang), flags.open_file(file, reader)
        return loaded.describe(
            data, columns=column or (), statistic=statistic, p_values=p_values, digits=digits
        )

    _deliver(make, [model, file], output, to, as_json)


@with_flags(reader=flags.READ)
def goodness_of_fit(
    model: flags.ModelFile,
    file: flags.FittedData,
    reader: Keywords,
    groups: Annotated[int, flag("For Hosmer-Lemeshow. Default: 10.", metavar="COUNT")] = 10,
    output: flags.TableFile = None,
    to: Form = None,
    as_json: flags.Json = False,
    lang: flags.Lang = None,
) -> None:
    """The model's chi-squared, the Hosmer-Lemeshow test and R-squared."""

    def make() -> Any:
        return oddsmith.load(model, lang=lang).goodness_of_fit(
            groups, data=flags.open_file(file, reader)
        )

    _deliver(make, [model, file], output, to, as_json)


@with_flags(reader=flags.READ)
def risks(
    model: flags.ModelFile,
    file: flags.FittedData,
    variable: Variable,
    reader: Keywords,
    values: Annotated[str | None, flag("To compare, the reference first.", metavar="A,B")] = None,
    output: flags.TableFile = None,
    to: Form = None,
    as_json: flags.Json = False,
    lang: flags.Lang = None,
) -> None:
    """Adjusted risks by level, with their differences and ratios."""

    def make() -> Any:
        chosen = None if values is None else flags.read_order(values)
        return oddsmith.load(model, lang=lang).risks(
            variable, chosen, data=flags.open_file(file, reader)
        )

    _deliver(make, [model, file], output, to, as_json)


@with_flags(reader=flags.READ)
def subgroups(
    model: flags.ModelFile,
    file: flags.FittedData,
    variable: Variable,
    reader: Keywords,
    by: Annotated[
        list[str], flag("A column, or such as 'age >= 65'. Repeatable.", metavar="COLUMN")
    ],
    per: Annotated[float | None, flag("The step of a number.", metavar="UNITS")] = None,
    output: flags.TableFile = None,
    to: Form = None,
    as_json: flags.Json = False,
    lang: flags.Lang = None,
) -> None:
    """A variable's odds ratio within subgroups, with the test of interaction."""

    def make() -> Any:
        loaded = oddsmith.load(model, lang=lang)
        return loaded.subgroups(variable, by, per=per, data=flags.open_file(file, reader))

    _deliver(make, [model, file], output, to, as_json)


def equation(
    model: flags.ModelFile,
    digits: Annotated[int, flag("Significant figures. Default: 7.", metavar="COUNT")] = 7,
    output: flags.TableFile = None,
    to: Form = None,
    lang: flags.Lang = None,
) -> None:
    """The fitted formula, as text or LaTeX."""
    _deliver(lambda: oddsmith.load(model, lang=lang).equation(digits), [model], output, to)


@with_flags(scaling=flags.POINTS)
def scorecard(
    model: flags.ModelFile,
    scaling: Keywords,
    output: flags.TableFile = None,
    to: Form = None,
    as_json: flags.Json = False,
    lang: flags.Lang = None,
) -> None:
    """Points for each level, with weights of evidence and information values."""

    def make() -> Any:
        return oddsmith.load(model, lang=lang).scorecard(**scaling)

    _deliver(make, [model], output, to, as_json)


@with_flags(reader=flags.READ)
def drift(
    context: typer.Context,
    model: flags.ModelFile,
    file: flags.DataFile,
    reader: Keywords,
    output: flags.TableFile = None,
    to: Form = None,
    as_json: flags.Json = False,
    lang: flags.Lang = None,
) -> None:
    """How far each variable and the score have moved from the training rows."""
    from oddsmith.present.scorecard import drift_table

    def make() -> Any:
        loaded = oddsmith.load(model, lang=lang)
        with speaking(loaded.lang):
            return drift_table(
                loaded._fitted, loaded.drift(flags.open_data(context, file, None, reader))
            )

    _deliver(make, [model, file], output, to, as_json)


COMMANDS = table, describe, goodness_of_fit, risks, subgroups, equation, scorecard, drift
