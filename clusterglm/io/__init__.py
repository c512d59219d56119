"""Files in: data tables in the formats people keep them in, and saved models."""

from clusterglm.io.file_kinds import read
from clusterglm.io.saved_models import load

__all__ = ["load", "read"]
