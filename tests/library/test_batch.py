"""Scoring files, through the library and the command."""

import csv
import math
import zipfile
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from riskline.cli import app
from riskline.datasets.files import convert
from riskline_models.batch import score_file
from riskline_models.bundle import write_bundle
from riskline_models.errors import TableError, TrainingError
from riskline_models.model import Cuts, Model
from riskline_models.schema import Field, Schema
from riskline_models.scorers.calibrator import Calibrator
from riskline_models.scorers.linear import Additive
from riskline_models.tables import ReadOptions, writing
from riskline_models.training.revise import recalibrate

HEADER = "Member;fee;plan;joined;note\n"
AS_OF = date(2025, 1, 11)


def expected(fee, plan, days):
    return 1 / (1 + math.exp(-(fee / 1000 + plan - days / 100)))


@pytest.fixture(scope="module")
def model():
    fields = (
        Field(name="fee", type="number", scale="ratio"),
        Field(name="plan", type="level", scale="nominal", levels=("1", "2", "None")),
        Field(name="joined", type="date", scale="ratio"),
    )
    scorer = Additive(
        intercept=0.0,
        is_level=np.array([False, True, False]),
        starts=np.array([0, 2, 5, 7]),
        knots=np.array([0.0, 1000, 0, 1, 2, 0, 100]),
        effects=np.array([0.0, 1, 0, 1, 2, 0, -1]),
    )
    line = np.array([0.0, 1.0])
    cuts = Cuts(threshold=0.5, medium=0.3, high=0.6, threshold_rule="", band_rule="")
    background = np.array([[0.0, 0, 0], [100, 1, 50]])
    schema = Schema(fields=fields, id_column="member")
    return Model(schema, scorer, Calibrator(line, line), cuts, background, {}, {})


@pytest.fixture
def score(model, tmp_path):
    def score(rows, header=HEADER, format="csv", as_of=AS_OF, **settings):
        source, out = tmp_path / "in", tmp_path / f"out.{format}"
        source.write_text(header + rows, "utf-8")
        summary = score_file(model, source, out, format=format, as_of=as_of, **settings)
        if format == "csv":
            with out.open(newline="", encoding="utf-8") as file:
                return list(csv.DictReader(file)), summary
        return (pl.read_excel if format == "xlsx" else pl.read_parquet)(out).to_dicts(), summary

    return score


@pytest.mark.parametrize("format", ["csv", "parquet", "xlsx"])
def test_each_record_gets_a_score_or_an_error(score, format):
    rows = (
        "007;1.500,5;None;01.01.2025;x\n"
        "1.50;free;gold;01.01.2025;1,234\n"
        "1e5;NA;2;13.12.2024;x\n"
        "-4;0;1;11.01.2024;x\n"
    )
    (high, refused, gap, low), summary = score(rows, format=format)
    assert [row["Member"] for row in (high, refused, gap, low)] == ["007", "1.50", "1e5", "-4"]
    assert float(high["probability"]) == pytest.approx(expected(1500.5, 2, 10))
    assert float(low["probability"]) == pytest.approx(expected(0, 0, 366))
    assert [high["band"], low["band"]] == ["high", "low"]
    assert [str(row["label"]).lower() for row in (high, low)] == ["true", "false"]
    assert not any(refused[name] for name in ("probability", "label", "band"))
    assert "fee must be a number" in refused["error"] and "plan must be one of" in refused["error"]
    assert "fee is empty" in gap["warnings"] and not gap["error"]
    assert (summary.rows, summary.refused, summary.warned) == (4, 1, 1)
    assert summary.refusals == {"fee": 1, "plan": 1}


def test_formulas_stay_text(score, tmp_path, monkeypatch):
    ids = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "{=1}", "-12", "+4915112345678", "a-b"]
    rows = "".join(f"{text};1;1;2025-01-01;\n" for text in ids)
    assert [row["Member"] for row in score(rows)[0]] == [f"'{text}" for text in ids[:4]] + ids[4:]
    assert [row["Member"] for row in score(rows, format="xlsx")[0]] == ids
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
    monkeypatch.setattr(writing, "SHEET_ROWS", 6)
    score(rows, format="xlsx")
    assert pl.read_excel(tmp_path / "out.xlsx", sheet_id=2)["Member"].to_list() == ids[5:]


def test_a_long_file_keeps_its_order_and_is_logged(score):
    rows = "".join(f"{row};1.234;1;01/02/2024;\n" for row in range(210_000))
    shares = []
    result, _ = score(
        rows + "last;0,5;1;01/13/2024;\n",
        format="parquet",
        on_chunk=lambda encoded, _: [f"p{name}" for name in encoded.ids],
        progress=shares.append,
    )
    assert [row["Member"] for row in result] == [*map(str, range(210_000)), "last"]
    assert result[-1]["prediction_id"] == "plast"
    assert result[0]["probability"] == pytest.approx(expected(1234, 0, 375))
    assert len(shares) > 1 and shares == sorted(shares) and shares[-1] == pytest.approx(1)


