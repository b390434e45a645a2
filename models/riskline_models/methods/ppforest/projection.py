"""Projection pursuit: the direction that best separates classes.

`Z` has a row for each column and a column for each record, and the first `k` by `n` are in use.
"""

import numpy as np

from riskline_models.numeric import Floats, Integers, vector_kernel

# Keeps duplicate columns, and columns that are constant within each class, solvable.
_RIDGE = 1e-7
_POWER_STEPS = 60
_NEWTON_STEPS = 25


@vector_kernel
def fit_scatter(
    Z: Floats, k: int, n: int, labels: Integers, weights: Floats, means: Floats, scatter: Floats
) -> None:
    """Fill the lower triangle of the within-class scatter, and each class's mean.

    The last column of `means` receives each class's weight.
    """
    classes = len(means)
    for label in range(classes):
        size = 0.0
        for row in range(n):
            size += weights[row] * (labels[row] == label)
        means[label, -1] = size
        for a in range(k):
            total = 0.0
            for row in range(n):
                total += weights[row] * (labels[row] == label) * Z[a, row]
            means[label, a] = total / size if size > 0 else 0.0
    for a in range(k):
        for b in range(a + 1):
            total = 0.0
            for row in range(n):
                total += weights[row] * Z[a, row] * Z[b, row]
            within = total
            for label in range(classes):
                within -= means[label, -1] * means[label, a] * means[label, b]
            scatter[a, b] = within + _RIDGE * total * (a == b)


@vector_kernel
def factorise(scatter: Floats, k: int, shrinkage: float) -> None:
    """Shrink the covariances, then replace the matrix by its Cholesky factor."""
    for a in range(k):
        for b in range(a + 1):
            rest = scatter[a, b] * (1.0 if a == b else 1.0 - shrinkage)
            for c in range(b):
                rest -= scatter[a, c] * scatter[b, c]
            scatter[a, b] = np.sqrt(max(rest, 1e-24)) if a == b else rest / scatter[b, b]


@vector_kernel
def solve(factor: Floats, k: int, vector: Floats) -> None:
    for a in range(k):
        for b in range(a):
            vector[a] -= factor[a, b] * vector[b]
        vector[a] /= factor[a, a]
    for a in range(k - 1, -1, -1):
        for b in range(a + 1, k):
            vector[a] -= factor[b, a] * vector[b]
        vector[a] /= factor[a, a]


@vector_kernel
def normalise(vector: Floats, k: int) -> None:
    squares = 1e-300
    for a in range(k):
        squares += vector[a] * vector[a]
    for a in range(k):
        vector[a] /= np.sqrt(squares)


@vector_kernel
def project(Z: Floats, k: int, n: int, direction: Floats, projected: Floats) -> None:
    for row in range(n):
        projected[row] = 0.0
    for a in range(k):
        weight = direction[a]
        for row in range(n):
            projected[row] += weight * Z[a, row]


@vector_kernel
def group_classes(means: Floats, factor: Floats, k: int, side_of: Integers) -> None:
    """Part the classes at the widest gap between their means on the leading discriminant."""
    classes = len(means)
    direction, places = np.empty(k), np.empty(classes)
    for a in range(k):
        direction[a] = np.random.random() - 0.5
    for _ in range(_POWER_STEPS):
        centre = size = 0.0
        for label in range(classes):
            places[label] = 0.0
            for a in range(k):
                places[label] += means[label, a] * direction[a]
            centre += means[label, -1] * places[label]
            size += means[label, -1]
        for a in range(k):
            direction[a] = 0.0
            for label in range(classes):
                direction[a] += means[label, -1] * (places[label] - centre / size) * means[label, a]
        solve(factor, k, direction)
        normalise(direction, k)
    widest, border = 0.0, np.inf
    for label in range(classes):
        following = np.inf
        for other in range(classes):
            if means[other, -1] > 0 and places[other] > places[label]:
                following = min(following, places[other])
        if means[label, -1] > 0 and widest < following - places[label] < np.inf:
            widest, border = following - places[label], following
    for label in range(classes):
        side_of[label] = places[label] >= border


@vector_kernel
def fit_svm(Z: Floats, k: int, n: int, sides: Integers, weights: Floats, normal: Floats) -> None:
    """Find the normal of a linear SVM with squared hinge loss and C = 1.

    Each Newton step is a ridge regression on the rows inside the margin.
    """
    means, scatter = np.empty((2, k + 1)), np.empty((k, k))
    inside, projected = np.empty(n), np.empty(n)
    for row in range(n):
        inside[row] = weights[row]
    for _ in range(_NEWTON_STEPS):
        fit_scatter(Z, k, n, sides, inside, means, scatter)
        low, high = means[0, -1], means[1, -1]
        if low == 0 or high == 0:
            return
        between = low * high / (low + high)
        for a in range(k):
            gap = means[1, a] - means[0, a]
            normal[a] = 2 * between * gap
            scatter[a, a] += 0.5
            for b in range(a + 1):
                scatter[a, b] += between * gap * (means[1, b] - means[0, b])
        factorise(scatter, k, 0.0)
        solve(scatter, k, normal)
        intercept = (high - low) / (high + low)
        for a in range(k):
            intercept -= normal[a] * (low * means[0, a] + high * means[1, a]) / (low + high)
        project(Z, k, n, normal, projected)
        changed = False
        for row in range(n):
            weight = weights[row] * ((2 * sides[row] - 1) * (projected[row] + intercept) < 1)
            changed |= weight != inside[row]
            inside[row] = weight
        if not changed:
            return
