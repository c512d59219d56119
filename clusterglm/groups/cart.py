"""Growing and pruning a tree on arrays, to the same nodes as R's rpart.

scikit-learn's tree will not do: it cannot split a factor's levels, works in single precision and
prunes by another rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from clusterglm.groups.averages import weigh

# Gains this close, in ratio, are tied; the first variable and the lowest cut then win.
TIE = 1 + 1e-12
# With three classes or more, every division of so many levels is tried.
MOST_LEVELS_SEARCHED = 16


@dataclass(frozen=True)
class Node:
    """Node i's children are 2i, which has the lower mean, and 2i + 1.

    A node that splits names a `variable`. A number goes to the lower child if it is on the side
    of `cut` that `low_is_below` says. A factor's codes are listed in `low` and `high`.
    For classes, `mean` is the code of the commonest, and `deviance` the weight of the others.
    """

    number: int
    n: int
    deviance: float
    mean: float
    variable: int | None = None
    cut: float | None = None
    low_is_below: bool = True
    low: Sequence[int] = ()
    high: Sequence[int] = ()
    most_go_low: bool = False
    shares: Sequence[float] = ()  # of each class

    def goes_low(self, values: np.ndarray) -> np.ndarray:
        """Which values go to child 2i. Missing ones and levels not seen here follow most rows."""
        if self.cut is None:
            return ~np.isin(values, self.high) if self.most_go_low else np.isin(values, self.low)
        low = values < self.cut if self.low_is_below else values >= self.cut
        return low | np.isnan(values) if self.most_go_low else low


@dataclass(frozen=True, eq=False)
class Leaves:
    """The boundaries of a tree. Codes count the leaves depth first, the order of `nodes`."""

    nodes: Sequence[Node]

    def codes(self, points: np.ndarray) -> np.ndarray:
        codes = np.empty(len(points), dtype=np.intp)
        waiting, leaf = {1: np.arange(len(points))}, 0
        for node in self.nodes:
            rows = waiting.pop(node.number)
            if node.variable is None:
                codes[rows], leaf = leaf, leaf + 1
                continue
            low = node.goes_low(points[rows, node.variable])
            waiting[2 * node.number], waiting[2 * node.number + 1] = rows[low], rows[~low]
        return codes


class Target(NamedTuple):
    """What a tree predicts. Without `weights` or `counts` of people, each row has 1.

    If `rates`, y is events per unit of exposure, the weights hold the exposure, and the deviance
    is Poisson's. With a number of `classes`, y is their codes, and splits lower Gini's impurity:
    the sum of squares of their indicators. Otherwise the deviance is the weighted sum of squares.
    """

    y: np.ndarray
    weights: np.ndarray | None = None
    counts: np.ndarray | None = None
    rates: bool = False
    classes: int = 0

    def take(self, rows: np.ndarray) -> Target:
        weights, counts = (None if x is None else x[rows] for x in (self.weights, self.counts))
        return Target(self.y[rows], weights, counts, self.rates, self.classes)

    @property
    def mean(self) -> float:
        return float(self.y.mean() if self.weights is None else self.weights @ self.y / self.weight)

    @property
    def weight(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    @property
    def people(self) -> int:
        return len(self.y) if self.counts is None else int(self.counts.sum())

    @property
    def by_class(self) -> np.ndarray:
        return np.bincount(self.y.astype(np.intp), self.weights, self.classes)

    def residuals(self) -> np.ndarray:
        """Weighted, with a row for the response or for each class's indicator."""
        if not self.classes:
            return weigh(self.y - self.mean, self.weights)[None]
        indicators = self.y == np.arange(self.classes)[:, None]
        return weigh(indicators - self.by_class[:, None] / self.weight, self.weights)

    def node(self, number: int, overall: float) -> Node:
        """As in rpart, a rate is shrunk by one more event, and its exposure at the overall rate."""
        if self.classes:
            weights = self.by_class
            loss, shares = float(weights.sum() - weights.max()), (weights / weights.sum()).tolist()
            return Node(number, self.people, loss, float(weights.argmax()), shares=shares)
        mean = self.mean
        if self.rates:
            mean = overall * (mean * self.weight + 1) / (overall * self.weight + 1)
        losses = 2 * kl_div(self.y, mean) if self.rates else (self.y - mean) ** 2
        return Node(number, self.people, float(weigh(losses, self.weights).sum()), mean)


class _Branch(NamedTuple):
    """A pruned subtree, with the deviance and the splits that count towards its parent's worth."""

    nodes: list[Node]
    deviance: float
    splits: int
    worth: float


