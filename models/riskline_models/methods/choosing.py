"""Cheap measures and samples for the choices that a method makes inside its training rows."""

from typing import Literal

import numpy as np
from scipy.stats import rankdata

from riskline_models.numeric import Floats, Integers


def sample_rows(y: Integers, limit: int, rng: np.random.Generator, least: int = 1) -> Integers:
    """Draw about `limit` rows in the classes' proportions, and `least` of each if it has them."""
    if len(y) <= limit:
        return np.arange(len(y))
    members = [np.flatnonzero(y == label) for label in range(y.max() + 1)]
    drawn = [rng.permutation(rows)[: max(least, limit * len(rows) // len(y))] for rows in members]
    return np.sort(np.concatenate(drawn))


def merit(scores: Floats, y: Integers, scoring: Literal["auc", "accuracy"]) -> float:
    """Judge scores of shape (rows, classes). AUC is the mean of each class's against the rest."""
    if scoring == "accuracy":
        return float(np.mean(scores.argmax(axis=1) == y))
    areas = []
    for label in range(scores.shape[1] == 2, scores.shape[1]):
        if 0 < (count := np.count_nonzero(y == label)) < len(y):
            mean_rank = rankdata(scores[:, label])[y == label].mean()
            areas.append((mean_rank - (count + 1) / 2) / (len(y) - count))
    return float(np.mean(areas)) if areas else 0.5


def explained_share(X: Floats, y: Integers) -> Floats:
    """Each column's between-class share of its sum of squares (eta squared)."""
    centred = X - X.mean(axis=0)
    between = sum(centred[y == c].sum(axis=0) ** 2 / np.sum(y == c) for c in np.unique(y))
    return np.asarray(between / np.maximum(np.einsum("ij,ij->j", centred, centred), 1e-300))
