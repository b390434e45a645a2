import json

import numpy as np
import polars as pl
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from riskline_models.errors import RecipeError
from riskline_models.evaluation.cuts import choose_cuts
from riskline_models.evaluation.distribution import count_bins, count_fields
from riskline_models.evaluation.report import with_cuts
from riskline_models.evaluation.wording import percent
from riskline_models.recipe import BandRules, CutRule
from tests.library.known_model import FIELDS, draw_cases, reported


@pytest.fixture(scope="module")
def cases():
    return draw_cases()


@pytest.fixture(scope="module")
def report(cases):
    return json.loads(json.dumps(reported(cases).report, allow_nan=False))


def with_column(cases, **columns):
    series = (pl.Series(name, column) for name, column in columns.items())
    return cases | {"frame": cases["frame"].with_columns(series)}


def groups_of(report):
    return {group["label"]: group for group in report["subgroups"]["columns"][0]["groups"]}


def test_a_report_holds_no_row(cases):
    text = json.dumps(reported(cases, subgroups=["patient", "age"]).report)
    assert "MRN" not in text
    for column in (cases["probabilities"], cases["values"][:, 0]):
        assert not any(repr(value) in text for value in column.tolist())


@pytest.mark.parametrize("share", [0.01, 0.05, 0.33, 0.9])
@pytest.mark.parametrize("scale", [1, 0.001])
def test_capacity_and_sensitivity_are_met_closely(cases, share, scale):
    p = cases["probabilities"] * scale
    points = reported(cases | {"probabilities": p}).report["points"]
    flagged = (p >= choose_cuts(points, CutRule(capacity=share), None).threshold).mean()
    assert share - 0.006 <= flagged <= share
    cut = choose_cuts(points, CutRule(sensitivity=share), None).threshold
    assert share <= (p[cases["y"] == 1] >= cut).mean() <= share + 0.012


def test_costs_and_defaults_are_stated_in_words(cases, report):
    cuts = choose_cuts(report["points"], CutRule(cost_ratio=4), None)
    assert cuts.threshold == 0.2 and "4 times a false alarm" in cuts.threshold_rule
    assert cuts.medium == pytest.approx(cases["y"].mean(), abs=5e-4)
    assert "twice the average risk" in cuts.band_rule


def test_crossed_bands_are_refused(report):
    with pytest.raises(RecipeError, match="must not start above"):
        choose_cuts(report["points"], None, BandRules(medium=0.9, high=CutRule(capacity=0.5)))


def test_new_cuts_give_the_report_that_the_data_would(cases, report):
    before = json.dumps(report)
    bands = BandRules(medium=0.1, high=CutRule(capacity=0.05))
    refreshed = with_cuts(report, choose_cuts(report["points"], 0.42, bands))
    assert refreshed == reported(cases, threshold=0.42, bands=bands).report
    assert json.dumps(report) == before
    y, p = cases["y"], cases["probabilities"]
    assert refreshed["metrics"]["precision"]["value"] == pytest.approx(y[p >= 0.42].mean())
    assert refreshed["bands"][0]["event_rate"] == pytest.approx(y[p < 0.1].mean())
    assert sum(band["share"] for band in refreshed["bands"]) == pytest.approx(1)


def test_curves_agree_with_references(cases, report):
    y, p, curves = cases["y"], cases["probabilities"], report["curves"]
    area = np.trapezoid(curves["roc"]["sensitivity"], curves["roc"]["false_positive_rate"])
    assert area == pytest.approx(roc_auc_score(y, p), abs=1e-3)
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    assert curves["calibration"]["observed"] == pytest.approx(observed)
    assert curves["calibration"]["predicted"] == pytest.approx(predicted)
    cut = curves["decision"]["threshold"][20]
    benefit = np.mean((p >= cut) * (y - (1 - y) * cut / (1 - cut)))
    assert curves["decision"]["net_benefit"][20] == pytest.approx(benefit, abs=1e-3)
    top = y[p >= np.quantile(p, 0.9)].mean()
    assert report["metrics"]["hit_rate"]["value"] == pytest.approx(top, abs=0.005)


