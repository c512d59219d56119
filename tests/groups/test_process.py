"""Threads and forks find the process as it was."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pandas as pd, threadpoolctl
import clusterglm as cg
from clusterglm.threads import threaded_map

big = pd.DataFrame(np.random.default_rng(0).normal(size=(25_000, 16))).add_prefix("x")
few = big.iloc[:300, :3]

def work(seed):
    cg.mixture("~ .", few, 2, starts=1).compare(cg.spectral("~ .", few, 2))
    cg.choose_k("~ .", few, [2], starts=1)
    cg.hclust("~ .", big[:300], 2).assign(big[:3000])
    cg.lasso("x0 ~ .", few)
    return cg.kmeans("~ x0 + x1 + x2 + x3", big, 3, starts=2, seed=seed).wss

def state():
    return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()], warnings.filters[:]

def in_child():
    with threaded_map() as over_cores:
        assert over_cores is not map
    sys.exit(0 if state() == before and work(0) == alone else 1)

def hold():
    with threaded_map():
        holding.set()
        done.wait()

alone, before = work(0), state()
assert abs(list(ThreadPoolExecutor(4).map(work, range(4)))[0] / alone - 1) < 1e-12
assert state() == before and "sklearn" not in sys.modules

holding, done = threading.Event(), threading.Event()
threading.Thread(target=hold, daemon=True).start()
holding.wait()
child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
child.start()
done.set()
child.join(60)
assert child.exitcode == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_and_forks():
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=180, env=env)


def run_script(script, **variables):
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2"} | variables
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180, env=env)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    return result.stdout.split()


BLAS_LIMIT_SCRIPT = """
import threading
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
from clusterglm.threads import threaded_map

def print_thread_count():
    print(max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"))

def hold_limit():
    with threadpool_limits(1):
        print_thread_count()
        is_limited.set()
        may_exit.wait()

is_limited, may_exit = threading.Event(), threading.Event()
threadpool_limits(2).__enter__().__exit__(None, None, None)
with threaded_map():
    print_thread_count()
thread = threading.Thread(target=hold_limit)
thread.start()
is_limited.wait()
with threaded_map():  # the other thread's limit ends first, and must not be restored afterwards
    may_exit.set()
    thread.join()
print_thread_count()
"""


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="needs two BLAS threads")
def test_blas_limits_work_on_other_threads_after_call():
    assert run_script(BLAS_LIMIT_SCRIPT) == ["1", "1", "2"]


LATE_THREAD_SCRIPT = """
import threading
import numpy as np
import clusterglm as cg

def fit_after_main_thread():
    threading.main_thread().join()
    x = np.arange(300_000) % 7
    print(round(cg.lm("y ~ x", {"x": x, "y": 2 * x + np.arange(300_000) % 2}).coef["x"], 3))

def map_across_shutdown():
    from clusterglm.threads import threaded_map
    with threaded_map() as over_cores:
        print(sum(over_cores(abs, [-1, -2])))
        has_started.set()
        threading.main_thread().join()
        print(sum(over_cores(abs, [-3, -4])))

has_started = threading.Event()
"""


def test_fit_on_thread_that_outlives_main_thread():
    script = LATE_THREAD_SCRIPT + "threading.Thread(target=fit_after_main_thread).start()"
    assert run_script(script) == ["2.0"]


def test_main_thread_may_end_during_call():
    start = "threading.Thread(target=map_across_shutdown).start(); has_started.wait()"
    assert run_script(LATE_THREAD_SCRIPT + start) == ["3", "7"]
