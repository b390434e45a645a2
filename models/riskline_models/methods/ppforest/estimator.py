"""The estimator: which trees to grow, and which to keep."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from riskline_models.catalog.ppforest import ForestParameters
from riskline_models.errors import TrainingError
from riskline_models.methods.base import Method
from riskline_models.methods.columns import fit_columns
from riskline_models.methods.ppforest import plots
from riskline_models.methods.ppforest.bagging import MAX_DRAWS, Bagger, Member
from riskline_models.methods.ppforest.growth import Rules
from riskline_models.methods.ppforest.selection import chi_square
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Chain, Scorer
from riskline_models.scorers.columns import Columns
from riskline_models.scorers.forest import join_forests

_LEAF_SIZES = (4, 10, 25, 60, 150)
_PILOT_TREES = 24
_MAX_INDICATORS = 8
# With MAX_DRAWS, this bounds the leaves of a tree.
_DRAWS_PER_LEAF_ROW = 2000
_SPARE_DEPTH = 3
_SMOOTHING_ROWS = 5.0
_MAX_TERMS = 50_000_000


class _Plan(NamedTuple):
    leaf_size: int
    filtered: bool


class ProjectionForest(ForestParameters, Method):
    """A forest of trees that cut along projections, for two classes or more.

    After fitting: `oob_error_`, `feature_importances_` (they add up to 1), `selected_` (the
    columns in use), `chi_square_` (each column's test) and `leaf_size_`.
    """

    multiclass: ClassVar[bool] = True

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        step, encoded = fit_columns(
            X,
            y,
            self.code_counts_,
            self.scales,
            seed=self.random_state,
            groups=groups,
            scaling="standard" if self._by_class else "robust",
            max_indicators=_MAX_INDICATORS,
            drop_commonest=self._by_class,
        )
        self.chi_square_ = chi_square(X, y, self.code_counts_)
        dependent = self.chi_square_.kept(self.significance)
        passed = dependent[step.sources]
        usable = {False: np.arange(len(passed)), True: np.flatnonzero(passed | ~passed.any())}
        bagger = Bagger(encoded, y, groups, self.random_state)
        grown: dict[_Plan, list[Member]] = {}

        def grow(plan: _Plan, count: int) -> list[Member]:
            members, columns = grown.setdefault(plan, []), usable[plan.filtered]
            rules = self._rules(plan.leaf_size, min(len(X), MAX_DRAWS), len(columns))
            members += Parallel(self.n_jobs, require="sharedmem")(
                delayed(bagger.grow)(number, columns, rules, self.cut)
                for number in range(len(members), count)
            )
            return members[:count]

        losses = cache(lambda plan: bagger.row_losses(grow(plan, _PILOT_TREES)))
        plan = self._choose(min(len(X), MAX_DRAWS), not passed.all(), losses)
        members = grow(plan, self.trees)
        if self.weak_share:
            members.sort(key=bagger.tree_error)
            del members[self.trees - int(self.weak_share * self.trees) :]

        self.leaf_size_ = None if self._by_class else plan.leaf_size
        self.selected_ = dependent | (not plan.filtered)
        self.oob_error_ = bagger.forest_error(members)
        gains = np.sum([member.gains for member in members], axis=0)
        self.feature_importances_ = np.bincount(
            step.sources, gains / (gains.sum() or 1), X.shape[1]
        )
        self._step, self._forest = step, join_forests([member.tree for member in members])
        leading = np.argsort(-gains, kind="stable")[:2]
        self._plots = [self._plot_tree(*bagger.judged, 0)]
        if len(leading) == 2:
            self._plots.append(self._plot_huber(*bagger.judged, leading))
        return Chain((step,), self._forest)

    @property
    def _by_class(self) -> bool:
        return self.cut not in ("gini", "entropy")

    @property
    def _shrinkage(self) -> float:
        return float(self.shrinkage if self.index == "pda" else 0)

    def _rules(self, leaf_size: int, draws: int, width: int) -> Rules:
        leaves = len(self.classes_) if self._by_class else max(draws / leaf_size, 1)
        if self.trees * leaves * max((self.column_share or 0) * width, 4) > _MAX_TERMS:
            raise TrainingError(
                "This forest would be too large: raise leaf_size, or lower trees or column_share."
            )
        # A longer table can tell the best of many projections from a lucky one.
        tries = np.sqrt(width) * np.clip(np.sqrt(draws) / 60, 1.2, 3.0)
        return Rules(
            column_share=float(self.column_share or 0),
            projections=int(self.projections or np.ceil(min(tries, width + 2))),
            shrinkage=self._shrinkage,
            svm=self.index == "svm",
            entropy=self.cut == "entropy",
            by_class=self._by_class,
            leaf_size=int(leaf_size),
            depth=int(np.log2(leaves)) + _SPARE_DEPTH,
            smoothing=0.0 if self._by_class else min(_SMOOTHING_ROWS, 1 + draws / 500),
        )

    def _choose(self, draws: int, can_filter: bool, losses: Callable[[_Plan], Floats]) -> _Plan:
        """Climb to the leaf size with the least out-of-bag loss, then try the filter."""
        largest = max(draws / 25, _LEAF_SIZES[0])
        sizes = [size for size in _LEAF_SIZES if draws / _DRAWS_PER_LEAF_ROW <= size <= largest]
        if self.leaf_size or self._by_class:
            sizes = [self.leaf_size or 1]
        plans = [_Plan(size, self.selection == "chi_square") for size in sizes]
        plan = plans.pop()
        while plans and losses(plans[-1]).sum() < losses(plan).sum():
            plan = plans.pop()
        if self.selection == "auto" and can_filter:
            filtered = plan._replace(filtered=True)
            saved = losses(plan) - losses(filtered)
            # The test has seen the out-of-bag rows, so the filter must win by more than chance.
            if saved.mean() > 2 * saved.std() / np.sqrt(len(saved)):
                return filtered
        return plan

    def tree_plot(self, X: ArrayLike, y: ArrayLike, tree: int = 0) -> dict[str, Any]:
        """Describe the top of a tree, with these rows' class densities along each projection."""
        encoded, codes = self._encode(X, y)
        if not 0 <= tree < len(self._forest.roots):
            raise ValueError(f"tree must be from 0 to {len(self._forest.roots) - 1}.")
        return self._plot_tree(encoded, codes, tree)

    def huber_plot(self, X: ArrayLike, y: ArrayLike, columns: tuple[int, int]) -> dict[str, Any]:
        """Chart the projection index over all directions in the plane of two columns."""
        encoded, codes = self._encode(X, y)
        sources = self._step.sources.tolist()
        if len(set(columns) & set(sources)) != 2:
            raise ValueError("columns must be the positions of two columns that vary.")
        return self._plot_huber(encoded, codes, np.array([sources.index(at) for at in columns]))

    def _encode(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Integers]:
        check_is_fitted(self)
        matrix, labels = validate_data(self, X, y, dtype=np.float64, order="C", reset=False)
        if not np.isin(labels, self.classes_).all():
            raise ValueError("y holds a class that the forest was not fitted on.")
        return self._step.apply(matrix.copy()), np.searchsorted(self.classes_, labels)

    def _plot_tree(self, encoded: Floats, y: Integers, tree: int) -> dict[str, Any]:
        classes = [f"Class {label}" for label in self.classes_]
        return plots.tree_plot(self._forest, tree, encoded, y, self._labels(self._step), classes)

    def _plot_huber(self, encoded: Floats, y: Integers, pair: Integers) -> dict[str, Any]:
        labels = self._labels(self._step)
        names = [labels[column] for column in pair]
        return plots.huber_plot(encoded[:, pair], y, self._shrinkage, names)

    @property
    def _names(self) -> list[str]:
        numbered = [f"x{column}" for column in range(self.n_features_in_)]
        return list(self.column_names or getattr(self, "feature_names_in_", numbered))

    def _labels(self, step: Columns) -> list[str]:
        """Name the encoded columns."""
        names, labels = self._names, []
        for source, level in zip(step.sources, step.levels, strict=True):
            known = dict(enumerate(self.level_names[source] if self.level_names else ()))
            name = names[source]
            labels.append(name if level < 0 else f"[{name} = {known.get(level, level)}]")
        return labels

    def diagnostics(self) -> dict[str, Any]:
        facts = {
            "Trees": len(self._forest.roots),
            "Leaves": int((self._forest.children == 0).sum()),
            "Fewest rows in a leaf": self.leaf_size_,
            "Columns used": f"{self.selected_.sum()} of {len(self.selected_)}",
            "Out-of-bag error": self.oob_error_,
        }
        details = (self.feature_importances_, *self.chi_square_, self.selected_)
        rows = zip(self._names, *(detail.tolist() for detail in details), strict=True)
        table = {
            "title": "Columns",
            "columns": ["Column", "Importance", "Chi-square", "Degrees of freedom", "p", "Used"],
            "rows": sorted(map(list, rows), key=lambda row: -row[1]),
            "note": "Importance is a column's share of the standardised projection coefficients.",
        }
        return {
            "facts": {label: value for label, value in facts.items() if value is not None},
            "tables": [table, *self._plots[0]["tables"]],
            "charts": [chart for plot in self._plots for chart in plot["charts"]],
        }