def test_a_stated_prevalence_reweights_every_figure(cases):
    y, p = cases["y"], cases["probabilities"]
    weights = np.where(y, 0.02 / y.mean(), 0.98 / (1 - y.mean()))
    model = reported(cases | {"weights": weights}, prevalence=0.02, threshold={"capacity": 0.1})
    flagged = p >= model.cuts.threshold
    assert np.average(flagged, weights=weights) == pytest.approx(0.1, abs=0.006)
    precision = np.average(y[flagged], weights=weights[flagged])
    assert model.report["metrics"]["precision"]["value"] == pytest.approx(precision)
    assert model.report["metrics"]["prevalence"]["value"] == pytest.approx(0.02)
    plans = model.report["distribution"]["fields"]["plan"]["shares"]
    assert plans[0] == pytest.approx(np.average(cases["values"][:, 1] == 0, weights=weights))


def test_subgroups_are_measured_on_their_own_rows(cases):
    model = reported(cases, subgroups=["plan"])
    rows = cases["values"][:, 1] == 1
    y, p = cases["y"][rows], cases["probabilities"][rows]
    found = groups_of(model.report)["b"]["metrics"]
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(y, p))
    assert found["sensitivity"]["value"] == pytest.approx(
        np.mean(p[y == 1] >= model.cuts.threshold)
    )


def test_small_cells_can_be_neither_read_nor_deduced(cases):
    site = ["Dr Rare"] * 2 + ["Annexe"] * 15 + ["North"] * 983 + ["South", "SOUTH"] * 1000
    report = reported(with_column(cases, site=site), subgroups=["site"]).report
    groups = groups_of(report)
    assert "Dr Rare" not in json.dumps(report)
    assert set(groups["Annexe"]) == {"label", "suppressed"}
    assert groups["South"]["rows"] == 2000
    assert groups["North, with the suppressed rows"]["rows"] == 1000


def test_default_subgroups_start_with_the_person(cases):
    fields = (FIELDS[0].model_copy(update={"name": "MotherAge", "reliance": 0.0}), *FIELDS[1:])
    columns = reported(cases, fields).report["subgroups"]["columns"]
    assert [column["column"] for column in columns] == ["MotherAge", "plan", "visits"]
    assert columns[0]["groups"][0]["label"] == "under 40 years"


def test_the_score_in_use_may_have_any_scale_direction_and_gaps(cases):
    age = cases["values"][:, 0]
    score = ["unknown"] * 100 + [f"{900 - value:.8f}" for value in age[100:]]
    (found,) = reported(with_column(cases, old=score), baseline_column="old").report["baselines"]
    expected = roc_auc_score(cases["y"][100:], age[100:])
    assert found["metrics"]["auc"]["value"] == pytest.approx(expected)
    assert found["difference"]["auc"]["low"] > 0
    assert found["metrics"]["brier"]["value"] is None
    assert "2,900 rows" in found["note"] and "reversed" in found["note"]


def test_the_opening_puts_the_gravest_first(cases, report):
    assert len(report["summary"]) == 3 and "no clear fault" in report["summary"][2]
    shuffled = cases | {"y": np.random.default_rng(0).permutation(cases["y"])}
    assert reported(shuffled).report["summary"][0].startswith("This model is no better than chance")
    halved = cases | {"probabilities": cases["probabilities"] / 2}
    assert "too low" in reported(halved).report["summary"][2]
    shares = zip(FIELDS, (0.1, 0.8, 0.1), strict=True)
    fields = tuple(field.model_copy(update={"reliance": share}) for field, share in shares)
    question = reported(cases, fields).report["summary"][2]
    assert '"plan"' in question and question.endswith("known at the time of prediction?")


def test_new_values_are_binned_as_training_was(cases, report):
    distribution = report["distribution"]
    for name, counts in count_fields(distribution, cases["values"]).items():
        stored = distribution["fields"][name]
        assert counts / stored["rows"] == pytest.approx([*stored["shares"], stored["gaps"]])
    score = distribution["score"]
    expected, _ = np.histogram(cases["probabilities"], [0, *score["edges"], 1])
    assert count_bins(score, cases["probabilities"]).tolist() == [*expected, 0]
    shifted = count_fields(distribution, np.array([[1e6, 2, np.nan]]))
    assert [counts.argmax() for counts in shifted.values()] == [9, 2, len(shifted["visits"]) - 1]


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.05, "5%"), (0.2654, "26.5%"), (0.00004, "0.004%"), (0.9997, "99.97%")],
)
def test_percentages_keep_their_meaning(share, text):
    assert percent(share) == text
