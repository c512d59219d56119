"""The compiled linkage kernels, against SciPy and the definition of a greedy merge."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform

import clusterglm as cg
from clusterglm.groups import agglomeration, ward

pytestmark = pytest.mark.filterwarnings("ignore:.*clusters hold only")
LINKAGES = ["ward", "complete", "average", "single"]


@pytest.fixture(params=["scipy", "kernel"])
def backend(request, monkeypatch):
    """Each kernel call is limited to a few searches, so its state must survive many calls."""
    if request.param == "kernel":
        monkeypatch.setattr(agglomeration, "MAX_SCIPY_LEAVES", 0)
        monkeypatch.setattr(agglomeration, "READS_PER_CALL", 1_000)


def cluster_array(x, **options):
    return cg.hclust("~ .", pd.DataFrame(x).add_prefix("x"), 4, standardize=False, **options)


@pytest.mark.parametrize(
    "linkage, metric",
    [("ward", "euclidean")]
    + [(name, x) for name in LINKAGES[1:] for x in ("euclidean", "manhattan", "correlation")],
)
def test_hierarchy_with_duplicates_matches_scipy(backend, same_partition, linkage, metric):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.lognormal(size=(150, 4)), rng.integers(1, 4, 150), axis=0)
    expected = hierarchy.linkage(x, linkage, metric.replace("manhattan", "cityblock"))
    groups = cluster_array(x, linkage=linkage, metric=metric)
    assert groups.heights == approx(expected[:, 2], abs=1e-12)
    assert same_partition(groups.labels, hierarchy.fcluster(expected, 4, "maxclust"))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_incomplete_rows_match_scipy_on_r_distances(backend, linkage):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 4))
    x[np.arange(40), rng.integers(4, size=40)] = np.nan
    x = np.vstack([x, x[:10]])
    distances = pdist(x, lambda a, b: np.sqrt(4 * np.nanmean((a - b) ** 2)))
    heights = cluster_array(x, linkage=linkage, missing="partial").heights
    assert heights == approx(hierarchy.linkage(distances, linkage)[:, 2], abs=1e-7)


def test_pairs_without_a_shared_input_get_the_mean_distance_of_all_rows():
    x = np.array([[0, np.nan]] * 3 + [[np.nan, 1]] * 2 + [[4, 6], [9, 2], [20, 30]])
    squares = (x[:, None] - x) ** 2
    shared_counts = (~np.isnan(squares)).sum(axis=2)
    matrix = np.sqrt(
        2 * np.nansum(squares, axis=2) / np.where(shared_counts, shared_counts, np.nan)
    )
    distances = squareform(matrix, checks=False)
    distances[np.isnan(distances)] = np.nanmean(distances)
    heights = cluster_array(x, linkage="average", missing="partial").heights
    assert heights == approx(hierarchy.linkage(distances, "average")[:, 2])


@pytest.mark.parametrize("linkage", LINKAGES)
def test_every_merge_on_a_lattice_joins_a_closest_pair(backend, linkage):
    def measure_distance(first, second):
        if linkage == "ward":
            factor = 2 * len(first) * len(second) / (len(first) + len(second))
            return np.sqrt(factor) * np.linalg.norm(first.mean(axis=0) - second.mean(axis=0))
        reduce = {"complete": np.max, "average": np.mean, "single": np.min}[linkage]
        return reduce(cdist(first, second))

    x = np.random.default_rng(2).integers(0, 5, (28, 2)) / 10
    x = x[np.lexsort(x.T[::-1])]  # the order of the leaves
    clusters = dict(enumerate(x[:, None]))
    merges = cluster_array(x, linkage=linkage).to_dict()["details"]["merges"]
    for step, (first, second, height, size) in enumerate(merges):
        smallest = min(
            measure_distance(clusters[i], clusters[j]) for i in clusters for j in clusters if i < j
        )
        pair = clusters.pop(first), clusters.pop(second)
        assert [measure_distance(*pair), height] == approx([smallest, smallest], abs=1e-12)
        clusters[len(x) + step] = np.vstack(pair)
        assert len(clusters[len(x) + step]) == size


@pytest.mark.parametrize("min_rows_for_trees", [2, 10**6])
def test_ward_with_counts_matches_scipy_across_blocks(monkeypatch, min_rows_for_trees):
    monkeypatch.setattr(ward, "FEWEST_ROWS", min_rows_for_trees)
    rng = np.random.default_rng(3)
    x, counts = 1e6 + rng.normal(size=(1_200, 3)), rng.choice([1, 1, 4], 1_200)
    expected = hierarchy.ward(x.repeat(counts, axis=0))[:, 2]
    assert cluster_array(x, row_weights=counts).heights == approx(expected, abs=1e-9)


INTERRUPT_SCRIPT = """
import signal, sys
import numpy as np, pandas as pd
import clusterglm as cg

data = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 8))).add_prefix("x")
cg.hclust("~ .", data[:1_100], 2, linkage=sys.argv[1])  # loads the kernel

def interrupt_inside_kernel_loop(number, frame):
    while frame is not None:
        if frame.f_code.co_name == "_run_kernel" and frame.f_locals.get("active_count", 0) > 1:
            if frame.f_locals["active_count"] < frame.f_locals["point_count"]:
                signal.setitimer(signal.ITIMER_REAL, 0)
                sys.exit(0)
        frame = frame.f_back

signal.signal(signal.SIGALRM, interrupt_inside_kernel_loop)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
cg.hclust("~ .", data[: int(sys.argv[2])], 2, linkage=sys.argv[1])
sys.exit("No signal was handled between two merges.")
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("linkage, row_count", [("ward", 30_000), ("average", 4_000)])
def test_signals_are_handled_between_merges(linkage, row_count):
    command = [sys.executable, "-c", INTERRUPT_SCRIPT, linkage, str(row_count)]
    subprocess.run(command, check=True, timeout=120)
