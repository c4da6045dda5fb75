"""A command replaces all of its outputs or none, and never its input."""

import errno
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from suites import data

import oddsmith
from oddsmith import OddsmithError
from oddsmith.cli import console
from oddsmith.cli.commands import app
from oddsmith.runtime.files import together, write_text

FIT = "fit d.csv --formula low~age"
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    data("birthwt").to_csv("d.csv", index=False)
    oddsmith.fit("low ~ lwt", "d.csv").save("m.json")
    Path("t.md").write_text("old")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if os.path.isfile(path)}


def run(arguments):
    app(arguments.split(), standalone_mode=False)


def refused(arguments, reason):
    before = contents()
    with pytest.raises(OddsmithError, match=reason):
        run(arguments)
    assert contents() == before


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("fit ~/d.csv --target low -o d.csv", "overwrite the input"),
        ("fit d.csv --target low -o ~/d.csv", "overwrite the input"),
        ("fit soft.csv --target low --table parts/../d.csv", "overwrite the input"),
        ("predict ~/m.json d.csv -o m.json", "overwrite the input"),
        ("table m.json ~/d.csv -o hard.csv", "overwrite the input"),
        ("export ~/m.json --to sql -o m.json", "overwrite the input"),
        ("fit ~/parts/*.parquet --target low -o parts/a.parquet", "overwrite the input"),
        ("fit ~/parts --target low -o parts/a.parquet", "overwrite the input"),
        ("evaluate m.json parts --report ~/parts/r.html", "inside the input folder"),
        (f"{FIT} -o ~/new.html --report new.html", "are one file"),
    ],
)
def test_no_spelling_gets_past_the_guard(arguments, reason):
    Path("soft.csv").symlink_to("d.csv")
    os.link("d.csv", "hard.csv")
    Path("parts").mkdir()
    data("birthwt").to_parquet("parts/a.parquet")
    refused(arguments, reason)


@pytest.mark.parametrize(
    ("stream", "mode", "arguments", "reason"),
    [
        ("stdout", "a", "predict m.json ~/d.csv", "Standard output goes to the input"),
        ("stdin", "r", "predict m.json - -o d.csv", "overwrite the input"),
    ],
)
def test_redirection_is_a_spelling_too(stream, mode, arguments, reason, monkeypatch):
    with open("d.csv", mode) as file:
        monkeypatch.setattr(sys, stream, file)
        refused(arguments, reason)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("-o models", "it is a folder"),
        ("-o nowhere/m.json", "no folder"),
        ("-o t.md/m.json", "Not a directory"),
        (f"-o {'x' * 300}", "too long"),
        ("-o loop", "symbolic links"),
        ("-o locked.json", "read-only"),
        ("--table t.pdf", "must end in"),
        ("--report r.pdf", "should end in .html"),
    ],
)
def test_an_odd_output_is_refused_before_the_data_are_read(flags, reason):
    Path("models").mkdir()
    Path("loop").symlink_to("loop")
    Path("locked.json").touch(0o444)
    refused(f"fit absent.csv --target low {flags}", reason)


@pytest.mark.parametrize("path", ["", "a\0b", "new/", "~nobody-at-all/m", "\ud800", None, 3])
def test_an_odd_path_in_python(path):
    before = contents()
    with pytest.raises(OddsmithError):
        oddsmith.load("m.json").save(path)
    assert contents() == before


def test_a_late_failure_replaces_nothing():
    refused("fit d.csv --formula low~1 -o m.json --table t.md", "no terms")


