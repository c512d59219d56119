"""The names that docstring examples take for granted."""

from typing import Any

import numpy as np
import pandas as pd
import pytest

import clusterglm


@pytest.fixture(autouse=True)
def usual_imports(doctest_namespace: dict[str, Any]) -> None:
    doctest_namespace.update(cg=clusterglm, np=np, pd=pd)
