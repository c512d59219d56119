"""Print the tables of docs/performance.md. Rscript must be on the PATH.

For the fits, GLUM_PYTHON must name a Python 3.14 interpreter that has glum and pyarrow.

python benchmarks/run.py [--quick] [fits small follow_up mixed groups lasso files calls scale]
"""

import argparse
import importlib
import os
import platform
import subprocess
from importlib.metadata import version
from typing import Any

AREAS = {
    "fits": "Fits of 1,000,000 rows",
    "small": "Small calls",
    "follow_up": "Tests of terms and contrasts",
    "mixed": "Random effects",
    "groups": "Groups",
    "lasso": "Lasso",
    "files": "Files",
    "calls": "Every call, and how it grows",
    "scale": "Scale and memory",
}
PACKAGES = [
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "statsmodels",
    "pyfixest",
    "glmm",
    "scikit-learn",
    "fastcluster",
    "dask",
]
R_VERSIONS = """cat("R", format(getRversion()))
for (p in c("fixest", "emmeans", "marginaleffects", "car", "lme4", "glmnet"))
  cat(",", p, format(packageVersion(p)))"""


def duration(seconds: float) -> str:
    if seconds != seconds:
        return ""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def cells(row: dict[str, Any]) -> dict[str, str]:
    if "work" not in row:
        return row
    if "peer" not in row:
        return {"work": row["work"], "time": duration(row["seconds"]), "memory": row["memory"]}
    ratio = row["peer_seconds"] / row["our_seconds"]
    verdict = "met" if ratio >= row["target"] else "**missed**"
    return {
        "work": row["work"],
        "fastest peer": row["peer"],
        "peer": duration(row["peer_seconds"]),
        "clusterglm": duration(row["our_seconds"]),
        "ratio": f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}",
        "target": f"{row['target']:.2g}, {verdict}",
        "same answer": "yes" if row["agrees"] else "**no**",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=list(AREAS))
    parser.add_argument("--quick", action="store_true", help="small inputs, to try the scripts")
    arguments, agreed = parser.parse_args(), True
    in_r = subprocess.run(["Rscript", "-e", R_VERSIONS], check=True, capture_output=True, text=True)
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    print(
        f"{os.cpu_count()} cores, {platform.machine()}. Python {platform.python_version()}, "
        f"{packages}; {in_r.stdout}."
    )
    for area in arguments.areas:
        rows = importlib.import_module(area).run(arguments.quick)
        agreed &= all(row.get("agrees", True) for row in rows)
        table = [cells(row) for row in rows]
        print(f"\n## {AREAS[area]}\n")
        for line in (table[0], ["---"] * len(table[0]), *(row.values() for row in table)):
            print(f"| {' | '.join(line)} |", flush=True)
    return 0 if agreed else 1


if __name__ == "__main__":
    raise SystemExit(main())
