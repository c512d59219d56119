"""The tables that only a mixed model has: its variances, and each level's effects."""

from typing import Any

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError, listing, one_of, suggestion
from clusterglm.inference.estimators import WITHHELD_ERRORS
from clusterglm.inference.wald import check_level, critical_value
from clusterglm.models.mixed.model import CONFOUNDED_EFFECTS, MixedModel
from clusterglm.models.mixed.profiles import sd_limits
from clusterglm.models.model import Model
from clusterglm.report import Table
from clusterglm.report.columns import blank_where
from clusterglm.report.plots import PALETTE, axes, plain, styled
from clusterglm.solver.mixed.quadrature import Quadrature

# The variance of the latent error, which stands for the residual's in a binomial model.
_LATENT = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
_MOST_NAMED = 60


def require_mixed(model: Model, purpose: str) -> MixedModel:
    if not isinstance(model, MixedModel):
        raise ClusterGLMError(
            f"{purpose} is for a model with a random term. Add one: + (1 | group)."
        )
    return model


def method_of(model: MixedModel) -> str:
    solution = model.random.solution
    if model.family.is_linear:
        return "REML" if model.is_reml else "maximum likelihood"
    if solution.integration == Quadrature.name:
        return f"{solution.integration} with {' × '.join(map(str, solution.node_counts))} nodes"
    return solution.integration


def variance_components(
    model: MixedModel, interval: str | None = None, level: float = 0.95
) -> Table:
    one_of("interval", interval or "none", ("none", "profile"))
    check_level(level)
    rows, notes, random = [], list[str](), model.random
    confounded, is_confounded = model.confounded_variances, list[bool]()
    for term in random.terms:
        covariance, mask = random.covariance(term), confounded.get_mask(term)
        is_confounded += list(mask.diagonal())
        sd = np.sqrt(covariance.diagonal())
        with np.errstate(invalid="ignore"):
            correlations = (covariance / sd / sd[:, None]).clip(-1, 1)
        correlations[mask | mask.diagonal() | mask.diagonal()[:, None]] = np.nan
        for j, name in enumerate(term.effects.names):
            rows.append(
                [term.group.title, name, sd[j], correlations[j, 0] if j else np.nan, np.nan]
            )
        if len(sd) > 2 and np.isfinite(correlations[1:, 1:][np.triu_indices(len(sd) - 1, 1)]).any():
            pairs = zip(*np.tril_indices(len(sd), -1), strict=True)
            names = term.effects.names
            others = [
                f"{names[j]} with {names[i]}, {correlations[i, j]:.3f}" for i, j in pairs if j
            ]
            notes.append(f"Other correlations for {term.group.title}: {'; '.join(others)}.")
    if confounded.entries:
        sums = confounded.format_sums()
        determined = f", which give only {sums}" if sums else ""
        notes.append(f"NaN: not determined by the data{determined}.")
    if model.family.is_linear:
        rows.append(["Residual", "", np.sqrt(model.dispersion), np.nan, np.nan])
        is_confounded.append(False)
    frame = pd.DataFrame(rows, columns=["group", "term", "sd", "correlation", "share"])
    if frame["correlation"].notna().any():
        notes.append("Each correlation is with the first effect of the same random term.")
    if frame["term"].isin(["Intercept", ""]).all():
        latent = _LATENT.get(model.family.link.name, 0)
        frame["share"] = frame["sd"] ** 2 / ((frame["sd"] ** 2).sum() + latent or np.nan)
        whole = (
            "the latent variance"
            if latent
            else "the variance"
            if model.family.is_linear
            else "the groups' variance"
        )
        is_all = len(frame) == 1 and not latent  # of itself, which would read as all the variance
        notes += [f"share is of {whole} that the fixed terms leave."] * (not is_all)
        frame["share"] = np.nan if is_all else frame["share"]
    else:
        notes.append("With a random slope the variance differs by row, so it has no shares.")
    frame.loc[is_confounded, ["sd", "share"]] = np.nan
    if interval == "profile" and model.leakage_note:
        frame["conf_low"] = frame["conf_high"] = np.nan
        notes.append(model.leakage_note)
    elif interval == "profile":
        frame["conf_low"], frame["conf_high"] = sd_limits(model, level, ~np.array(is_confounded))
        notes.append(f"{100 * level:g}% profile intervals for sd.")
    optional = [name for name in ("correlation", "share") if frame[name].notna().any()]
    shown = frame.assign(
        **{name: blank_where(frame[name], frame[name].isna()) for name in optional}
    )
    shown = shown.drop(columns=[x for x in ("correlation", "share") if x not in optional])
    return Table(f"Variance components, by {method_of(model)}", frame, notes, shown=shown)


