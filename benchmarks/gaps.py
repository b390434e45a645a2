"""Calibration of test rows whose fields have been blanked."""

import numpy as np

from benchmarks.data import SETS, split
from riskline_models.evaluation.metrics import calibration_slope
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Model
from riskline_models.numeric import Floats
from riskline_models.preparation.target import read_target
from riskline_models.recipe import FieldOverride, Recipe
from riskline_models.tables.reading import read_table
from riskline_models.training.pipeline import train

# What a chart is unlikely to hold.
OPTIONAL = {
    ("brfss", "cascade_sgd"): [
        "General_Health",
        "Checkup",
        "Exercise",
        "Alcohol_Consumption",
        "Fruit_Consumption",
        "Green_Vegetables_Consumption",
        "FriedPotato_Consumption",
    ],
    ("natality", "mpmu_ann"): [
        "fagecomb",
        "cig_0",
        "cig_1",
        "pwgt_r",
        "m_ht_in",
        "priordead",
        "priorterm",
        "pay",
        "wic",
    ],
}


def fit(name: str, method: str, optional: list[str]) -> tuple[Model, Floats, Floats]:
    """Return a model, and the encoded test rows that it accepts with their outcomes."""
    data = SETS[name]
    training, test = split(read_table(data.path).frame)
    fields = dict.fromkeys(optional, FieldOverride(optional=True))
    recipe = Recipe(target=data.target, positive=data.positive, method=method, fields=fields)
    model = train(training, recipe).model
    encoded = model.encoder.encode_frame(test)
    y = read_target(test[data.target], data.positive)
    return model, encoded.values[~encoded.refused], y[~encoded.refused]


def blanked(model: Model, values: Floats, names: list[str], share: float = 1.0) -> Floats:
    chosen = np.random.default_rng(0).random(values.shape) < share
    return np.where(chosen & np.isin(model.schema.names, names), np.nan, values)


def main() -> None:
    print(
        "| Telco, one field blanked | True rate | Mean risk, lowest | Highest |\n|---|--:|--:|--:|"
    )
    for method in ("ppforest", "logistic", "boosting"):
        model, values, y = fit("telco", method, [])
        risks = [
            model.probabilities(blanked(model, values, [name])).mean()
            for name in model.schema.names
        ]
        print(f"| `{method}` | {y.mean():.1%} | {min(risks):.1%} | {max(risks):.1%} |")

    print("\n| Table | Optional fields blanked | Slope | Mean risk | True rate |")
    print("|---|---|--:|--:|--:|")
    for (name, method), optional in OPTIONAL.items():
        model, values, y = fit(name, method, optional)
        trials = {"none": ([], 1.0), "half, at random": (optional, 0.5), "all": (optional, 1.0)}
        for label, (names, share) in (trials | {f"`{optional[0]}`": (optional[:1], 1.0)}).items():
            risks = model.probabilities(blanked(model, values, names, share))
            slope = calibration_slope(Sample(y, risks))["value"]
            cells = f"{slope:.3f} | {risks.mean():.1%} | {y.mean():.1%}"
            print(f"| {name}, `{method}` | {label} | {cells} |")


if __name__ == "__main__":
    main()
