"""Seeded GLM inputs that are hard to fit: saturated, skewed, rare, badly scaled or strong."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

KINDS = ("saturated", "skewed", "rare", "badly_scaled", "strong")
# Each family's links. The first is drawn for at least half of its inputs.
LINKS = {
    "binomial": ("logit", "probit", "cloglog", "cauchit", "log", "identity"),
    "quasibinomial": ("logit", "probit", "cloglog"),
    "poisson": ("log", "sqrt", "identity"),
    "quasipoisson": ("log", "sqrt", "identity"),
    "negative_binomial": ("log", "log", "sqrt", "identity"),
    "gaussian": ("log", "identity", "inverse", "sqrt"),
    "gamma": ("log", "inverse", "identity", "sqrt"),
    "inverse_gaussian": ("log", "1/mu^2", "inverse", "identity"),
    "tweedie": ("log", "log", "sqrt"),
}
FAMILY_SHARES = np.array([5, 1, 3, 1, 4, 1.5, 2, 1, 1.5]) / 20
FIRTH_LINKS = ("logit", "probit", "cloglog", "cauchit")
COVARIATE_TERMS = ("x", "x + z", "g + x", "g + x + z", "g * x", "g + h + x", "x * z")


@dataclass(frozen=True)
class HardInput:
    seed: int
    kind: str
    family: str
    link: str
    power: float | None
    firth: bool
    terms: str
    data: pd.DataFrame  # `y` is the response, `w` the prior weights and `o` the offset
    has_counts: bool  # whether a binomial response is passed as cbind(events, others)

    @property
    def arguments(self) -> dict:
        """The keyword arguments of cg.glm()."""
        response = "cbind(events, others)" if self.has_counts else "y"
        offset = " + offset(o)" if self.data["o"].any() else ""
        arguments = {
            "formula": f"{response} ~ {self.terms}{offset}",
            "data": self.data,
            "family": self.family,
            "link": self.link,
            "power": self.power,
        }
        if not self.has_counts and (self.data["w"] != 1).any():
            arguments["weights"] = "w"
        if self.firth:
            arguments["method"] = "firth"
        return arguments


def generate_input(seed: int) -> HardInput:
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    family = str(rng.choice(list(LINKS), p=FAMILY_SHARES))
    link = LINKS[family][0] if rng.random() < 0.5 else str(rng.choice(LINKS[family]))
    power = float(rng.choice([1.1, 1.5, 1.9, 2.5])) if family == "tweedie" else None
    allows_firth = (family == "binomial" and link in FIRTH_LINKS) or (
        family == "poisson" and link == "log"
    )
    firth = allows_firth and rng.random() < 0.2

    if kind == "saturated":
        terms, columns, effect = draw_table(rng)
    else:
        terms, columns, effect = draw_covariates(rng, kind)
    row_count = len(effect)
    offset = np.zeros(row_count)
    if link in ("log", "logit", "cloglog") and rng.random() < 0.25:
        offset = rng.normal(size=row_count) * rng.choice([0.3, 1, 2.5])
        if family == "binomial" and link == "log":
            offset = -np.abs(offset)

    has_counts = family in ("binomial", "quasibinomial") and (
        kind == "saturated" or rng.random() < 0.3
    )
    weights = draw_trials(rng, row_count, kind) if has_counts else draw_weights(rng, row_count)
    if family in ("binomial", "quasibinomial"):
        trials = weights if has_counts else np.ones(row_count)
        events = rng.binomial(
            trials.astype(int), draw_probabilities(rng, kind, link, effect + offset)
        )
        columns |= {"y": events / trials, "events": events, "others": trials - events}
    else:
        columns["y"] = draw_response(rng, kind, family, link, power, effect, offset)
    data = pd.DataFrame(columns | {"w": weights, "o": offset})
    return HardInput(seed, kind, family, link, power, bool(firth), terms, data, bool(has_counts))


def draw_table(rng: np.random.Generator) -> tuple[str, dict, np.ndarray]:
    """Return a one-way or two-way table with a coefficient for each cell."""
    g_count, h_count = rng.integers(2, 7), rng.choice([1, 1, 2, 3])
    cells = np.tile(np.arange(g_count * h_count), rng.choice([1, 1, 1, 3]))
    columns = {"g": format_levels(cells % g_count), "h": format_levels(cells // g_count)}
    effect = rng.normal(size=g_count * h_count)[cells] * rng.choice([0.3, 1, 2])
    return "g * h" if h_count > 1 else str(rng.choice(["g", "g", "0 + g"])), columns, effect


def draw_covariates(rng: np.random.Generator, kind: str) -> tuple[str, dict, np.ndarray]:
    """Return the terms, the columns and each row's effect, which need not be linear in `x`."""
    row_count = rng.choice([100, 300, 1000] if kind == "rare" else [15, 30, 60, 200, 500])
    g_count = rng.integers(2, 6)
    g = rng.choice(g_count, row_count, p=rng.dirichlet(np.full(g_count, 2.0)))
    h = rng.integers(0, 3, row_count)
    g[:2] = h[2:4] = 0, 1
    x, z = rng.normal(size=(2, row_count))
    signal = x
    if kind == "skewed":
        is_log_normal = rng.random() < 0.8
        x = np.exp(x * rng.choice([1, 1.5, 2, 3])) if is_log_normal else rng.standard_cauchy(len(x))
        signal = [np.arcsinh(x), 2 * x / x.std(), x.clip(-8, 8) / 2][rng.integers(3)]
        signal = signal - np.median(signal)
    strength = rng.choice([1.5, 2.5, 4] if kind == "strong" else [0.2, 0.5, 1])
    terms = str(rng.choice(COVARIATE_TERMS))
    effect = signal * rng.choice([-1, 1])
    if "g" in terms:
        effect = effect + rng.normal(size=g_count)[g]
    if "z" in terms:
        effect = effect + z / 2
    if kind == "badly_scaled":
        if rng.random() < 0.3:
            z = x + z * 10.0 ** rng.integers(-4, -1)
        x = (x + rng.choice([0, 3, 200, 1e5])) * 10.0 ** rng.integers(-8, 9)
        z = z * 10.0 ** rng.integers(-8, 9)
    columns = {"g": format_levels(g), "h": format_levels(h), "x": x, "z": z}
    return terms, columns, (strength * effect).clip(-12, 12)


