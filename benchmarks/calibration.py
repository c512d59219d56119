"""Coverage, family-wise error and false alarms, by simulation: the figures in docs/accuracy.md.

python benchmarks/calibration.py [--repeats N] [the first words of some sections' titles]
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import plain_trials
import richer_trials

import clusterglm as cg


def rate(repeats: int, trial: plain_trials.Trial) -> float:
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore", category=cg.ClusterGLMWarning):
        return float(np.mean([trial(rng) for _ in range(repeats)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=[""])
    parser.add_argument("--repeats", type=int, default=2_000)
    arguments = parser.parse_args()
    every = [*plain_trials.trials(), *richer_trials.trials()]
    chosen = [each for each in every if each[0].startswith(tuple(arguments.sections))]
    sections, names, functions = zip(*chosen, strict=True)
    with ProcessPoolExecutor() as pool:
        rates = pool.map(partial(rate, arguments.repeats), functions)
        for i, (section, name, share) in enumerate(zip(sections, names, rates, strict=True)):
            if section not in sections[:i]:
                print(f"\n### {section}\n\n| case | share |\n| --- | --- |")
            print(f"| {name} | {share:.1%} |", flush=True)
