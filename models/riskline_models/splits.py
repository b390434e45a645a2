"""Splits that keep the classes in proportion and the rows of one group together."""

import numpy as np

from riskline_models.numeric import Integers, Mask


def assign_folds(y: Integers, groups: Integers | None, folds: int, seed: int | None) -> Integers:
    """Return each row's fold. `groups` are codes from 0; None makes each row its own group."""
    if groups is None:
        groups = np.arange(len(y))
    sizes = np.bincount(groups)
    mean_class = np.bincount(groups, weights=y) / np.maximum(sizes, 1)
    # Dealing groups out in order of class and size gives every fold the same mix.
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), sizes, mean_class))
    order = order[sizes[order] > 0]
    fold_of_group = np.zeros(len(sizes), dtype=np.int64)
    fold_of_group[order] = np.arange(len(order)) % folds
    return fold_of_group[groups]


def hold_out(y: Integers, groups: Integers | None, share: float, seed: int | None) -> Mask:
    """Mark about `share` of the rows for validation."""
    return np.asarray(assign_folds(y, groups, max(2, round(1 / share)), seed) == 0)
