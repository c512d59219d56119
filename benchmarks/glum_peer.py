"""Time glum on the data in a directory. It has no build for Python 3.15, so it runs in its own.

python glum_peer.py DIRECTORY    # reads request.json and data.feather, writes answer.json
"""

import json
import sys
from pathlib import Path

import pandas as pd
from glum import GeneralizedLinearRegressor
from timing import best_of

FAMILY_NAMES = {
    "gaussian": "normal",
    "quasipoisson": "poisson",
    "inverse_gaussian": "inverse.gaussian",
    "tweedie": "tweedie(1.5)",
}


def main(directory: Path) -> None:
    request = json.loads((directory / "request.json").read_text())
    data, covariates = pd.read_feather(directory / "data.feather"), request["covariates"]

    def select_features(rows: pd.DataFrame) -> pd.DataFrame:
        types = {"g": "category"} | dict.fromkeys(covariates, float)
        return rows[covariates + request["factors"]].astype(types)

    def fit_model() -> GeneralizedLinearRegressor:
        rows = data.dropna() if request["has_missing"] else data
        model = GeneralizedLinearRegressor(
            family=FAMILY_NAMES.get(request["family"], request["family"]),
            link=request["link"] or "auto",
            alpha=0,
            drop_first=True,
            gradient_tol=1e-8,
        )
        return model.fit(select_features(rows), rows["y"].to_numpy(float), rows.get("w"))

    seconds, model = best_of(fit_model, repeats=3)
    if request["task"] == "predict":
        seconds, _ = best_of(lambda: model.predict(select_features(data)))
    values = model.predict(select_features(data.dropna()[:1_000]))
    answer = {"seconds": seconds, "values": values.tolist()}
    (directory / "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
