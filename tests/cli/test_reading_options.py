"""The options of `cg.read` on the command line."""

import io

import pandas as pd
import pytest

from clusterglm.cli import main


def test_reading_options_reach_reader(tmp_path, capsys):
    path = tmp_path / "visits.csv"
    path.write_text("code,y\nicd,days\n250.1,1\n250.10,3\n250.1,-99\n250.10,5\n250.1,ND\n250.1,3\n")
    options = ["--header-rows", "2", "--text-columns", "code icd", "--keep-rows"]
    options += ["--missing-codes", "-99", "--missing-codes", "ND"]
    assert main(["fit", str(path), "`y days` ~ 0 + `code icd`", "--format", "csv", *options]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert table["estimate"][:2].tolist() == pytest.approx([2, 4])


def test_warning_names_flag(tmp_path, capsys):
    path = tmp_path / "visits.csv"
    path.write_text("g,y\na,1\na,2\nb,4\nb,7\nTotal,14\n")
    assert main(["fit", str(path), "y ~ g"]) == 0
    assert "give --keep-rows." in capsys.readouterr().err