def grow(
    values: np.ndarray,
    unordered: Sequence[bool],
    target: Target,
    max_depth: int,
    min_leaf: int,
    cp: float,
) -> Leaves:
    """The tree whose splits each save more than `cp` × the root's deviance, on average.

    A branch's worth is the deviance that it saves per split. As in rpart, each node passes down a
    ceiling on the worth of its children, and a child whose ceiling is below the price of a split
    is not grown.
    """
    overall = target.mean
    root_deviance = target.node(1, overall).deviance
    price = cp * root_deviance
    columns = np.ascontiguousarray(values.T)
    is_low = np.empty(len(values), dtype=bool)

    def branch(number: int, orders: list[np.ndarray], ceiling: float) -> _Branch:
        here = target.take(orders[0])
        node, y = here.node(number, overall), here.y
        leaf = _Branch([node], node.deviance, 0, price)
        most = min(node.deviance, ceiling)
        if node.n < 3 * min_leaf or number >= 2**max_depth or most <= price or np.ptp(y) == 0:
            return leaf

        best, split = 1e-14 * node.deviance, None  # Less than this is rounding.
        for variable, rows in enumerate(orders):
            x = columns[variable][rows]
            known = len(x) if x[-1] == x[-1] else int(x.searchsorted(np.nan))  # NaN sorts last
            search = _split_levels if unordered[variable] else _split_numbers
            if known < 2:
                continue
            gain, found = search(_Cuts(node, target.take(rows[:known]), min_leaf), x[:known])
            if gain > TIE * best:
                best, split = gain, replace(found, variable=variable)
        if split is None:
            return leaf

        x = columns[split.variable][orders[0]]
        low_people, known_people = (
            weigh(mask, here.counts).sum() for mask in (split.goes_low(x), x == x)
        )
        split = replace(split, most_go_low=bool(2 * low_people >= known_people))
        is_low[orders[0]] = split.goes_low(x)
        low_orders = [rows[is_low[rows]] for rows in orders]
        high_orders = [rows[~is_low[rows]] for rows in orders]
        low = branch(2 * number, low_orders, most - price)
        most = max(_worth(node, [low]), node.deviance - low.nodes[0].deviance)
        high = branch(2 * number + 1, high_orders, min(most, ceiling) - price)

        # A child that is worth less than this node would be pruned first, so it counts as a leaf.
        children = sorted([high, low], key=lambda child: child.worth)
        for position, child in enumerate(children):
            if child.worth < _worth(node, children):
                children[position] = child._replace(deviance=child.nodes[0].deviance, splits=0)
        if _worth(node, children) <= price:
            return leaf
        return _Branch(
            [split, *low.nodes, *high.nodes],
            sum(child.deviance for child in children),
            sum(child.splits for child in children) + 1,
            _worth(node, children),
        )

    # Each variable is sorted once; splitting a node keeps its rows in order.
    return Leaves(branch(1, [np.argsort(column) for column in columns], root_deviance).nodes)


def _worth(node: Node, children: list[_Branch]) -> float:
    saved = node.deviance - sum(child.deviance for child in children)
    return saved / (sum(child.splits for child in children) + 1)


class _Cuts(NamedTuple):
    """Judges ways to cut a node in two. `target` has its rows with a value of the variable."""

    node: Node
    target: Target
    min_leaf: int

    def best(self, sums: np.ndarray, left: np.ndarray, sizes: np.ndarray) -> tuple[float, int]:
        """The largest gain and its position, from the left's residual sums, weight and people."""
        weight, people = self.target.weight, self.target.people
        right = np.maximum(weight - left, 1e-15 * weight)
        if self.target.rates:  # Each side's events against those that the node's rate would give.
            mean = self.target.mean
            sides = (mean * left, sums[0]), (mean * right, -sums[0])
            gains = 2 * np.add(*(kl_div((due + extra).clip(0), due) for due, extra in sides))
        else:
            gains = (sums**2).sum(axis=0) * weight / (left * right)
        gains[(sizes < self.min_leaf) | (people - sizes < self.min_leaf)] = 0
        if not gains.any():
            return 0.0, 0
        position = int(np.argmax(TIE * gains >= gains.max()))
        return float(gains[position]), position

    def is_lower(self, sums: np.ndarray) -> bool:
        """Whether a side with these residual sums has the lower mean, of the classes' codes too."""
        return bool(sums @ np.arange(len(sums)) < -1e-9 if self.target.classes else sums[0] < 0)


def _split_numbers(cuts: _Cuts, ascending: np.ndarray) -> tuple[float, Node]:
    steps, target = np.flatnonzero(ascending[1:] > ascending[:-1]), cuts.target
    sums = target.residuals().cumsum(axis=1).take(steps, axis=1)
    rows = steps + 1
    left, sizes = (
        rows if x is None else x.cumsum()[steps] for x in (target.weights, target.counts)
    )
    gain, position = cuts.best(sums, left, sizes)
    if not gain:
        return gain, cuts.node
    below, above = ascending[steps[position] : steps[position] + 2]
    # The midpoint of two adjacent floats can round down to the lower one.
    cut = max((below + above) / 2, np.nextafter(below, above))
    return gain, replace(cuts.node, cut=float(cut), low_is_below=cuts.is_lower(sums[:, position]))


def _split_levels(cuts: _Cuts, codes: np.ndarray) -> tuple[float, Node]:
    """The best division of levels keeps them in the order of their means (Fisher, 1958).

    Three classes have no such order. All divisions are then tried, or if there are too many, those
    along the first principal component of the levels' shares (Coppersmith and others, 1999).
    """
    codes, target = codes.astype(np.intp), cuts.target
    seen = np.flatnonzero(np.bincount(codes))
    sums = np.array([np.bincount(codes, x)[seen] for x in target.residuals()])
    weights, sizes = (np.bincount(codes, x)[seen] for x in (target.weights, target.counts))
    if target.classes > 2 and len(seen) <= MOST_LEVELS_SEARCHED:
        steps = np.arange(1, 2 ** (len(seen) - 1))
        sides = (steps ^ steps >> 1) >> np.arange(len(seen))[:, None] & 1  # rpart's Gray code
        gain, position = cuts.best(sums @ sides, weights @ sides, sizes @ sides)
        is_left = sides[:, position] > 0 if gain else np.zeros(len(seen), bool)
    else:
        means = sums[0] / weights
        if target.classes > 2:
            means = (
                np.linalg.svd(sums / np.sqrt(weights), full_matrices=False)[0][:, 0]
                @ sums
                / weights
            )
        order = np.argsort(means, kind="stable")
        through = (x[..., order].cumsum(axis=-1)[..., :-1] for x in (sums, weights, sizes))
        gain, position = cuts.best(*through)
        is_left = np.argsort(order) <= position
    is_low = is_left == cuts.is_lower(sums @ is_left)
    return gain, replace(cuts.node, low=seen[is_low].tolist(), high=seen[~is_low].tolist())
