"""Learning how to encode a table's columns, each according to its measurement scale."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from riskline_models.errors import TrainingError
from riskline_models.numeric import Floats, Integers, Mask, logit, sigmoid
from riskline_models.scorers.columns import Columns
from riskline_models.splits import assign_folds, hold_out

Scaling = Literal["robust", "standard", "range", "max_abs", "none"]

_FOLDS = 5
_QUANTILE_ROWS = 20_000
_ROOM_FOR_RAMPS = 400
_ROOM_FOR_INDICATORS = 2000
_OUTER_KNOT = 5.3
_ROBUST_LIMIT = 5.0
_SCALED_LIMIT = 1e9
# Far beyond any measurement, and small enough that sums of squares stay finite.
_HUGE = 1e100


class _Curve(NamedTuple):
    low: float = -_HUGE
    high: float = _HUGE
    centre: float = 0.0
    factor: float = 1.0
    bend: float = 0.0


@dataclass(frozen=True)
class _Output:
    source: int
    curve: _Curve = field(default_factory=_Curve)
    level: int = -1
    table: Floats = field(default_factory=lambda: np.empty(0))
    fold_tables: Floats | None = None
    """Shape (folds, codes): the table as learnt without each fold's rows."""
    is_ramp: bool = False


@dataclass(frozen=True)
class Rows:
    """Labelled rows that are encoded as they are needed, so that memory stays bounded."""

    take: Callable[[Integers], Floats]
    y: Integers
    is_ramp: Mask

    @classmethod
    def of(cls, X: Floats, y: Integers) -> "Rows":
        return cls(X.__getitem__, y, np.zeros(X.shape[1], dtype=bool))

    @property
    def width(self) -> int:
        return len(self.is_ramp)

    def subset(self, rows: Integers) -> "Rows":
        return Rows(lambda chosen: self.take(rows[chosen]), self.y[rows], self.is_ramp)

    def split(
        self, groups: Integers | None, most: int, rng: np.random.Generator
    ) -> tuple["Rows", "Rows"]:
        """Return shuffled rows to tune on: up to `most` for training, and others to validate."""
        held = hold_out(self.y, groups, 0.25, int(rng.integers(2**32)))
        if held.all():
            raise TrainingError("All rows are in one group, so none can be held out: add groups.")
        training, validation = (rng.permutation(np.flatnonzero(side)) for side in (~held, held))
        return self.subset(training[:most]), self.subset(validation[: most // 2])


class TrainingColumns:
    """A fitted `step`, and the training rows as a method should see them, a part at a time.

    - A number is scaled. `robust` centres it on the median, takes a spread that outliers do not
      move, and bends the tails to stay within 5 spreads. `standard` is mean 0 and deviation 1,
      `range` is 0 to 1, `max_abs` is within -1 and 1. With `ramps`, it also gives up to that many
      columns, each rising by 1 between two quantiles, so that a weighted sum draws any curve.
    - An ordinal column is the number of its level.
    - A nominal column of up to `max_indicators` levels gives a 0/1 column for each. Its commonest
      level has none if `drop_commonest` is set or there are two. `scale_indicators` scales these
      like numbers.
    - A nominal column of more levels is each level's shrunken log-odds of the target. A training
      row gets the value learnt from other rows, so that it does not carry its own label.
    - A constant column gives nothing. If all are constant, there is one column of zeros.
    - With `narrow`, the more columns a table has, the fewer ramps and indicators each may give.
    """

    def __init__(
        self,
        X: Floats,
        y: Integers,
        code_counts: Sequence[int] | Integers | None,
        scales: Sequence[str] | None,
        *,
        seed: int | None,
        groups: Integers | None = None,
        scaling: Scaling = "robust",
        ramps: int = 0,
        max_indicators: int = 24,
        drop_commonest: bool = False,
        scale_indicators: bool = False,
        narrow: bool = False,
    ) -> None:
        if narrow:
            ramps = min(ramps, _ROOM_FOR_RAMPS // X.shape[1])
            max_indicators = min(max_indicators, _ROOM_FOR_INDICATORS // X.shape[1])
        self._X, self._y = X, y
        self._folds = np.empty(0, dtype=np.int64)
        sample = np.random.default_rng(seed).choice(len(X), min(len(X), _QUANTILE_ROWS), False)
        outputs: list[_Output] = []
        for source in range(X.shape[1]):
            values = X[:, source].copy().clip(-_HUGE, _HUGE)  # Strided, clip has no SIMD loop.
            count = 0 if code_counts is None else int(code_counts[source])
            if values.min() == values.max():
                continue
            if count == 0 or (count > 2 and scales is not None and scales[source] == "ordinal"):
                outputs.append(_Output(source, _fit_curve(values, sample, scaling)))
                outputs.extend(_ramps(source, values[sample], ramps))
                continue
            codes = values.astype(np.int64)
            sizes = np.bincount(codes, minlength=count)
            if (present := np.count_nonzero(sizes)) <= max(max_indicators, 2):
                if drop_commonest or present == 2:
                    sizes[sizes.argmax()] = 0
                how: Scaling = scaling if scale_indicators else "none"
                for level in np.flatnonzero(sizes):
                    curve = _fit_curve((codes == level).astype(np.float64), sample, how)
                    outputs.append(_Output(source, curve, int(level)))
                continue
            if not len(self._folds):
                self._folds = assign_folds(y, groups, _FOLDS, seed)
            for label in range(1 if y.max() == 1 else 0, y.max() + 1):
                table, fold_tables = _level_effects(codes, len(sizes), y == label, self._folds)
                curve = _fit_curve(fold_tables[self._folds, codes], sample, scaling)
                outputs.append(_Output(source, curve, table=table, fold_tables=fold_tables))
        self._outputs = outputs or [_Output(0, _Curve(factor=0.0))]
        self.step = self._assemble(None)
        self._fold_steps = [self._assemble(fold) for fold in range(_FOLDS) if len(self._folds)]

    @property
    def rows(self) -> Rows:
        return Rows(self.take, self._y, np.array([output.is_ramp for output in self._outputs]))

    def take(self, rows: Integers | slice) -> Floats:
        """Encode some of the training rows."""
        X = np.ascontiguousarray(self._X[rows], dtype=np.float64)
        if not self._fold_steps:
            return self.step.apply(X)
        result = np.empty((len(X), len(self._outputs)))
        folds = self._folds[rows]
        for fold, step in enumerate(self._fold_steps):
            result[folds == fold] = step.apply(X[folds == fold])
        return result

    def _assemble(self, fold: int | None) -> Columns:
        tables = [
            output.table if fold is None or output.fold_tables is None else output.fold_tables[fold]
            for output in self._outputs
        ]
        return Columns(
            sources=np.array([output.source for output in self._outputs], dtype=np.int64),
            levels=np.array([output.level for output in self._outputs], dtype=np.int64),
            offsets=np.cumsum([0, *map(len, tables)], dtype=np.int64),
            table=np.concatenate(tables),
            curves=np.array([output.curve for output in self._outputs], dtype=np.float64).T.copy(),
        )


def fit_columns(
    X: Floats,
    y: Integers,
    code_counts: Sequence[int] | Integers | None,
    scales: Sequence[str] | None,
    *,
    seed: int | None,
    **options: Any,
) -> tuple[Columns, Floats]:
    """Return the step and the whole training matrix. `TrainingColumns` describes the options."""
    columns = TrainingColumns(X, y, code_counts, scales, seed=seed, **options)
    return columns.step, columns.take(slice(None))


def correlations(X: Floats, y: Integers) -> Floats:
    """Return each column's absolute correlation with the target; 0 if either is constant."""
    spreads = np.maximum(X.std(axis=0) * y.std(), 1 / _HUGE)
    return np.asarray(np.abs((y - y.mean()) @ (X - X[0])) / len(y) / spreads)


def _fit_curve(values: Floats, sample: Integers, scaling: Scaling) -> _Curve:
    low, high = float(values.min()), float(values.max())
    if scaling == "none" or high - low < 1 / _HUGE:
        return _Curve()
    if scaling == "range":
        return _straight(low, high - low)
    if scaling == "max_abs":
        return _straight(0.0, max(high, -low))
    if scaling == "standard":
        return _straight(float(values.mean()), float(values.std()))
    median = float(np.median(values[sample]))
    distances = np.abs(values[sample] - median)
    # Rows at the median are left out of the reach, or a column of mostly zeros would have none.
    away = distances[distances > 0]
    reach = float(np.quantile(away, 0.95, method="lower")) if len(away) else high - low
    spread = max(float(np.sqrt(np.mean(np.minimum(distances, reach) ** 2))), reach / 3)
    spread = max(spread, (high - low) / _HUGE)
    return _Curve(low, high, median, 1 / spread, _ROBUST_LIMIT**-2)


def _straight(centre: float, spread: float) -> _Curve:
    reach = _SCALED_LIMIT * spread
    return _Curve(centre - reach, centre + reach, centre, 1 / spread)


def _ramps(source: int, values: Floats, count: int) -> Iterator[_Output]:
    if count < 2:
        return
    knots = np.unique(values)
    if len(knots) > count + 1:
        # Quantiles evenly spaced in log-odds crowd into the tails, where risk often bends.
        shares = sigmoid(np.linspace(-_OUTER_KNOT, _OUTER_KNOT, count + 1))
        knots = np.unique(np.quantile(values, shares, method="nearest"))
    if len(knots) > 2:
        for low, high in pairwise(knots):
            factor = 1 / max(high - low, 1 / _HUGE)
            centre = np.clip(values, low, high).mean()
            yield _Output(source, _Curve(low, high, centre, factor), is_ramp=True)


def _level_effects(
    codes: Integers, count: int, events: Mask, folds: Integers
) -> tuple[Floats, Floats]:
    """Return each level's effect as learnt from all rows, and from all but each fold."""
    cells = folds * count + codes
    sizes = np.bincount(cells, minlength=_FOLDS * count).reshape(_FOLDS, count)
    hits = np.bincount(cells, events, _FOLDS * count).reshape(_FOLDS, count)
    all_sizes, all_hits = sizes.sum(axis=0), hits.sum(axis=0)
    without = [_shrink(all_sizes - sizes[fold], all_hits - hits[fold]) for fold in range(_FOLDS)]
    return _shrink(all_sizes, all_hits), np.array(without)


def _shrink(sizes: Integers, hits: Floats) -> Floats:
    """Pull each level's rate toward the overall one, more so where levels differ only by chance."""
    rate = (hits.sum() + 0.5) / (sizes.sum() + 1)
    seen = sizes > 0
    chi_square = np.sum((hits - rate * sizes)[seen] ** 2 / sizes[seen]) / (rate * (1 - rate))
    # The beta-binomial's moment estimate of how alike the rows of one level are.
    likeness = (chi_square - seen.sum() + 1) / max(int(sizes.sum() - seen.sum()), 1)
    prior_rows = 1 / np.clip(likeness, 1 / 200, 1 / 5)
    shrunk: Floats = (hits + prior_rows * rate) / (sizes + prior_rows)
    return logit(shrunk) - logit(float(rate))
