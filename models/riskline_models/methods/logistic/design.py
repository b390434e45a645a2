"""The sparse design matrix that the penalised and the unpenalised fit share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskline_models.numeric import Floats, Integers, kernel
from riskline_models.scorers.linear import Additive

_CELLS_PER_BLOCK = 1 << 19
# Above this share of filled cells, BLAS on a dense block beats the sparse loop.
_DENSE_SHARE = 0.25


@dataclass(frozen=True)
class Term:
    """A column's effect at each of its points; the effect at point 0 is fixed at zero.

    The points of a number are its knots. Levels reach theirs through `point_of_code`.
    """

    column: int
    knots: Floats
    point_of_code: Integers | None = None

    @property
    def size(self) -> int:
        """How many effects are free."""
        return len(self.knots) - 1 if self.point_of_code is None else int(self.point_of_code.max())

    def positions(self, X: Floats) -> Floats:
        """Place each row on a point, or between two."""
        values = X[:, self.column]
        if self.point_of_code is None:
            return np.asarray(np.interp(values, self.knots, np.arange(len(self.knots))))
        return self.point_of_code[values.astype(np.intp)].astype(np.float64)


def level_term(column: int, point_of_code: Integers) -> Term:
    return Term(column, np.arange(len(point_of_code), dtype=np.float64), point_of_code)


class Design:
    """An intercept, then the free effects of each term. Held in blocks of rows."""

    def __init__(self, X: Floats, terms: Sequence[Term]) -> None:
        self.starts = np.cumsum([1, *(term.size for term in terms)])
        self.width = int(self.starts[-1])
        step = max(256, _CELLS_PER_BLOCK // (len(terms) + 1))
        self._rows = [slice(first, first + step) for first in range(0, len(X), step)]
        self._blocks = [self._block(X[rows], terms) for rows in self._rows]

    def _block(self, X: Floats, terms: Sequence[Term]) -> sparse.csr_array:
        positions = np.empty((len(terms), len(X)))
        for index, term in enumerate(terms):
            positions[index] = term.positions(X)
        capacity = len(X) * (1 + 2 * len(terms)) + 1
        values, indices = np.empty(capacity), np.empty(capacity, dtype=np.int32)
        ends = np.zeros(len(X) + 1, dtype=np.int32)
        _spread(positions, self.starts, values, indices, ends)
        arrays = values[: ends[-1]].copy(), indices[: ends[-1]].copy(), ends
        return sparse.csr_array(arrays, shape=(len(X), self.width))

    def times(self, effects: Floats) -> Floats:
        return np.concatenate([block @ effects for block in self._blocks])

    def sums(self, weights: Floats) -> Floats:
        """The weighted sum of the rows."""
        pairs = zip(self._blocks, self._rows, strict=True)
        return np.asarray(sum(block.T @ weights[rows] for block, rows in pairs))

    def gram(self, weights: Floats) -> Floats:
        """The weighted sum of the rows' outer products."""
        total = np.zeros((self.width, self.width))
        for block, rows in zip(self._blocks, self._rows, strict=True):
            if block.nnz > _DENSE_SHARE * block.shape[0] * self.width:
                dense = block.toarray()
                dense *= np.sqrt(weights[rows])[:, None]
                total += dense.T @ dense
            else:
                indices = block.indices.view(np.uint32)  # Spares the test for a negative index.
                _add_lower_triangle(block.data, indices, block.indptr, weights[rows], total)
        return np.tril(total) + np.tril(total, -1).T

    def group_gram(self, weights: Floats, groups: Integers) -> Floats:
        """The sum of the outer products of each group's weighted sum of rows."""
        members = sparse.csr_array((weights, (groups, np.arange(len(groups)))))
        sums = members @ sparse.vstack(self._blocks, format="csr")
        return np.asarray((sums.T @ sums).toarray())


def deviance(log_odds: Floats, y: Integers) -> float:
    softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
    return 2 * float((softplus - y * log_odds).sum())


def export(terms: Sequence[Term], effects: Floats, code_counts: Integers) -> Additive:
    """Build the scorer from the intercept and free effects of `terms`, in their order."""
    knots = [np.empty(0)] * len(code_counts)
    values = knots.copy()
    start = 1
    for term in terms:
        at_points = np.append(0.0, effects[start : start + term.size])
        start += term.size
        knots[term.column] = term.knots
        is_number = term.point_of_code is None
        values[term.column] = at_points if is_number else at_points[term.point_of_code]
    return Additive(
        intercept=float(effects[0]),
        is_level=code_counts > 0,
        starts=np.cumsum([0, *map(len, knots)], dtype=np.int64),
        knots=np.concatenate(knots),
        effects=np.concatenate(values),
    )


@kernel
def _spread(
    positions: Floats, starts: Integers, values: Floats, indices: Integers, ends: Integers
) -> None:
    count = 0
    for row in range(positions.shape[1]):
        values[count], indices[count] = 1.0, 0
        count += 1
        for term in range(len(positions)):
            point = int(positions[term, row])
            share = positions[term, row] - point
            values[count], indices[count] = 1.0 - share, starts[term] + point - 1
            count += point > 0
            values[count], indices[count] = share, starts[term] + point
            count += share > 0
        ends[row + 1] = count


@kernel
def _add_lower_triangle(
    values: Floats, indices: Integers, ends: Integers, weights: Floats, total: Floats
) -> None:
    for row in range(len(weights)):
        cells, columns = values[ends[row] : ends[row + 1]], indices[ends[row] : ends[row + 1]]
        for first in range(len(cells)):
            weighted, line = weights[row] * cells[first], total[columns[first]]
            for second in range(first + 1):
                line[columns[second]] += weighted * cells[second]
