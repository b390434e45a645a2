"""The eight published rules for placing a cut between two groups of classes."""

from collections.abc import Callable

import numpy as np

from riskline_models.methods.ppforest.growth import Tree
from riskline_models.numeric import Floats
from riskline_models.scorers.forest import Singles


def _interquartile_range(values: Floats) -> float:
    return float(np.subtract(*np.quantile(values, [0.75, 0.25])))


def _deviation(values: Floats) -> float:
    return float(values.std(ddof=min(1, len(values) - 1)))


_WEIGHTS: dict[str, Callable[[Floats], float]] = {
    "": lambda values: 1.0,
    "size": len,
    "sd": _deviation,
    "se": lambda values: _deviation(values) / len(values) ** 0.5,
    "iqr": _interquartile_range,
    "iqr_size": lambda values: _interquartile_range(values) / len(values) ** 0.5,
}


def cut_between(low: Floats, high: Floats, rule: str) -> float:
    """Average the centres of two groups, each weighted by a property of the other."""
    centre, _, weighting = rule.partition("_")
    centres = [group.mean() if centre == "mean" else np.median(group) for group in (low, high)]
    weights = [_WEIGHTS[weighting](group) for group in (high, low)]
    if min(weights) <= 1e-9 * abs(centres[1] - centres[0]):  # The cut would fall on a centre.
        weights = [1.0, 1.0]
    return float((centres[0] * weights[0] + centres[1] * weights[1]) / sum(weights))


def place_cuts(tree: Tree, columns: Singles, weights: Floats, rule: str) -> None:
    """Set the cuts of a tree that was grown by class."""
    forest = tree.forest
    for node in np.flatnonzero(forest.children):
        used = columns[forest.columns[node]]
        projected = np.einsum("k,kn->n", forest.weights[node], used).astype(np.float64)
        child = int(forest.children[node])
        members = (tree.order[start:end] for start, end in tree.spans[child : child + 2])
        low, high = (np.repeat(projected[rows], weights[rows].astype(int)) for rows in members)
        forest.cuts[node] = cut_between(low, high, rule)
