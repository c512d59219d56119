"""Which of a fit's plots was asked for."""

from typing import Any

from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.models import calibration, diagnostics, effect_plots, prediction
from clusterglm.models.model import Model

_RANKED = {"calibration": calibration.plot_calibration, "lift": calibration.plot_lift}


def plot(model: Model, kind: Any, data: Any, variables: Any, ax: Any) -> Any:
    if not isinstance(kind, str) and ax is None:  # the residual plots' axes may come first
        kind, ax = "residuals", kind
    one_of("kind", kind, ["residuals", "effects", *_RANKED])
    if data is not None and kind not in _RANKED:
        raise ClusterGLMError(f"The plot of {kind} is of the fitted rows. Leave the data out.")
    if variables is not None and kind != "effects":
        raise ClusterGLMError('variables= is for plot("effects"). Leave it out.')
    if kind == "residuals":
        return diagnostics.plot(model.predicting(), ax)
    if kind == "effects":
        return effect_plots.plot(model, variables, ax)
    model = model.predicting()
    if data is not None:
        return _RANKED[kind](model, *prediction.scored_rows(model, data), "the given rows", ax)
    _, rows = model.in_memory(f'plot("{kind}") without data')
    eta = model.linear_predictor(rows, are_new=False)
    return _RANKED[kind](model, rows, eta, "the fitted rows", ax)