class RandomEffects(Table):
    """Each level's effects, which can be drawn."""

    def plot(self, ax: Any = None) -> Any:
        """The caterpillar: the levels in order, with 95% intervals. Returns the axes.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            One for each term; a new figure by default.

        Examples
        --------
        >>> rows = {"g": list("AAABBBCCC"), "y": [4, 6, 8, 10, 12, 14, 7, 9, 11]}
        >>> ax = cg.lm("y ~ (1 | g)", rows).random_effects().plot()
        """
        import matplotlib.pyplot as plt

        terms = [rows for _, rows in self._frame.groupby("term", sort=False)]
        order, is_named = np.argsort(terms[0]["estimate"].to_numpy()), len(terms[0]) <= _MOST_NAMED
        if ax is None:
            size = 2.6 + 3.2 * len(terms), 1.5 + 0.2 * (max(len(order), 6) if is_named else 16)
            new = plt.subplots(
                1, len(terms), squeeze=False, sharey=True, figsize=size, layout="constrained"
            )[1]
            ax = [styled(panel) for panel in new.flat]
        panels = np.array([axes(each) for each in np.ravel(ax)], dtype=object)
        if len(panels) != len(terms):
            raise ClusterGLMError(f"There are {len(terms)} terms. Give as many axes, or no ax=.")
        places, labels = np.arange(len(order)), [plain(x) for x in terms[0]["level"].iloc[order]]
        for panel, rows in zip(panels, terms, strict=True):
            estimate, error = rows[["estimate", "std_error"]].to_numpy()[order].T
            reach = critical_value(np.inf, 0.95) * error
            panel.hlines(
                places,
                estimate - reach,
                estimate + reach,
                PALETTE[0],
                linewidth=1.4 if is_named else 0.4,
            )
            panel.scatter(
                estimate,
                places,
                22 if is_named else 3,
                PALETTE[0] if is_named else "black",
                zorder=3,
            )
            panel.axvline(0, color="0.45", linewidth=0.9, linestyle="--")
            panel.set_yticks(
                *((places, labels) if is_named else (places[[0, -1]], [labels[0], labels[-1]]))
            )
            reason = "\n(blank: not determined by the data)" if np.isnan(estimate).any() else ""
            panel.set_xlabel(plain(rows["term"].iloc[0]) + reason)
            panel.grid(False, axis="y")
        panels[0].set_title(plain(self.title), loc="left")
        return panels[0] if len(panels) == 1 else panels


def random_effects(model: MixedModel, group: str | None) -> RandomEffects:
    random = model.random
    titles = list(dict.fromkeys(term.group.title for term in random.terms))
    if group is None and titles[1:]:
        raise ClusterGLMError(f"The random factors are {listing(titles)}. Say which.")
    if (group := titles[0] if group is None else group) not in titles:
        raise ClusterGLMError(f"{group!r} is not a random factor. {suggestion(group, titles)}")
    frames = []
    for term in (term for term in random.terms if term.group.title == group):
        for j, name in enumerate(term.effects.names):
            functions = random.selection(term, slice(j, j + 1))
            columns = {"level": pd.Index(term.group.levels, tupleize_cols=False), "term": name}
            errors = np.sqrt(model.dispersion * random.given_fixed.variances(functions))
            if model.leakage_note:
                errors = np.full(len(errors), np.nan)
            estimate = functions @ random.solution.coefficients
            is_arbitrary = random.depends_on_null_space(functions)
            estimate[is_arbitrary] = errors[is_arbitrary] = np.nan
            frames.append(pd.DataFrame(columns | {"estimate": estimate, "std_error": errors}))
    frame = pd.concat(frames, ignore_index=True)
    note = "Each is a departure from the fixed effects, and its error takes those as known."
    notes = [model.leakage_note or note]
    if frame["estimate"].isna().any():
        notes.append(CONFOUNDED_EFFECTS)
    if random.withheld and frame["std_error"].isna().any():
        notes.append(WITHHELD_ERRORS)
    return RandomEffects(f"Random effects of {group}", frame, notes)
