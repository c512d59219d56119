"""A Cholesky factor that follows the support as coefficients enter and leave it.

R is upper triangular with R'R = H[members, members] + ridge. One change of member costs m², where
factoring afresh costs m³, and neighbouring lambdas differ by only a few members.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from clusterglm.penalized.kernel.vectors import add, compiled, dot

# Keeps R invertible when members are collinear. A step along such a direction is then very long,
# and stops where the first coefficient reaches zero.
DAMPING = 1e-11


class Cholesky(NamedTuple):
    upper: ndarray
    members: ndarray
    size: ndarray  # one element, so that it can change


@compiled
def forward(upper: ndarray, vector: ndarray) -> None:
    """Overwrite `vector` with the solution z of R'z = vector."""
    size = len(vector)
    for i in range(size):
        vector[i] /= upper[i, i]
        add(vector[i + 1 :], -vector[i], upper[i, i + 1 : size], 0.0)


@compiled
def backward(upper: ndarray, vector: ndarray) -> None:
    """Overwrite `vector` with the solution z of Rz = vector."""
    size = len(vector)
    for i in range(size - 1, -1, -1):
        vector[i] = (vector[i] - dot(upper[i, i + 1 : size], 0.0, vector[i + 1 :])) / upper[i, i]


@compiled
def append(
    factor: Cholesky, member: int, products: ndarray, ridge: float, scratch: ndarray
) -> None:
    """Add a last member, whose row of H is `products`."""
    upper, size = factor.upper, factor.size[0]
    column = scratch[:size]
    for i in range(size):
        column[i] = products[factor.members[i]]
    forward(upper, column)
    for i in range(size):
        upper[i, size] = column[i]
    diagonal = products[member] + ridge
    upper[size, size] = math.sqrt(max(diagonal - dot(column, 0.0, column), DAMPING * diagonal))
    factor.members[size] = member
    factor.size[0] = size + 1


@compiled
def remove(factor: Cholesky, position: int) -> None:
    """Delete one column of R, then rotate pairs of rows until it is triangular again."""
    upper, size = factor.upper, factor.size[0] - 1
    for i in range(size + 1):
        row = upper[i, max(position, i - 1) : size + 1]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(position, size):
        factor.members[i] = factor.members[i + 1]
        above, below = upper[i, i:size], upper[i + 1, i:size]
        length = math.sqrt(above[0] * above[0] + below[0] * below[0])
        cosine, sine = above[0] / length, below[0] / length
        for j in range(len(above)):
            a, b = above[j], below[j]
            above[j] = cosine * a + sine * b
            below[j] = cosine * b - sine * a
    factor.size[0] = size