@posix
def test_a_failure_to_print_replaces_nothing(monkeypatch):
    with open("/dev/full", "w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        refused(f"{FIT} -o m.json --table t.md", "standard output: No space left")


def test_a_reader_that_has_had_enough_is_no_failure(monkeypatch):
    read, write = os.pipe()
    os.close(read)
    with open(write, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        run(f"{FIT} -o m.json")
    assert oddsmith.load("m.json").formula == "low~age"


def test_a_closed_pipe_on_windows(monkeypatch):
    class Closed(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with Closed(Path("pipe").open("wb")) as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        monkeypatch.setattr(sys, "platform", "win32")
        console.say("a line")
        monkeypatch.setattr(sys, "platform", "linux")
        with pytest.raises(OddsmithError, match="Invalid argument"):
            console.say("a line")


def test_a_drive_whose_inodes_are_all_zero(monkeypatch):
    def stat(path, real=os.stat, **options):
        found = real(path, **options)
        return os.stat_result((found[0], 0, *found[2:]))

    monkeypatch.setattr(os, "stat", stat)
    refused(f"{FIT} -o ~/d.csv", "overwrite the input")
    run(f"{FIT} -o m.json --table t.md")
    assert oddsmith.load("m.json").formula == "low~age"


def test_a_file_that_is_open_in_excel(monkeypatch):
    def locked(path, flags, *rest, real=os.open, **options):
        if str(path).endswith("t.md"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, flags, *rest, **options)

    monkeypatch.setattr(os, "open", locked)
    refused(f"{FIT} -o m.json --table t.md", "open in another program")


def test_redirected_text_is_utf8_under_any_code_page():
    command = [sys.executable, "-m", "oddsmith", *FIT.split(), "--lang", "ko"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert "오즈비" in done.stdout.decode()


@pytest.mark.parametrize("name", ["r.docx", "r.PDF", "r.hwp"])
def test_a_report_takes_no_other_formats_name(name):
    with pytest.raises(OddsmithError, match="web page"):
        oddsmith.load("m.json").report(name)


def test_a_failed_rename_undoes_the_others(monkeypatch):
    def replace(source, target, real=os.replace):
        if Path(target).name == "m.json":
            raise PermissionError(errno.EACCES, "It is open in another program")
        real(source, target)

    before = contents()
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(OddsmithError, match=r"m\.json: It is open"), together():
        for name in ("t.md", "new.md", "m.json"):
            write_text(name, "new")
    assert contents() == before


def test_outputs_keep_their_links_and_permissions(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    Path("t.md").chmod(0o600)
    Path("link.md").symlink_to("t.md")
    run(f"{FIT} -o m.json --table link.md")
    assert "age" in Path("t.md").read_text() and Path("t.md").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir()) == ["d.csv", "link.md", "m.json", "t.md"]


@posix
def test_sigterm_leaves_a_message_and_no_file():
    before = contents()
    process = subprocess.Popen(
        [sys.executable, "-m", "oddsmith", "predict", "m.json", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": os.getcwd()},
    )
    with process:
        process.stdin.write(b"lwt\n" + b"120\n" * 100_000)  # returns once the command is reading
        process.stdin.flush()
        while process.poll() is None:
            process.send_signal(signal.SIGTERM)
            time.sleep(0.05)
        assert process.stderr.read() == b"Error: Stopped by SIGTERM before the end.\n"
    assert process.returncode == 143 and contents() == before


@pytest.mark.parametrize(
    ("command", "subject", "flag"),
    [
        ("fit", "The model", "--formula"),
        ("fit", "Penalty", "--no-standardize"),
        ("fit", "Output", "--report"),
        ("evaluate", "Validation", "--bootstrap"),
        ("predict", "Reading", "--sheet"),
        ("table", "Output", "--per"),
    ],
)
def test_help_lists_a_flag_under_its_subject(command, subject, flag, capsys):
    run(f"{command} --help")
    assert flag in capsys.readouterr().out.split(f"\n{subject}:\n")[1].split("\n\n")[0]


def test_only_the_flags_that_were_given_are_handed_on(monkeypatch):
    calls, fit = [], oddsmith.fit
    monkeypatch.setattr(oddsmith, "fit", lambda *args, **given: calls.append(given) or fit(*args))
    run(f"{FIT} --alpha 0.1 --l1_ratio 0 --no-standardize --costs fp=1,fn=5 --header 1")
    costs = {"fp": 1, "fn": 5}
    assert calls == [{"alpha": 0.1, "l1_ratio": 0, "standardize": False, "costs": costs}]
