"""The final fit is not one that was evaluated, so check that it behaves like those that were."""

import numpy as np

from riskline_models.evaluation.metrics import compare
from riskline_models.evaluation.sample import Sample
from riskline_models.numeric import Floats, Integers, sigmoid
from riskline_models.scorers.base import Scorer
from riskline_models.scorers.calibrator import Calibrator
from riskline_models.training.calibration import fit_calibrator

_CHECKED_ROWS = 10_000
# In AUC, of the final fit on its own rows against the folds on unseen ones.
_OVERFITTED, _FAILED = 0.05, -0.01
_STEPS = 20


def calibrate_refit(
    scorer: Scorer, raw: Floats, values: Floats, y: Integers, shift: float
) -> tuple[Calibrator, str | None]:
    """Calibrate `scorer` by the out-of-fold scores `raw`; also return any doubt about it."""
    line = fit_calibrator(raw, y)
    rows = np.random.default_rng(0).permutation(len(y))[:_CHECKED_ROWS]
    final, folds = line.log_odds(scorer.log_odds(values[rows])), line.log_odds(raw[rows])
    gain = compare(Sample(y[rows], sigmoid(final)), Sample(y[rows], sigmoid(folds)))["auc"]
    # Stochastic fits each land at their own level. A fit's own rows show that level, unless it
    # has learnt them by heart.
    if gain["value"] is not None and gain["value"] < _OVERFITTED:
        shift += _level_shift(final, float(sigmoid(folds).mean()))
    doubt = None
    if gain["value"] is not None and gain["high"] < _FAILED:
        doubt = (
            f"The final fit is worse than the fits that were evaluated, by {-gain['value']:.2f} of "
            "AUC on its own rows. The method is unstable here: try another seed or variant."
        )
    return Calibrator(line.raw, line.calibrated + shift), doubt


def _level_shift(log_odds: Floats, mean: float) -> float:
    shift = 0.0
    for _ in range(_STEPS):
        p = sigmoid(log_odds + shift)
        shift += float(np.clip((mean - p.mean()) / (p * (1 - p)).mean(), -1, 1))
    return shift
