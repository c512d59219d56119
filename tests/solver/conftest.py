"""Data, a dense oracle that shares no code with the package, and the only two ways inside it."""

import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from threadpoolctl import threadpool_limits

from clusterglm.data.rows import Block
from clusterglm.design.layout import Layout
from clusterglm.models.fit import model_of
from clusterglm.solver.regression import Regression


@pytest.fixture
def solver_sums():
    """X'WX and X'W(z − η) as the solver adds them up, and how many columns it absorbs."""

    def sums(fit, coefficients):
        model = model_of(fit)
        layout = Layout(model.design)
        problem = Regression(layout, model.sample.training.rows, model.family, mean=np.nan)
        total = problem.sums(coefficients)
        columns = [layout.by_slot(unit) for unit in np.eye(layout.width)]
        gram = np.array([layout.by_column(total.gram.times(column)) for column in columns])
        return gram, layout.by_column(total.score), layout.width - len(layout.rest)

    return sums


@pytest.fixture
def split_rows(monkeypatch):
    """From this call on, every pass over rows in memory takes blocks of at most `size`."""

    def split(size):
        total = Block.total
        monkeypatch.setattr(Block, "total", lambda self, work, rows=0: total(self, work, size))

    return split


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    """On a busy machine, threads make the oracle's small products several times slower."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def rows():
    """`site` has enough levels for slopes by level to be absorbed."""
    rng, n = np.random.default_rng(0), 840
    data = pd.DataFrame({"g": rng.choice(list("abcd"), n), "h": rng.choice(list("uvw"), n)})
    data["site"] = [f"s{i:03}" for i in rng.permutation(n) % 105]
    data["firm"] = rng.integers(0, 30, n)
    data["x"], data["z"] = rng.uniform(-1, 1, n), rng.uniform(1, 3, n)
    data["w"], data["o"] = rng.uniform(0.5, 2, n), rng.uniform(0, 0.05, n)
    mean = 0.35 + 0.1 * data["x"] + 0.1 * (data["g"] == "b") - 0.05 * (data["h"] == "v")
    data["y"] = mean + rng.normal(size=n) * data["z"] / 10
    data["event"], data["trials"] = rng.binomial(1, mean), rng.integers(5, 12, n)
    data["share"] = rng.binomial(data["trials"], mean) / data["trials"]
    data["count"], data["amount"] = rng.poisson(20 * mean), rng.gamma(20, mean / 20)
    return data


class Dense:
    """A GLM by Fisher scoring on patsy's whole matrix, with a statsmodels family's functions."""

    def __init__(self, formula, data, family=None, weights=None, offset=None):
        y, x = patsy.dmatrices(formula, data)
        self.names, self.x, self.y = x.design_info.column_names, np.asarray(x), np.ravel(y)
        self.family = family or sm.families.Gaussian()
        self.prior = data[weights].to_numpy(float) if weights else np.ones(len(x))
        self.offset = data[offset].to_numpy() if offset else 0

    def working(self, coefficients):
        """W and z − η."""
        eta = self.x @ coefficients + self.offset
        mu, slope = self.family.link.inverse(eta), self.family.link.inverse_deriv(eta)
        return self.prior * slope**2 / self.family.variance(mu), (self.y - mu) / slope

    def fit(self):
        start = np.full(len(self.y), self.family.link(self.y.mean()))
        self.coef = np.linalg.lstsq(self.x, start)[0]
        for iteration in range(100):
            weight, residual = self.working(self.coef)
            self.bread = np.linalg.inv(self.x.T * weight @ self.x)
            step = self.bread @ (self.x.T @ (weight * residual))
            self.coef = self.coef + (step / 2 if iteration < 3 else step)  # full ones overshoot
            if np.abs(step).max() < 1e-11:
                break
        else:
            raise AssertionError("the oracle did not converge")
        self.mu = self.family.link.inverse(self.x @ self.coef + self.offset)
        self.df = len(self.y) - len(self.coef)
        self.pearson = weight @ residual**2 / self.df
        self.leverage = weight * np.sum(self.x @ self.bread * self.x, axis=1)
        self.scores = self.x * (weight * residual)[:, None]
        return self


@pytest.fixture(scope="session")
def dense():
    return Dense


@pytest.fixture(scope="session")
def family_of():
    """The statsmodels family for one of R's names and links."""
    links = {
        "cloglog": "CLogLog",
        "loglog": "LogLog",
        "cauchit": "Cauchy",
        "inverse": "InversePower",
    }
    links["1/mu^2"] = "InverseSquared"

    def family(name, link, **options):
        kind = getattr(sm.families, name.removeprefix("quasi").title().replace("_", ""))
        with warnings.catch_warnings(action="ignore"):  # of links that can leave the range
            function = getattr(sm.families.links, links.get(link, link.title()))()
            return kind(function, check_link=False, **options)

    return family
