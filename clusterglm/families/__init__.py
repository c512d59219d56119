"""Response distributions, links, and the measures that predictions are scored by."""

from clusterglm.families.base import Family, Working
from clusterglm.families.catalogue import family_named

__all__ = ["Family", "Working", "family_named"]
