"""Two sets of probabilities for the same rows, on discrimination and calibration."""

from dataclasses import dataclass

from riskline_models.evaluation.metrics import auc, compare
from riskline_models.evaluation.sample import Metric, Sample
from riskline_models.numeric import Floats

# On a large table a gain can be certain and still not worth a change of champion.
_LEAST_AUC_GAIN, _LEAST_SKILL_GAIN = 0.002, 0.005


@dataclass(frozen=True)
class Difference:
    """The challenger's figures less the champion's, on the same rows; above 0 is better."""

    auc: Metric
    brier_skill: Metric
    rows: int
    events: int
    challenger_auc: float
    champion_auc: float

    @classmethod
    def of(cls, ours: Sample, theirs: Floats) -> "Difference":
        rival = ours.with_scores(theirs)
        gain, blind = compare(ours, rival), ours.prevalence * (1 - ours.prevalence)
        ends = {"value": "value", "low": "high", "high": "low"}
        skill = {end: (0.0 - gain["brier"][other]) / blind for end, other in ends.items()}
        aucs = auc(ours)["value"], auc(rival)["value"]
        return cls(gain["auc"], skill, ours.rows, ours.events, *aucs)

    def is_better(self, margin: float) -> bool:
        ranks_better = self.auc["low"] > 0 and self.auc["value"] >= _LEAST_AUC_GAIN
        is_truer = self.brier_skill["low"] > _LEAST_SKILL_GAIN
        return (ranks_better or is_truer) and not (self.is_clearly_worse or self.is_worse(margin))

    def is_worse(self, margin: float) -> bool:
        return bool(min(self.auc["value"], self.brier_skill["value"]) < -margin)

    @property
    def is_clearly_worse(self) -> bool:
        return bool(min(self.auc["high"], self.brier_skill["high"]) < 0)

    def __str__(self) -> str:
        def spell(gain: Metric) -> str:
            return f"{gain['value']:+.4f} (95% interval {gain['low']:+.4f} to {gain['high']:+.4f})"

        return (
            f"its AUC differs by {spell(self.auc)} and its Brier skill by {spell(self.brier_skill)}"
        )
