"""Trees on bootstrap samples, and what the rows left out of each say about it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskline_models.methods.ppforest.cuts import place_cuts
from riskline_models.methods.ppforest.growth import Rules, grow_tree
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.forest import Forest

# These bound the cost of a tree on a table of any length.
MAX_DRAWS = 100_000
_MAX_JUDGES = 20_000


class Member(NamedTuple):
    tree: Forest
    gains: Floats
    judges: Integers
    """Which of `Bagger.judged` the tree has not seen."""
    shares: Floats
    """The tree's class shares for those rows, without the first class's."""


def _with_first_class(shares: Floats) -> Floats:
    return np.column_stack([1.0 - shares.sum(axis=1), shares])


class Bagger:
    """Draws samples within each class, and whole groups where there are groups."""

    def __init__(self, X: Floats, y: Integers, groups: Integers | None, seed: int | None) -> None:
        rng = np.random.default_rng(seed)
        self._seed = int(rng.integers(2**32))
        self._y, self._groups = y.astype(np.int64), groups
        self._classes = int(y.max()) + 1
        self._columns = np.ascontiguousarray(X.T, dtype=np.float32)
        class_of = y
        if groups is not None:
            class_of = np.zeros(groups.max() + 1, dtype=np.int64)
            np.maximum.at(class_of, groups, y)
        self._units = len(class_of)
        self._strata = [np.flatnonzero(class_of == label) for label in np.unique(class_of)]
        self._judges = np.sort(rng.choice(len(X), min(len(X), _MAX_JUDGES), replace=False))
        self.judged = X[self._judges], self._y[self._judges]

    def draw(self, number: int) -> tuple[Integers, int]:
        """Return how often a tree's sample holds each row, and the seed of its growth."""
        rng = np.random.default_rng([self._seed, number])
        share = min(1.0, MAX_DRAWS / len(self._y))
        drawn = [
            units[rng.integers(len(units), size=int(np.ceil(share * len(units))))]
            for units in self._strata
        ]
        counts = np.bincount(np.concatenate(drawn), minlength=self._units)
        return counts if self._groups is None else counts[self._groups], int(rng.integers(2**32))

    def grow(self, number: int, usable: Integers, rules: Rules, cut: str) -> Member:
        counts, seed = self.draw(number)
        rows = np.flatnonzero(counts > 0)
        columns = np.empty((len(usable), len(rows)), dtype=np.float32)
        for position, column in enumerate(usable):
            self._columns[column].take(rows, out=columns[position], mode="clip")
        weights = counts[rows].astype(np.float64)
        tree = grow_tree(columns, self._y[rows], weights, self._classes, rules, seed)
        if rules.by_class:
            place_cuts(tree, columns, weights, cut)
        forest = tree.forest
        forest.columns[:] = usable[forest.columns]
        gains = np.bincount(usable, tree.gains, len(self._columns)).astype(np.float64)
        unseen = np.flatnonzero(counts[self._judges] == 0)
        return Member(forest, gains, unseen, forest.totals(self.judged[0].take(unseen, axis=0)))

    def tree_error(self, member: Member) -> float:
        wrong = _with_first_class(member.shares).argmax(axis=1) != self.judged[1][member.judges]
        return float(wrong.mean()) if len(wrong) else 1.0

    def forest_error(self, members: Sequence[Member]) -> float | None:
        """Return the share of rows that the trees which never saw them get wrong."""
        votes, means = self._average(members, 1)
        wrong = (_with_first_class(means).argmax(axis=1) != self.judged[1])[votes > 0]
        return float(wrong.mean()) if len(wrong) else None

    def row_losses(self, members: Sequence[Member]) -> Floats:
        """Estimate each row's squared error under an endless forest of such trees."""
        votes, means = self._average(members, 1)
        variances = self._average(members, 2)[1] - means**2
        errors = (means - (self.judged[1][:, None] == np.arange(1, self._classes))) ** 2
        losses = errors.sum(axis=1) - variances.sum(axis=1) / np.maximum(votes - 1, 1)
        return np.where(votes > 1, losses, 0.0)

    def _average(self, members: Sequence[Member], power: int) -> tuple[Integers, Floats]:
        size = len(self._judges)
        rows = np.concatenate([member.judges for member in members])
        shares = np.concatenate([member.shares for member in members]) ** power
        votes = np.bincount(rows, minlength=size)
        sums = np.column_stack([np.bincount(rows, column, size) for column in shares.T])
        return votes, sums / np.maximum(votes, 1)[:, None]