def format_levels(codes: np.ndarray) -> np.ndarray:
    return np.array(list("abcdef"))[codes]


def draw_trials(rng: np.random.Generator, row_count: int, kind: str) -> np.ndarray:
    maximum = rng.choice([30, 500, 500, 1e4, 1e7] if kind == "saturated" else [5, 50, 1000])
    return np.ceil(maximum ** rng.uniform(0.3, 1, row_count))


def draw_weights(rng: np.random.Generator, row_count: int) -> np.ndarray:
    choice = rng.random()
    if choice < 0.15:
        return rng.integers(1, 20, row_count).astype(float)
    if choice < 0.3:
        return np.ceil(np.exp(rng.normal(2, 2, row_count)))
    return np.ones(row_count)


def draw_probabilities(
    rng: np.random.Generator, kind: str, link: str, effect: np.ndarray
) -> np.ndarray:
    intercept = rng.uniform(-7, -3) if kind == "rare" else rng.uniform(-4, 2)
    probabilities = special.expit(intercept + effect)
    if link == "log":
        return 0.8 * probabilities
    if link == "identity":
        return 0.1 + 0.8 * probabilities
    if link == "probit":
        return stats.norm.cdf((intercept + effect) / 1.7)
    return probabilities


def draw_response(
    rng: np.random.Generator,
    kind: str,
    family: str,
    link: str,
    power: float | None,
    effect: np.ndarray,
    offset: np.ndarray,
) -> np.ndarray:
    """Return counts or amounts. For a link other than log, most means are within its range."""
    if link == "log" or rng.random() < 0.2:
        relative_mean = np.exp(effect + offset)
    else:
        eta = effect - effect.min() + rng.choice([0.1, 1, 3])
        exponent = {"identity": 1, "sqrt": 2, "inverse": -1, "1/mu^2": -0.5}[link]
        relative_mean = eta**exponent
    level = np.exp(rng.uniform(-5, -2) if kind == "rare" else rng.uniform(-1, 5))
    if kind == "saturated":
        level *= rng.choice([1, 1, 1e4])
    mean = level * relative_mean
    if family in ("poisson", "quasipoisson", "negative_binomial"):
        theta = rng.choice([0.05, 0.3, 1, 5, 50, 1e4] if family != "poisson" else [2, 1e9, 1e9])
        return rng.poisson(np.minimum(rng.gamma(theta, mean / theta), 1e12))

    shape = rng.choice([0.5, 2, 10, 200])
    if family == "gaussian":
        noise = rng.normal(size=len(mean)) / np.sqrt(4 * shape)
        amounts = mean + noise * (mean if rng.random() < 0.5 else np.median(mean))
    elif family == "inverse_gaussian":
        amounts = mean * rng.wald(1, shape, len(mean))
    elif power is not None and power < 2:
        claims = rng.poisson(mean ** (2 - power))
        amounts = rng.gamma(claims * shape, mean ** (power - 1) / shape)
    else:
        amounts = rng.gamma(shape, mean / shape)
    return amounts * 10.0 ** rng.integers(-8, 9) if kind == "badly_scaled" else amounts
