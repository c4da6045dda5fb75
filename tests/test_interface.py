"""Notes, warnings and errors name options as their reader types them."""

import ast
import re
from pathlib import Path

import pytest
from examples import example_table
from suites import quiet_fit, run_here
from typer.main import get_command

import oddsmith
from oddsmith import interface, language
from oddsmith.cli.commands import app
from oddsmith.errors import OptionError, warn

SOURCE = Path(oddsmith.__file__).parent
FLAGS = {
    name[2:].replace("-", "_")
    for command in get_command(app).commands.values()
    for parameter in command.params
    for name in parameter.opts
    if name.startswith("--")
}


@pytest.mark.parametrize(
    ("written", "in_python", "on_command_line"),
    [
        ("Use missing='impute'.", None, "Use --missing impute."),
        (
            "The model's (alpha=0.001) or slope=False",
            None,
            "The model's (--alpha 0.001) or --no-slope",
        ),
        (
            "Give event='High risk', or matched= instead",
            None,
            "Give --event 'High risk', or --matched instead",
        ),
        ("as order=['a', 'b'], with l1_ratio", None, "as --order a,b, with --l1-ratio"),
        ("See model.table().", None, "See oddsmith table."),
        ("Give --footer.", "Give oddsmith.read(file, footer=...).", None),
        ("Give --decimal , to say", "Give oddsmith.read(file, decimal=',') to say", None),
        ("Give --na age=-2.", "Give oddsmith.read(file, na={'age': [-2]}).", None),
        ("No column 'a --na b' or \"it's seed=1 \" in seed=1.csv or time=2/x", None, None),
        ("Write C(column, reference='level').", None, None),
    ],
)
def test_an_option_is_spelled_for_its_reader(written, in_python, on_command_line):
    def check(expected):
        with pytest.warns(oddsmith.OddsmithWarning) as caught:
            warn(written)
        told = [language.tr(written), str(OptionError(written)), str(caught[0].message)]
        assert told == [expected] * 3 and str(OptionError(str(expected))) == expected

    check(in_python or written)
    with interface.command_line():
        check(on_command_line or written)


def test_values_are_quoted_and_never_searched_for_options():
    template, values = "{label}: give --na {name}={code}.", {"name": "my {age}", "code": "9"}
    with interface.command_line():
        text = language.later(template, label="seed=1 --na", **values)
        assert str(OptionError(text)) == "seed=1 --na: give --na 'my {age}=9'."
    assert language.retold(text) == "seed=1 --na: give oddsmith.read(file, na={'my {age}': [9]})."


def test_what_the_user_typed_is_not_respelled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["fit", "./by=2 data.csv", "--formula", "y~x"]
    monkeypatch.setattr("sys.argv", ["oddsmith", *arguments])
    with pytest.raises(oddsmith.DataError, match=r"by=2 data\.csv"):
        run_here(arguments)
    with interface.command_line(["--subset=learning_rate > 0"]):
        error = OptionError("No row has learning_rate > 0 here. Try seed=1.")
    assert str(error) == "No row has learning_rate > 0 here. Try --seed 1."


def test_a_saved_subset_is_not_respelled():
    table = example_table(40)
    model = quiet_fit("y ~ x", table.assign(learning_rate=1), subset="learning_rate > 0")
    with interface.command_line(), pytest.raises(oddsmith.DataError, match="where learning_rate >"):
        model.evaluate(table)


def messages():
    """Every sentence in the library's source, and in its translations."""
    yield from language.catalogue("ko").values()
    for file in SOURCE.rglob("*.py"):
        if file.parent.name != "cli" and file.name != "interface.py":
            nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and node not in docstrings:
                    yield str(node.value)


def test_no_message_keeps_the_other_interfaces_spelling():
    assert {*interface.KEYWORDS_WITH_FLAGS, *interface.READER_SETTINGS} <= FLAGS
    sentences = [text for text in messages() if " " in text]
    for text in sentences:
        assert not re.search(r"--[a-z]", interface.respelled(text)), text
    with interface.command_line():
        for text in sentences:
            outside_calls = re.sub(r"\w\([^()]*(\)|$)|^[^()]*\)", "", interface.respelled(text))
            assert not FLAGS & set(re.findall(r"(?<!\S)(\w+)=(?!\")", outside_calls, re.ASCII)), (
                text
            )


@pytest.mark.parametrize("lang", ["en", "ko"])
def test_a_saved_note_speaks_to_whoever_opens_it(lang, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("oddsmith.cli.console._said", set())
    table = example_table(40).assign(x=lambda t: t["x"].mask(t.index % 9 == 0))
    table.to_csv("d.csv", sep=";", decimal=",", index=False)
    run_here(f"fit d.csv --formula y~x -o m.json --lang {lang}")
    printed = " ".join(capsys.readouterr().err.split())
    assert "--missing impute" in printed and "--decimal" in printed and "=" not in printed
    notes = oddsmith.load("m.json").notes
    assert notes == oddsmith.fit("y ~ x", "d.csv", lang=lang).notes
    assert "decimal=" in notes[1] and "missing='impute'" in notes[2] and "--" not in str(notes)
    with pytest.raises(OptionError, match=r"^--weight-type cannot be"):
        run_here("fit d.csv --formula y~x --weights w --weight-type big")


@pytest.mark.parametrize(
    ("column", "keywords"), [("y", {}), ("u", {"weights": "u"}), ("site", {"cluster": "site"})]
)
def test_no_one_is_told_to_make_up_an_outcome_a_weight_or_a_cluster(column, keywords):
    table = example_table(40)
    table[column] = table[column].mask(table.index < 7)
    dropped = (
        f"Dropped 7 rows with missing values in '{column}' (7), which leaves {len(table) - 7}."
    )
    (note,) = [n for n in quiet_fit("y ~ x", table, **keywords).notes if n.startswith(dropped)]
    assert "To keep them" not in note
