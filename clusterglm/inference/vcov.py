"""The estimators that a user can ask for with vcov=."""

from collections.abc import Mapping
from typing import Any

from clusterglm.errors import ClusterGLMError, listing
from clusterglm.inference.cr2 import CR2
from clusterglm.inference.estimators import Clustered, Estimator, Heteroskedastic
from clusterglm.inference.welch import Welch

ESTIMATORS: dict[str, type[Estimator]] = {
    **dict.fromkeys(["HC0", "HC1", "HC2", "HC3"], Heteroskedastic),
    "welch": Welch,
    "CR1": Clustered,
    "CR2": CR2,
}


def requested(vcov: Any) -> tuple[str | None, Any]:
    """The estimator's name and its clusters, from what a user gave as vcov=."""
    name, clusters = vcov, None
    if isinstance(vcov, Mapping) and len(vcov) == 1:
        ((name, clusters),) = vcov.items()
    kind = ESTIMATORS.get(name) if isinstance(name, str) else None
    if vcov is None or (kind and kind.needs_clusters == (clusters is not None)):
        return name, clusters
    plain = [name for name, kind in ESTIMATORS.items() if not kind.needs_clusters]
    others = " or ".join(f'{{"{name}": column}}' for name in ESTIMATORS if name not in plain)
    raise ClusterGLMError(f"vcov={vcov!r} is not known. Use one of {listing(plain)}, or {others}.")
