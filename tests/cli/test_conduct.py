"""What every command owes its user: short errors, safe files, quiet pipes and a true manual."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "clusterglm"]
MANUAL = Path(__file__).parents[2] / "docs/command-line.md"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "Name a command"),
        ("fit mtcars.csv mpg ~ wt", "in quotes"),
        ("fit absent.csv 'y ~ x'", "absent.csv"),
        ("fit mtcars.csv 'mpg ~ C(cly)'", "'cyl'"),
        ("fit mtcars.csv 'mpg ~ (wt'", "at: (wt"),
        ("fit mtcars.csv 'am ~ wt' --family binomal", "--family binomal is not known"),
        ("fit mtcars.csv 'mpg ~ wt' --vcov CR1", "CR1:COLUMN"),
        ("fit mtcars.csv 'mpg ~ wt' --factor wt", "C(wt)"),
        ("fit mtcars.csv 'mpg ~ wt' --reference 4", "no factor"),
        ("fit mtcars.csv 'mpg ~ C(cyl)' --reference 5", "no level '5'"),
        ("fit mtcars.csv 'mpg ~ C(cyl) + C(am)' --reference 5", "No factor has"),
        ("fit mtcars.csv 'mpg ~ C(cyl)' --level 95", "--level"),
        ("fit mtcars.csv 'mpg ~ wt' --explain --format csv", "--explain"),
        ("fit mtcars.csv 'mpg ~ wt' --plot picture", ".png"),
        ("fit mtcars.csv 'mpg ~ wt' --save nowhere/m.json", "folder that exists"),
        ("groups mtcars.csv '~ wt' --method mixture --stability", "--k 3"),
        ("groups mtcars.csv '~ wt' --k 2 --height 3", "has no --height"),
        ("groups mtcars.csv '~ wt' --k 2 --weights wt", "NAME=VALUE"),
        ("predict mtcars.csv mtcars.csv", "mtcars.csv"),
    ],
)
def test_an_error_is_one_line(run, line, words):
    done = run(line)
    (message,) = done.err.splitlines()
    assert done.status in (1, 2) and done.out == ""
    assert message.startswith("clusterglm: error:") and words in message


def test_reading_options_are_named_as_they_are_typed(run):
    Path("w.csv").write_bytes("g\ty\nZürich\t1,5\nZürich\t2,5\nBern\t4\nBern\t5\n".encode("cp1252"))
    assert "give --encoding" in run("fit w.csv 'y ~ g'").err
    assert "Zürich" in run("fit w.csv 'y ~ g' --encoding cp1252 --sep tab --decimal ,").out


@pytest.mark.parametrize("name", ["args", "run", "line", "status", "start", "work", "sys"])
def test_a_formula_sees_no_variables(run, name):
    assert f"no column '{name}'" in run(f"fit mtcars.csv 'mpg ~ I(wt * {name})'").err


def test_letter_case_is_matched_only_when_there_is_no_doubt(run):
    Path("d.csv").write_text("y,age,Age,log\n1,1,5,1\n2,2,3,2\n4,3,4,5\n3,5,1,3\n")
    assert "y ~ Age + log(log)" in run("fit d.csv 'Y ~ Age + log(LOG)'").out
    assert "no column 'AGE'" in run("fit d.csv 'y ~ AGE'").err


@pytest.mark.parametrize(
    "line",
    [
        "fit mtcars.csv 'mpg ~ wt' --save ./mtcars.csv",
        "fit mtcars.csv 'mpg ~ wt' --plot link.png",
        "fit mtcars.csv 'mpg ~ wt' --plot a.png --diagnostics a.png",
        "groups mtcars.csv '~ wt' --k 2 --labels mtcars.csv",
        "predict mtcars.csv events.csv --output mtcars.csv",
    ],
)
def test_no_output_lands_on_an_input(run, line):
    before = Path("mtcars.csv").read_bytes()
    os.link("mtcars.csv", "link.png")
    assert "would overwrite" in run(line).err
    assert Path("mtcars.csv").read_bytes() == before


def test_standard_input_into_a_closed_pipe(run):
    reader, writer = os.pipe()
    os.close(reader)
    with open("mtcars.csv") as data:
        line = [*COMMAND, "fit", "-", "mpg ~ wt", "--save", "m.json"]
        done = subprocess.run(line, stdin=data, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"") and Path("m.json").exists()


@pytest.mark.parametrize("command", ["", "fit", "groups", "predict", "practice"])
def test_help_has_examples(run, command):
    done = run(f"{command} --help")
    assert done.status == 0 and f"examples:\n  clusterglm {command}" in done.out


def test_version(run):
    assert re.fullmatch(r"clusterglm \d+\.\d+\S*\n", run("--version").out)


def test_the_manual_shows_real_output(run):
    sessions = re.findall(r"```console\n\$ clusterglm (.*?)\n(.*?)```", MANUAL.read_text(), re.S)
    assert sessions
    for line, shown in sessions:
        done = run(line)
        assert doctest.OutputChecker().check_output(shown, done.err + done.out, doctest.ELLIPSIS), (
            done
        )
