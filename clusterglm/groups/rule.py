"""From rows to group codes: evaluate, scale, score. Written once for every method."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from clusterglm.data import Block, Data
from clusterglm.errors import listing, warn
from clusterglm.groups.boundaries import Boundaries, HighestScore, NearestCenter
from clusterglm.groups.cart import Leaves, Node
from clusterglm.groups.inputs import LARGEST, Input, Inputs, values_of
from clusterglm.groups.neighbors import NearestRows
from clusterglm.groups.posterior import Posterior
from clusterglm.groups.space import Space
from clusterglm.report.numbers import number

# These names are in saved files, and must never change.
BOUNDARIES: dict[str, type] = {
    "center": NearestCenter,
    "rows": NearestRows,
    "posterior": Posterior,
    "leaves": Leaves,
    "scores": HighestScore,
}
# A value is far if it lies outside the training range by more than this share of that range.
FAR = 0.5


@dataclass(frozen=True, eq=False)
class Rule:
    """All that scoring needs. `ranks` turns the boundaries' codes into the groups' own.

    The boundaries keep the order in which they were fitted, since that decides exact ties.
    """

    inputs: Inputs
    space: Space
    boundaries: Boundaries
    ranks: np.ndarray
    missing: str = "skip"  # as when learning
    ranges: np.ndarray | None = None  # the least and greatest of each input in training

    def codes(self, data: Data, missing: str | None = None, wary: bool = False) -> np.ndarray:
        """0…k − 1 for each row, or −1 for one that cannot be scored. If `wary`, far values warn."""
        columns = [each.encode(data) for each in self.inputs]
        ranks = np.append(self.ranks, -1).astype(np.min_scalar_type(-len(self.ranks) - 1))
        lowest, highest = self._usual
        suspects: set[int] = set()

        def score(block: Block) -> np.ndarray:
            values = np.array(list(block.values.values()))
            # Checked here, while the block is in the cache. A NaN fails the test too.
            is_usual = (values.min(axis=1, initial=np.inf) >= lowest) & (
                values.max(axis=1, initial=-np.inf) <= highest
            )
            if is_usual.all():
                return ranks.take(self.boundaries.codes(self.space.apply(values.T)))
            suspects.update(np.flatnonzero(~is_usual).tolist())
            for position in np.flatnonzero((np.abs(values) > LARGEST).any(axis=1)):
                self.inputs[position].values(data)  # refuses them by name
            codes, complete = np.full(block.size, -1), ~np.isnan(values).any(axis=0)
            codes[complete] = self.boundaries.codes(self.space.apply(values.T[complete]))
            return ranks.take(codes)

        codes = Block(len(data), {str(i): x for i, x in enumerate(columns)}).each(score)
        if (missing or self.missing) == "partial":
            rows = np.flatnonzero(codes < 0)
            points = self.space.apply(np.array([column[rows] for column in columns]).T)
            some = ~np.isnan(points).all(axis=1)
            codes[rows[some]] = ranks[self.boundaries.codes(points[some])]
        if wary:
            self._warn_of_far_values({j: columns[j] for j in sorted(suspects)})
        return codes

    def points(self, data: Data) -> np.ndarray:
        return self.space.apply(values_of(self.inputs, data))

    @property
    def _usual(self) -> tuple[np.ndarray, np.ndarray]:
        """The limits of each input's values that are not far. Only numbers that count have any."""
        if self.ranges is None:
            return np.full(len(self.inputs), -LARGEST), np.full(len(self.inputs), LARGEST)
        low, high = self.ranges
        counted = np.bincount(self.space.owners, self.space.multiplier) > 0
        is_number = [not (each.levels or each.is_flag) for each in self.inputs]
        margin = np.where(counted & is_number & (high > low), FAR * (high - low), np.inf)
        return np.fmax(low - margin, -LARGEST), np.fmin(high + margin, LARGEST)

    def _warn_of_far_values(self, columns: dict[int, np.ndarray]) -> None:
        lowest, highest = self._usual
        far = {j: x[(x < lowest[j]) | (x > highest[j])] for j, x in columns.items()}
        if not (far := {j: x for j, x in far.items() if len(x)}):
            return
        assert self.ranges is not None
        first, values = next(iter(far.items()))
        names = dict.fromkeys(name for j in far for name in self.inputs[j].variable.columns)
        low, high = map(number, self.ranges[:, first])
        warn(
            f"Values of {listing(names)} lie far outside those that the groups were learned from: "
            f"{self.inputs[first].name} ran from {low} to {high}, and {len(values):,} row(s) have "
            f"values such as {number(values[0])}. They can decide a row's group alone. If they "
            'are codes for no answer, mark them missing and use missing="partial".'
        )

    def to_dict(self) -> dict[str, Any]:
        kind = next(name for name, cls in BOUNDARIES.items() if isinstance(self.boundaries, cls))
        return {
            "inputs": [each.to_dict() for each in self.inputs],
            "scaling": dataclasses.asdict(self.space),
            "scorer": {kind: dataclasses.asdict(self.boundaries)},  # type: ignore[call-overload]
            "ranks": self.ranks,
            "missing": self.missing,
            "ranges": self.ranges,
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        """Format 1 has no `missing` or `ranges`, and only its boundaries know the metric."""
        ((kind, fields),) = content["scorer"].items()
        if kind == "leaves":
            fields = {"nodes": [Node(**node) for node in fields["nodes"]]}
        return cls(
            tuple(map(Input.from_dict, content["inputs"])),
            Space(**{"metric": fields.get("metric", "euclidean")} | content["scaling"]),
            BOUNDARIES[kind](**fields),
            content["ranks"],
            content.get("missing", "skip"),
            content.get("ranges"),
        )
