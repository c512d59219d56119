import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from clusterglm.cli import main

ROOT = Path(__file__).parents[2]


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in a folder of small files."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "vignettes/data", "vignettes/data")
    for name in ("warpbreaks", "mtcars", "ships", "birthwt"):
        shutil.copy(ROOT / f"tests/datasets/{name}.csv", ".")
    rows = [f"{g},{int(i < k)}" for g, k in zip("ABC", (18, 12, 6), strict=True) for i in range(30)]
    Path("events.csv").write_text("\n".join(["cluster,event", *rows]))

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return Done(status, *capsys.readouterr())

    return run
