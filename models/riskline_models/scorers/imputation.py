"""Scoring records that have gaps."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, Integers, kernel
from riskline_models.scorers.base import Part, Scorer, Step

DRAW, AVERAGE, COMMONEST = range(3)
"""How a gap is filled: with one of its likely values, their mean, or the likeliest."""

MOST_LISTED = 12
"""A lone gap with no more choices than this is scored at every one of them."""
DRAWS = 32

_LONE_DRAWS = 8
_CHUNK_CELLS = 4_000_000
_WIDEST = 4_000


@dataclass(frozen=True)
class Joint(Part, kind="joint"):
    """How the fields vary together, in summaries that hold no row.

    Each field has a few points (levels, or the means of bins), and each point a position on the
    field's axes. Positions are jointly Gaussian, which settles what any set of known fields says
    about the others. That evidence reweights the points' own shares, as in discriminant analysis,
    so a skewed or discrete field keeps its shape.
    """

    starts: Integers
    """For each field and one more: its first point, and its first axis."""
    points: Floats
    """Rows of a value (rising within a field), its share of the draws, and its position."""
    precision: Floats
    quantiles: Floats
    """Where in its distribution each field is taken, for each draw."""

    def validate(self, width: int) -> None:
        self.require_array("starts", np.int64, width + 1, 2)
        sizes = np.diff(self.starts, axis=0)
        self.require((self.starts[0] == 0).all() and (sizes > 0).all(), "starts")
        points, axes = self.starts[-1].tolist()
        self.require((self.starts >= 0).all() and axes <= max(_WIDEST, width), "starts")
        self.require_array("points", np.float64, points, 2 + int(sizes[:, 1].max()))
        self.require_array("precision", np.float64, axes, axes)
        self.require_array("quantiles", np.float64, DRAWS, width)

    def complete(self, X: Floats, ways: Integers, quantiles: Floats) -> Floats:
        """Fill each row's gaps once. Row `i` draws at `quantiles[i]`, going round if need be."""
        counts = np.ones(len(X), np.int64)
        arrays = (self.starts, self.points, self.precision)
        return _complete(X, ways, counts, False, quantiles, *arrays)[0]

    def spread(self, X: Floats, ways: Integers) -> tuple[Floats, Floats, Integers]:
        """Return likely completions of the rows, their weights, and how many each row has."""
        counts = _count_draws(X, ways, self.starts, self.points)
        arrays = (self.starts, self.points, self.precision)
        return *_complete(X, ways, counts, True, self.quantiles, *arrays), counts