def test_an_absent_column_is_named_with_its_look_alike(score):
    rows, header = "\n5;1;2025-01-01\n", "fees;plan;joined\n"
    (row,), _ = score(rows, header)
    assert row["row"] == "3" and 'is "fees" a misspelling' in row["error"]
    (row,), _ = score(rows, header, allow_missing=True)
    assert row["probability"] and "fee is empty" in row["warnings"]


def test_a_column_as_of_dates_its_rows(score):
    rows, header = "5;1;01.01.2025;31.01.2025\n5;1;01.01.2025;\n", "fee;plan;joined;as_of\n"
    (dated, blank), _ = score(rows, header, as_of=None)
    assert float(dated["probability"]) == pytest.approx(expected(5, 0, 30))
    assert "as_of, which is empty" in blank["error"]
    assert float(score(rows, header)[0][1]["probability"]) == pytest.approx(expected(5, 0, 10))
    (misspelt, _), _ = score(rows, "fee;plan;joined;as_off\n", as_of=None)
    assert '"as_off" stands for it' in misspelt["error"]


def test_labelled_rows_are_not_measured_from_today(model):
    frame = pl.DataFrame({"fee": 5, "plan": "1", "joined": AS_OF, "y": [0, 1] * 30})
    with pytest.raises(TrainingError, match="which day these rows describe"):
        recalibrate(replace(model, recipe={"target": "y"}), frame)


@pytest.mark.parametrize(
    ("id_name", "ids"),
    [("member", ["1001.1", "1001.10"]), ("ref", ["1.50", "2.25"]), ("member", ["20240131"] * 2)],
)
@pytest.mark.parametrize("word", ["None", "NA"])
def test_a_dataset_scores_as_its_file_does(model, tmp_path, id_name, ids, word):
    fee, plan, joined = model.schema.fields
    fee = fee.model_copy(update={"unit": "%", "percent_decimals": 0})
    plan = plan.model_copy(update={"levels": ("1", "2", word)})
    model = replace(model, schema=Schema(fields=(fee, plan, joined), id_column=id_name))
    file, dataset, out = (tmp_path / name for name in ("file", "dataset", "out"))
    rows = f"{ids[0]};0,5%;{word};2025-01-01\n{ids[1]};1,234%;2;2025-01-01\n"
    file.write_text(f"{id_name};fee;plan;joined\n{rows}")
    assert convert(str(file), {}, str(dataset), 10**6)["columns"][1]["unit"] == "%"
    for source in (file, dataset):
        options = ReadOptions(decimal="comma")
        score_file(model, source, out, format="parquet", options=options, as_of=AS_OF)
        result = pl.read_parquet(out)
        assert result[id_name].to_list() == ids
        right = [expected(0.5, 2, 10), expected(1.234, 1, 10)]
        assert result["probability"].to_list() == pytest.approx(right)


def test_reasons_are_in_words(score):
    (row, refused), _ = score("a;5000;1;2025-01-01;\nb;x;1;2025-01-01;\n", explain=True)
    assert row["reason_1"].startswith("fee = 5000 is associated with higher risk")
    assert not refused["reason_1"]


def test_columns_that_disagree_leave_no_result(score, tmp_path):
    with pytest.raises(TableError, match="differ in row 2"):
        score("1;2;1;2025-01-01\n", "fee;fee;plan;joined\n")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_the_command_fails_on_many_refusals_and_still_writes(model, tmp_path):
    bundle, source, out = (tmp_path / name for name in ("model", "in.csv", "out.csv"))
    bundle.write_bytes(write_bundle(model))
    source.write_text(HEADER + "a;1,500;1;01/02/2025;\n" * 9 + "b;x;1;01/02/2025;\n")

    def run(*more):
        return CliRunner().invoke(app, ["score", str(bundle), str(source), *map(str, more)])

    assert "--decimal" in run("--out", out).output and not out.exists()
    settings = ("--decimal", "comma", "--date-order", "mdy", "--as-of", AS_OF, "--out", out)
    failed = run(*settings)
    assert failed.exit_code == 1 and "fee (1)" in failed.output
    assert pl.read_csv(out)["probability"][0] == pytest.approx(expected(1.5, 0, 9))
    assert run(*settings, "--max-refused", 0.1).exit_code == 0
    assert "would be lost" in run("--out", source).output
