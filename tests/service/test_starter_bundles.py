from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from riskline.cli import app
from riskline.starters.sources import FOLDER, SOURCES, starter_recipe, starter_table
from riskline_models.bundle import read_bundle
from riskline_models.evaluation.metrics import calibration_slope
from riskline_models.evaluation.sample import Sample
from riskline_models.tables.reading import read_table
from tests.library.simulated import score
from tests.shared import shared_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "telco.csv"


def shipped(name):
    return read_bundle((FOLDER / f"{name}.riskline").read_bytes())


def test_the_starters_are_small():
    assert sum((FOLDER / f"{name}.riskline").stat().st_size for name in SOURCES) < 3_000_000


@pytest.mark.parametrize("name", SOURCES)
def test_a_starter_is_sound_described_and_up_to_date(name):
    model, recipe = shipped(name), starter_recipe(name)
    assert model.report["sound"]["value"]
    assert not model.provenance["contains_training_rows"]
    assert set(model.schema.names) == set(recipe.fields)
    assert model.recipe["fields"] == recipe.model_dump(mode="json")["fields"]
    assert model.report["limitations"][: len(recipe.limitations)] == recipe.limitations
    for field in model.schema.fields:
        assert field.description
        assert not field.gap_is_evidence
        assert field.type == "level" or None not in (field.minimum, field.maximum)
    assert not model.encoder.encode_records([model.example()]).worst


def test_churn_scores_the_example_table():
    frame = read_table(EXAMPLE).frame
    probabilities = score(shipped("churn"), frame)
    assert probabilities.mean() == pytest.approx((frame["churn"] == "Yes").mean(), abs=0.01)


def test_churn_reads_yes_and_true_as_one():
    model = shipped("churn")
    records = [model.example() | {"partner": value} for value in (1, "Yes", True)]
    assert np.ptp(model.score(model.encoder.encode_records(records))) == 0


def test_preterm_reports_on_singletons():
    columns = {c["column"]: c["groups"] for c in shipped("preterm").report["subgroups"]["columns"]}
    (singletons,) = (group for group in columns["pregnancy"] if "singleton" in group.values())
    assert 0.55 < singletons["metrics"]["auc"]["value"] < 0.65


@pytest.mark.parametrize("name", ["preterm", "cardio"])
def test_a_starter_stays_calibrated_without_its_optional_fields(name):
    model = shipped(name)
    frame = starter_table(name, shared_file("data")).sample(30_000, seed=0)
    probabilities = score(model, frame.drop(f.name for f in model.schema.fields if f.optional))
    accepted = ~np.isnan(probabilities)
    assert accepted.mean() > 0.99
    y = frame[model.recipe["target"]].cast(str).is_in(["1", "Yes"]).to_numpy()
    sample = Sample(y[accepted], probabilities[accepted])
    assert calibration_slope(sample)["value"] == pytest.approx(1, abs=0.1)
    assert sample.scores.mean() == pytest.approx(sample.prevalence, abs=0.01)


def test_rebuilding_gives_a_model_like_the_shipped_one(tmp_path):
    options = [str(shared_file("data")), "--only", "churn", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, ["starters", "rebuild", *options]).exit_code == 0
    rebuilt, frame = (
        read_bundle((tmp_path / "churn.riskline").read_bytes()),
        read_table(EXAMPLE).frame,
    )
    assert np.abs(score(rebuilt, frame) - score(shipped("churn"), frame)).mean() < 0.03