@dataclass(frozen=True)
class Imputing(Scorer, kind="imputing"):
    """Averages a scorer's probability over what a record's empty fields are likely to hold."""

    joint: Joint
    ways: Integers
    evidence: Integers
    """The fields whose gaps the scorer is told of, in columns after the fields."""
    scorer: Scorer

    def log_odds(self, X: Floats) -> Floats:
        if not _has_gaps(X):
            return self.scorer.log_odds(mark_gaps(X, X, self.evidence))
        step = max(1, _CHUNK_CELLS // (DRAWS * X.shape[1]))
        if len(X) > step:
            return np.concatenate([self.log_odds(X[i : i + step]) for i in range(0, len(X), step)])
        filled, weights, counts = self.joint.spread(X, self.ways)
        if len(self.evidence):
            filled = mark_gaps(filled, X.repeat(counts, axis=0), self.evidence)
        return _average(self.scorer.log_odds(filled), weights, counts)

    def draw(self, X: Floats, count: int) -> Floats:
        """Return `count` likely completions of each row. A gap that is evidence stays a gap."""
        repeated = X.repeat(count, axis=0)
        filled = self.joint.complete(repeated, self.ways, self.joint.quantiles[:count])
        filled[:, self.evidence] = repeated[:, self.evidence]
        return filled

    def validate(self, width: int) -> None:
        self.joint.validate(width)
        self.require_array("ways", np.int64, width, below=3)
        self.require_array("evidence", np.int64, None, below=width)
        self.scorer.validate(width + len(self.evidence))


@dataclass(frozen=True)
class Matching(Step, kind="matching"):
    """Predictive mean matching: a gap takes the value of the donor predicted to be most alike."""

    means: Floats
    coefficients: Floats
    """A row for each column: its regression on the others, all less their means."""
    predictions: Floats
    """A row for each column: its donors' predicted values, rising."""
    donations: Floats
    """The donors' real values, in that order."""
    evidence: Integers

    def apply(self, X: Floats) -> Floats:
        filled = _match(X, self.means, self.coefficients, self.predictions, self.donations)
        return mark_gaps(filled, X, self.evidence)

    def validate(self, width: int) -> int:
        self.require_array("means", np.float64, width)
        self.require_array("coefficients", np.float64, width, width)
        self.require_array("predictions", np.float64, width, None)
        self.require_array("donations", np.float64, *self.predictions.shape)
        self.require(self.donations.size, "donations")
        self.require_array("evidence", np.int64, None, below=width)
        return width + len(self.evidence)


def mark_gaps(filled: Floats, given: Floats, evidence: Integers) -> Floats:
    """Append a column for each field in `evidence`: 1 where it was given as a gap."""
    return _mark_gaps(filled, given, evidence) if len(evidence) else filled


@kernel
def _mark_gaps(filled: Floats, given: Floats, evidence: Integers) -> Floats:
    rows, width = filled.shape
    result = np.empty((rows, width + len(evidence)))
    for row in range(rows):
        for column in range(width):
            result[row, column] = filled[row, column]
        for mark in range(len(evidence)):
            result[row, width + mark] = np.isnan(given[row, evidence[mark]])
    return result


@kernel
def _has_gaps(X: Floats) -> bool:
    found = False
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            found |= np.isnan(X[row, column])
    return found


@kernel
def _average(log_odds: Floats, weights: Floats, counts: Integers) -> Floats:
    result = np.empty(len(counts))
    first = 0
    for row in range(len(counts)):
        event = other = 1e-300
        for draw in range(first, first + counts[row]):
            event += weights[draw] / (1.0 + np.exp(-log_odds[draw]))
            other += weights[draw] / (1.0 + np.exp(log_odds[draw]))
        result[row] = log_odds[first] if counts[row] == 1 else np.log(event) - np.log(other)
        first += counts[row]
    return result


@kernel
def _count_draws(X: Floats, ways: Integers, starts: Integers, points: Floats) -> Integers:
    """One for no drawn gap; a lone gap's choices, or a few draws; `DRAWS` for several gaps."""
    counts = np.empty(len(X), np.int64)
    for row in range(len(X)):
        drawn = choices = 0
        for field in range(X.shape[1]):
            if np.isnan(X[row, field]) and ways[field] == DRAW:
                drawn += 1
                for point in range(starts[field, 0], starts[field + 1, 0]):
                    choices += points[point, 1] > 0
        lone = _LONE_DRAWS if choices > MOST_LISTED else max(choices, 1)
        counts[row] = DRAWS if drawn > 1 else lone
    return counts


@kernel
def _complete(
    X: Floats,
    ways: Integers,
    counts: Integers,
    is_spread: bool,
    quantiles: Floats,
    starts: Integers,
    points: Floats,
    precision: Floats,
) -> tuple[Floats, Floats]:
    """Draw a row's gaps one after another, each given the known fields and the earlier draws.

    With the empty axes' precision factored as L L', their density is that of L'z + pull, whose
    last entries involve only the last field. So the fields are drawn from last to first.
    """
    width, size, total = X.shape[1], len(precision), 0
    for row in range(len(X)):
        total += counts[row]
    filled, weights = np.empty((total, width)), np.empty(total)
    position, pull, drawn, rest = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    empty, lower = np.empty(size, np.int64), np.empty((size, size))
    chances = np.empty(len(points))
    out = factored = 0
    for row in range(len(X)):
        gaps, is_whole = 0, True
        for field in range(width):
            is_whole &= not np.isnan(X[row, field])
        for field in range(0 if is_whole else width):
            value, first_axis = X[row, field], starts[field, 1]
            below, above = starts[field, 0], starts[field + 1, 0] - 1
            while above - below > 1:
                middle = (below + above) // 2
                below, above = (middle, above) if points[middle, 0] <= value else (below, middle)
            span = points[above, 0] - points[below, 0]
            part = min(max((value - points[below, 0]) / span, 0.0), 1.0) if span > 0 else 0.0
            for axis in range(starts[field + 1, 1] - first_axis):
                near, far = points[below, 2 + axis], points[above, 2 + axis]
                position[first_axis + axis] = near + part * (far - near)
                if np.isnan(value):
                    # Rows of L last as long as the records' empty axes begin alike.
                    if gaps < factored and empty[gaps] != first_axis + axis:
                        factored = gaps
                    position[first_axis + axis], empty[gaps] = 0.0, first_axis + axis
                    gaps += 1

        for i in range(factored, gaps):
            for j in range(i + 1):
                entry = precision[empty[i], empty[j]]
                for k in range(j):
                    entry -= lower[i, k] * lower[j, k]
                lower[i, j] = np.sqrt(max(entry, 1e-9)) if i == j else entry / lower[j, j]
        factored = max(factored, gaps)
        for i in range(gaps):
            entry = 0.0
            for k in range(size):
                entry += precision[empty[i], k] * position[k]
            for k in range(i):
                entry -= lower[i, k] * pull[k]
            pull[i] = entry / lower[i, i]

        for draw in range(counts[row]):
            weights[out], end = 1.0 / counts[row], gaps
            for field in range(width - 1, -1, -1):
                filled[out, field] = X[row, field]
                if not np.isnan(X[row, field]):
                    continue
                first, last = starts[field, 0], starts[field + 1, 0]
                begin = end - (starts[field + 1, 1] - starts[field, 1])
                for i in range(begin, end):
                    rest[i], drawn[i] = pull[i], 0.0
                    for k in range(end, gaps):
                        rest[i] += lower[k, i] * drawn[k]

                best, choices = -np.inf, 0
                for point in range(first, last):
                    chances[point] = -np.inf
                    if points[point, 1] > 0:
                        fit = 0.0
                        for i in range(begin, end):
                            entry = rest[i]
                            for k in range(i, end):
                                entry += lower[k, i] * points[point, 2 + k - begin]
                            fit += points[point, 2 + i - begin] ** 2 - entry**2
                        chances[point], best, choices = fit / 2, max(best, fit / 2), choices + 1
                mass = 0.0
                for point in range(first, last):
                    chances[point] = points[point, 1] * np.exp(chances[point] - best)
                    mass += chances[point]

                is_listed = is_spread and choices <= MOST_LISTED and counts[row] == choices
                quantile = quantiles[draw if is_spread else row % len(quantiles), field]
                if is_spread and counts[row] < DRAWS:
                    quantile = (draw + 0.5) / counts[row]
                chosen, seen, passed, mean = first, 0, 0.0, 0.0
                for point in range(first, last):
                    if points[point, 1] <= 0:
                        continue
                    chance = chances[point] / mass
                    if ways[field] != DRAW:
                        mean += chance * points[point, 0]
                        chosen = point if chances[point] > chances[chosen] else chosen
                        for i in range(begin, end):
                            drawn[i] += chance * points[point, 2 + i - begin]
                    elif seen == draw if is_listed else passed <= quantile:
                        chosen = point
                    seen, passed = seen + 1, passed + chance
                if ways[field] == DRAW:
                    for i in range(begin, end):
                        drawn[i] = points[chosen, 2 + i - begin]
                    if is_listed:
                        weights[out] = chances[chosen] / mass
                filled[out, field] = mean if ways[field] == AVERAGE else points[chosen, 0]
                end = begin
            out += 1
    return filled, weights


@kernel
def _match(
    X: Floats, means: Floats, coefficients: Floats, predictions: Floats, donations: Floats
) -> Floats:
    filled = X.copy()
    for row in range(len(X)):
        for column in range(X.shape[1]):
            if not np.isnan(X[row, column]):
                continue
            predicted = 0.0
            for other in range(X.shape[1]):
                if not np.isnan(X[row, other]):
                    predicted += coefficients[column, other] * (X[row, other] - means[other])
            below, above = 0, predictions.shape[1] - 1
            while above - below > 1:
                middle = (below + above) // 2
                is_low = predictions[column, middle] <= predicted
                below, above = (middle, above) if is_low else (below, middle)
            halfway = (predictions[column, below] + predictions[column, above]) / 2
            filled[row, column] = donations[column, below if predicted <= halfway else above]
    return filled
