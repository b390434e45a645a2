import json

import pytest
from typer.testing import CliRunner

from riskline.cli import app
from riskline_models.bundle import read_bundle
from tests.library.simulated import table


@pytest.fixture
def run(tmp_path):
    table(300).write_csv(tmp_path / "rows.csv", separator=";", decimal_comma=True)

    def run(*options, out="model.riskline"):
        arguments = ["train", str(tmp_path / "rows.csv"), "--out", str(tmp_path / out)]
        return CliRunner().invoke(app, [*arguments, *options])

    return run


def test_options_override_a_recipe_file(run, tmp_path):
    stored = {"target": "y", "method": "lvq", "exclude": ["b"], "threshold": {"capacity": 0.1}}
    (tmp_path / "recipe.json").write_text(json.dumps(stored))
    result = run(
        *("--recipe", str(tmp_path / "recipe.json"), "--method", "logistic", "--exclude", "c"),
        *("--param", "penalty=2.5", "--param", "smooth=false", "--seed", "7", "--positive", "0"),
    )
    assert result.exit_code == 0, result.output
    assert "AUC" in result.stdout
    assert "Left out c" in result.stdout
    model = read_bundle((tmp_path / "model.riskline").read_bytes())
    assert model.schema.names == ["a", "plan"]
    assert (model.recipe["method"], model.recipe["seed"]) == ("logistic", 7)
    assert model.recipe["params"] == {"penalty": 2.5, "smooth": False}
    assert model.report["metrics"]["prevalence"]["value"] > 0.5
    assert model.report["metrics"]["flagged"]["value"] <= 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "target: Field required"),
        (["--target", "why"], "which the table lacks"),
        (["--target", "y", "--method", "svm"], "Unknown method 'svm'"),
        (["--target", "y", "--variant", "best"], "variant: Input should be"),
        (["--target", "y", "--variant", "published"], "auto comes from no paper"),
        (["--target", "y", "--param", "time_budget=0"], "time_budget"),
        (["--target", "y", "--param", "time_budget"], "NAME=VALUE"),
        (["--target", "y", "--recipe", __file__], "Invalid JSON"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(run, tmp_path, options, message):
    result = run(*options)
    assert result.exit_code
    assert message in result.output
    assert not (tmp_path / "model.riskline").exists()


@pytest.mark.parametrize(
    ("out", "message"), [("rows.csv", "overwrite"), ("no/x", "does not exist")]
)
def test_a_bad_destination_is_refused_before_training(run, out, message):
    assert message in run("--target", "y", out=out).output
