import subprocess
import sys

import numba
import pytest
from numba.core import event

from clusterglm.compilation import compile_cached
from clusterglm.penalized.kernel.build import Announcer
from clusterglm.penalized.paths import solver


def test_numba_waits_for_the_first_fit_which_then_loads_from_the_cache_in_silence():
    solver()
    script = (
        "import sys; from clusterglm.penalized import lasso; print('numba' in sys.modules);"
        "lasso('y ~ x', {'y': [1, 3, 2, 5], 'x': range(4)}, folds=2); print('numba' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout.split(), result.stderr) == (["False", "True"], "")


def test_compiling_is_announced_once(capsys):
    with event.install_listener("numba:compile", Announcer()):
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("compiling") == 1


def test_function_compiles_without_cache_directory():
    namespace = {}
    exec("def increment(x): return x + 1", namespace)  # Numba has no cache locator for a string
    assert compile_cached(namespace["increment"], "int64(int64)")(1) == 2


def truncate(content):
    return content[: len(content) // 2]


def zero_object_code(content):
    """The file is still a valid pickle."""
    start = content.find(b"\x7fELF") + 16
    return content[:start] + bytes(400) + content[start + 400 :]


@pytest.mark.parametrize(
    "pattern, corrupt",
    [
        ("*.nbi", truncate),
        ("*.nbi", lambda _: b""),
        ("*.nbc", truncate),
        ("*.nbc", zero_object_code),
    ],
)
def test_corrupt_cache_is_rebuilt(pattern, corrupt, tmp_path, monkeypatch):
    def increment(x):
        return x + 1

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_cached(increment)(1)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    for expected_hit_count in (0, 1):
        compiled = compile_cached(increment)
        assert compiled(1) == 2
        assert compiled.stats.cache_hits.total() == expected_hit_count
