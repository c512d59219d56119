"""The package's version, and what importing it loads."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import clusterglm as cg


def test_version_heads_changelog():
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"^## (.*)", changelog, re.MULTILINE)[0] == cg.__version__


def test_fit_imports_no_unused_package():
    script = (
        "import sys, clusterglm as cg; cg.lm('y ~ x', {'x': [1, 2, 3], 'y': [1, 3, 2]});"
        "print(*sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    loaded = set(result.stdout.split())
    assert "clusterglm.models" in loaded
    assert not loaded & {"matplotlib", "numba", "clusterglm.contrasts", "clusterglm.teaching"}


def test_public_annotations_resolve():
    """Editors call `inspect.signature`, which evaluates them."""
    public = [getattr(module, name) for module in (cg, cg.contrasts) for name in module.__all__]
    methods = [x for owner in filter(inspect.isclass, public) for x in vars(owner).values()]
    for function in filter(inspect.isfunction, public + methods):
        inspect.signature(function)
    assert inspect.signature(cg.Fit.explain).return_annotation.__name__ == "Worked"
