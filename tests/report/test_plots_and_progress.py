import io
import sys
import time

import pytest
from matplotlib.figure import Figure

from clusterglm.report import plots, progress


def test_labels_are_not_read_as_mathematics():
    ax = Figure().subplots()
    assert plots.axes(ax) is ax
    ax.set_title(r"$\nonsense$")
    with pytest.raises(ValueError, match="nonsense"):
        ax.figure.draw_without_rendering()
    ax.set_title(plots.plain(r"$\nonsense$"))
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("terminal", "patience", "bar"), [(True, -1, True), (True, 60, False), (False, -1, False)]
)
def test_a_bar_needs_a_terminal_and_a_long_run(monkeypatch, terminal, patience, bar):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    assert list(progress.progress(range(4), "Folds")) == [0, 1, 2, 3]
    assert ("Folds" in sys.stderr.getvalue()) == bar
    with progress.waiting("Merging"):
        give_up = time.monotonic() + (10 if bar else 0.05)
        while "Merging" not in sys.stderr.getvalue() and time.monotonic() < give_up:
            time.sleep(0.01)
    assert ("Merging: " in sys.stderr.getvalue()) == bar
