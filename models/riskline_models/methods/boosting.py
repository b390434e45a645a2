"""Gradient boosting: scikit-learn's histogram booster, exported to the forest scorer."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import ThreadpoolController

from riskline_models.catalog.boosting import BoostingParameters
from riskline_models.methods.base import Method
from riskline_models.methods.columns import TrainingColumns
from riskline_models.numeric import Floats, Integers, Mask
from riskline_models.scorers.base import Chain, Scorer
from riskline_models.scorers.forest import LARGEST_INPUT, Forest, Singles, join_forests
from riskline_models.scorers.ratios import Ratios
from riskline_models.splits import assign_folds

_SAMPLE_ROWS = 30_000
_ROWS_AT_ONCE = 8_192
_SCOUT_ROUNDS, _SCOUT_RATE = 30, 0.3
_ALWAYS_KEPT, _KEPT_GAIN = 24, 0.98
_LEAST_DISTINCT = 12
_MAX_INDICATORS = 8
_TOTAL_RATE = 16.0
_FLOOR_DEVIATIONS = 0.05
_LEAST_VALIDATION_EVENTS = 5
_THREAD_POOLS = ThreadpoolController()


class Boosting(BoostingParameters, Method):
    """A short first booster picks the columns and ratios; a few full ones are then averaged."""

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        columns = TrainingColumns(
            X,
            y,
            self.code_counts_,
            self.scales,
            seed=self.random_state,
            groups=groups,
            scaling="none",
            max_indicators=_MAX_INDICATORS,
        )
        rng = np.random.default_rng(self.random_state)
        ratios = self._scout(columns, y, self.code_counts_[columns.step.sources] == 0, rng)
        take = partial(_encode, columns, ratios)
        bags = self.bags or (3 if len(y) < 10_000 else 1)
        folds = assign_folds(y, groups, max(bags, _folds(len(y))), self.random_state)
        self.loss_curves_: list[list[float]] = []
        forests = [self._boost(take, y, folds == bag, 1 / bags, rng) for bag in range(bags)]
        self.rounds_ = [len(forest.roots) - 1 for forest in forests]
        self.ratios_ = ratios
        return Chain((columns.step, ratios), join_forests(forests))

    def diagnostics(self) -> dict[str, Any]:
        ratios = int((self.ratios_.tops != self.ratios_.bottoms).sum())
        curves = [
            {"name": f"Booster {number}", "x": list(range(len(losses))), "y": losses}
            for number, losses in enumerate(self.loss_curves_, 1)
        ]
        chart = {"title": "Validation loss", "kind": "line", "series": curves}
        return {
            "facts": {
                "Boosters": len(self.rounds_),
                "Trees": sum(self.rounds_),
                "Encoded columns used": len(self.ratios_.tops) - ratios,
                "Ratios added": ratios,
            },
            "charts": [chart | {"x_label": "Trees", "y_label": "Log loss"}] if curves else [],
        }

    def _booster(self, rows: int, rng: np.random.Generator, **settings: Any) -> Any:
        return HistGradientBoostingClassifier(
            max_leaf_nodes=self.leaves or int(np.clip(np.sqrt(rows) / 10, 6, 20)),
            min_samples_leaf=self.leaf_size or int(np.clip(np.sqrt(rows) / 4, 5, 100)),
            l2_regularization=np.clip(rows / 1000, 3, 100) if self.l2 is None else self.l2,
            max_features=float(self.column_share),
            max_bins=int(np.clip(np.sqrt(rows), 32, 255)),
            random_state=int(rng.integers(2**32)),
            **settings,
        )

    def _scout(
        self, columns: TrainingColumns, y: Integers, is_number: Mask, rng: np.random.Generator
    ) -> Ratios:
        """Keep the columns that a quick booster uses, and add ratios of the leading numbers."""
        share = min(1.0, _SAMPLE_ROWS / len(y))
        # A rare class gives more than its share, or the sample would have little to learn from.
        shares = np.maximum(share, _SAMPLE_ROWS / 10 / np.bincount(y))
        sample = np.flatnonzero(rng.random(len(y)) < shares[y])
        X, y = columns.take(sample), y[sample]
        every = np.arange(X.shape[1])
        scout = self._booster(
            len(y), rng, max_iter=_SCOUT_ROUNDS, learning_rate=_SCOUT_RATE, early_stopping=False
        )
        with _THREAD_POOLS.limit(limits=1, user_api="openmp"):
            scout.fit(as_fitted(_fit_ratios(X, every, every).apply(X)), y)
        gains = _gains(scout)
        ranked = np.argsort(-gains, kind="stable")
        needed = np.searchsorted(np.cumsum(gains[ranked]), _KEPT_GAIN * gains.sum()) + 1
        kept = ranked[: max(needed, _ALWAYS_KEPT)]
        numbers = [
            column
            for column in kept
            if is_number[column] and len(np.unique(X[:, column])) >= _LEAST_DISTINCT
        ]
        leading = int(np.clip(np.sqrt(len(y)) / 15, 3, 7)) if self.ratios is None else self.ratios
        pairs = [*zip(kept, kept, strict=True), *combinations(numbers[:leading], 2)]
        return _fit_ratios(X, *np.array(pairs, dtype=np.int64).T.copy())

    def _boost(
        self,
        take: Callable[[Mask], Floats],
        y: Integers,
        held: Mask,
        weight: float,
        rng: np.random.Generator,
    ) -> Forest:
        rate = self.learning_rate or min(0.5, _TOTAL_RATE / self.rounds)
        validated = min(np.bincount(y[held], minlength=2)) >= _LEAST_VALIDATION_EVENTS
        validated &= len(np.unique(y[~held])) == 2
        booster = self._booster(
            len(y),
            rng,
            learning_rate=rate,
            # Without rows to validate on, a short run is the safe one.
            max_iter=self.rounds if validated else min(self.rounds, int(3 / rate)),
            early_stopping=bool(validated),
            n_iter_no_change=max(5, int(2 / rate)),
        )
        # One thread sums in one order, so that a seed gives one model.
        with _THREAD_POOLS.limit(limits=1, user_api="openmp"):
            if not validated:
                booster.fit(take(np.ones_like(held)), y)
                return export_booster(booster, booster.n_iter_, weight)
            booster.fit(take(~held), y[~held], X_val=take(held), y_val=y[held])
        losses = -booster.validation_score_
        self.loss_curves_.append(losses.round(5).tolist())
        return export_booster(booster, int(losses.argmin()), weight)


def _encode(columns: TrainingColumns, ratios: Ratios, chosen: Mask) -> Floats:
    """Fill the one matrix that scikit-learn takes without a copy, a few rows at a time."""
    rows = np.flatnonzero(chosen)
    matrix = np.empty((len(rows), len(ratios.tops)))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        matrix[part] = as_fitted(ratios.apply(columns.take(rows[part])))
    return matrix


def _folds(rows: int) -> int:
    """Validate on a sixth of a short table, and on as little as a twentieth of a long one."""
    return int(np.clip(rows / 2500, 6, 20))


def _fit_ratios(X: Floats, tops: Integers, bottoms: Integers) -> Ratios:
    deviations = X.std(axis=0)
    floors = _FLOOR_DEVIATIONS * np.where(deviations > 1e-150, deviations, 1.0)[bottoms]
    uncentred = Ratios(tops, bottoms, floors, np.zeros(len(tops)))
    # Centred values keep their differences in single precision.
    centres = np.median(uncentred.apply(X[:: len(X) // 500 + 1].copy()), axis=0)
    return Ratios(tops, bottoms, floors, centres)


def _gains(booster: Any) -> Floats:
    gains = np.zeros(booster.n_features_in_)
    for (predictor,) in booster._predictors:
        splits = predictor.nodes[predictor.nodes["is_leaf"] == 0]
        np.add.at(gains, splits["feature_idx"], splits["gain"])
    return gains


def as_fitted(X: Floats) -> Singles:
    """Round values as the forest scorer does."""
    return np.clip(X, -LARGEST_INPUT, LARGEST_INPUT).astype(np.float32)


def export_booster(booster: Any, rounds: int, weight: float = 1.0) -> Forest:
    """Return the booster's first `rounds` trees, with their log-odds multiplied by `weight`."""
    # scikit-learn has no public view of these trees; a test holds the export to its predictions.
    baseline = np.zeros(1, booster._predictors[0][0].nodes.dtype)
    baseline["is_leaf"], baseline["value"] = True, booster._baseline_prediction.item()
    trees = [baseline, *(predictor.nodes for (predictor,) in booster._predictors[:rounds])]
    return join_forests([_export_tree(nodes, weight) for nodes in trees])


def _export_tree(nodes: Any, weight: float) -> Forest:
    # Listing the children of each split in turn keeps siblings together, after their parent.
    splits = np.flatnonzero(nodes["is_leaf"] == 0)
    order = np.append(0, np.column_stack([nodes["left"], nodes["right"]])[splits]).astype(np.intp)
    children = np.zeros(len(nodes), np.uint32)
    children[splits] = 1 + 2 * np.arange(len(splits))
    nodes = nodes[order]
    cuts = nodes["num_threshold"].astype(np.float32)
    # Rounded down, a cut parts single-precision values just as it did before.
    cuts = np.where(cuts > nodes["num_threshold"], np.nextafter(cuts, np.float32(-np.inf)), cuts)
    return Forest(
        roots=np.zeros(1, np.uint32),
        children=children[order],
        columns=nodes["feature_idx"].astype(np.uint32)[:, None],
        weights=np.ones((len(nodes), 1), np.float32),
        cuts=cuts,
        values=(weight * nodes["value"] * nodes["is_leaf"]).astype(np.float32)[:, None],
        boosted=True,
    )
