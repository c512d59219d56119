"""Predictions against outcomes, for rows ranked by their predicted risk: calibration and lift."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families.measures import auc
from clusterglm.inference.wald import critical_value
from clusterglm.models import wording
from clusterglm.models.model import Model
from clusterglm.report.plots import GUIDE, PALETTE, axes, plain

BANDS = 10


class Experience(NamedTuple):
    """Totals for each row. Its exposure is its weight or trials, times that in a log offset."""

    exposure: np.ndarray
    actual: np.ndarray
    expected: np.ndarray
    variance: np.ndarray  # of the actual total, if the model is right

    @classmethod
    def of(cls, model: Model, rows: Block, eta: np.ndarray) -> Experience:
        mean = model.mean_at(eta)
        exposure = (
            rows.exposures if model.family.link.name == "log" else rows.weigh(np.ones(rows.size))
        )
        variance = model.dispersion * model.family.variance(mean) * np.ones(rows.size)
        return cls(exposure, *map(rows.weigh, (rows.response, mean, variance)))

    @property
    def risk(self) -> np.ndarray:
        return self.expected / self.exposure

    @property
    def actual_over_expected(self) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(self.actual.sum() / self.expected.sum())

    @property
    def gini(self) -> float:
        """Twice the area between the ordered Lorenz curve and its diagonal.

        The area above that curve is the chance that a claim outranks a unit of exposure.
        """
        is_claim = np.repeat([1.0, 0.0], len(self.actual))
        sizes = np.concatenate([self.actual, self.exposure])
        return float(2 * auc(is_claim, np.tile(self.risk, 2)[None], sizes)[0] - 1)

    def in_bands(self, key: np.ndarray, count: int = BANDS) -> tuple[Experience, np.ndarray]:
        """Totals in bands of about equal exposure, in order of `key`; and each row's band.

        Equal keys share a band, so a table gives what its people would.
        """
        mantissa, exponent = np.frexp(key)
        distinct, places = np.unique(np.ldexp(mantissa.round(10), exponent), return_inverse=True)
        if len(distinct) > count:
            sizes = np.bincount(places, self.exposure)
            middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
            places = pd.factorize(np.floor(middles * count + 1e-9))[0][places]
        return Experience(*(np.bincount(places, each) for each in self)), places


def measures(model: Model, rows: Block, eta: np.ndarray) -> dict[str, float]:
    """What `assess` adds for counts, and for amounts that can be zero."""
    if model.family.is_binomial or not model.family.has_zeros:
        return {}
    experience = Experience.of(model, rows, eta)
    return {"actual_over_expected": experience.actual_over_expected, "gini": experience.gini}


def plot_calibration(model: Model, rows: Block, eta: np.ndarray, whose: str, ax: Any) -> Axes:
    experience = _finite_experience(model, rows, eta)
    bands, _ = experience.in_bands(experience.risk)
    ax, expected = axes(ax), bands.risk
    margin = critical_value(np.inf, 0.95) * np.sqrt(bands.variance) / bands.exposure
    least, most = (
        -np.inf if model.family.is_signed else 0,
        1 if model.family.is_binomial else np.inf,
    )
    low, high = np.clip([expected - margin, expected + margin], least, most)
    ax.vlines(expected, low, high, "0.8", linewidth=5, label="95% range, if the model is right")
    ax.axline((expected[0], expected[0]), slope=1, **GUIDE)
    ax.plot(expected, bands.actual / bands.exposure, "o", color=PALETTE[0], label="Actual")
    what = wording.mean_name(model)
    ax.set(xlabel=plain(f"Predicted {what}"), ylabel=plain(f"Actual {what}"))
    overall = f"; actual over expected {experience.actual_over_expected:.3f}"
    ax.set_title(f"Calibration on {whose}" + overall * (not model.family.is_signed))
    ax.legend(frameon=False, fontsize=8, loc="upper left")
    return ax


def plot_lift(model: Model, rows: Block, eta: np.ndarray, whose: str, ax: Any) -> Axes:
    """Each bar is as wide as its share of the exposure, so its area is its share of the total."""
    experience = _finite_experience(model, rows, eta)
    bands, _ = experience.in_bands(experience.risk)
    ax, total = axes(ax), bands.exposure.sum()
    widths = 100 * bands.exposure / total
    middles = widths.cumsum() - widths / 2
    actual = bands.actual / bands.exposure
    ax.bar(middles, actual, widths, color=PALETTE[5], edgecolor="white", label="Actual")
    ax.plot(middles, bands.risk, "o-", color=PALETTE[1], markersize=4, label="Predicted")
    ax.axhline(bands.actual.sum() / total, label="Actual, overall", **GUIDE)
    what = wording.mean_name(model)
    unit = "exposure" if wording.has_exposure(model) else "cases"
    ax.set(xlabel=f"Per cent of {unit}, from the lowest prediction to the highest", xlim=(0, 100))
    ax.set_ylabel(plain(what[0].upper() + what[1:]))
    ax.grid(False, axis="x")
    score = ""
    if model.family.is_binomial:
        score = f"; AUC {auc(rows.response, experience.risk[None], rows.weights)[0]:.3f}"
    elif model.family.has_zeros:
        score = f"; Gini {experience.gini:.3f}"
    ax.set_title(f"Lift on {whose}{score}")
    ax.legend(frameon=False, fontsize=8, loc="upper left")
    return ax


def _finite_experience(model: Model, rows: Block, eta: np.ndarray) -> Experience:
    experience = Experience.of(model, rows, eta)
    if not np.isfinite(experience.expected).all():
        raise ClusterGLMError(
            "Some predictions are infinite, and cannot be drawn. Leave out the rows that lie far "
            "beyond the training rows."
        )
    return experience
